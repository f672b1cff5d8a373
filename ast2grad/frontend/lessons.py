"""What one attempt at lowering hands on to the next."""

from __future__ import annotations

import types
from collections.abc import Hashable
from dataclasses import dataclass, field

import gast

from ..errors import NotStatic
from ..ir.types import ListOf
from .layouts import Layout
from .values import Borrowed, External, NotShort


@dataclass
class Assigned:
    """An attribute of an object from outside that is assigned in a branch or loop."""

    owner: External
    keeps_old_value: bool = False


@dataclass
class Lessons:
    """What lowering has learnt before it had to start again. It is tied to syntax nodes, so those are kept too."""

    lists: dict[Hashable, ListOf] = field(default_factory=dict)  # The list displays that need a real list at run time.
    short_lists: set[Hashable] = field(default_factory=set)  # Those whose items do not fit in a real list.
    layouts: dict[Hashable, Layout] = field(default_factory=dict)  # For those of them whose items fit in columns.
    in_columns: set[Hashable] = field(default_factory=set)  # Those that are too long to do without.
    borrowed: dict[Borrowed, bool] = field(default_factory=dict)  # Whether each is used for more than appending.
    tables: set[Hashable] = field(default_factory=set)  # The dict displays that are changed, wherever they are inlined.
    fields: dict[Hashable, set[Hashable]] = field(default_factory=dict)  # By record, those assigned in other blocks.
    outside: dict[tuple[int, str], Assigned] = field(default_factory=dict)
    gradients: dict[str, list[types.FunctionType]] = field(default_factory=dict)  # Inner ones, by their text.
    recursive: set[gast.AST] = field(default_factory=set)  # The functions that are called, and not inlined.
    # Set after a first failure. Variables may then hold choices, and an arm that does not compile gives the call up.
    is_general: bool = False
    is_frugal: bool = False  # The code may as well be left in parts, so it is not allowed to grow large.
    must_be_repeatable: bool = False  # The call may be made again, so an arm with an effect gives it up first.
    are_new: bool = False  # The present attempt goes on only to learn more, and its code will be dropped.

    def learn_from(self, refusal: NotStatic) -> bool:
        """Whether there is another way to lower what has been refused."""
        if not isinstance(refusal, NotShort) or refusal.site in self.in_columns or refusal.site not in self.layouts:
            return False
        self.in_columns.add(refusal.site)
        return True
