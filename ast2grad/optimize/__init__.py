"""Passes that keep a function's meaning. Each takes a body, changes it in place, and says whether it did."""

import os
from collections.abc import Callable

from ..ir.nodes import Block, Function
from ..ir.verify import verify
from .algebra import simplify_algebra
from .common import share_common
from .constants import fold_constants
from .copies import elide_copies
from .dead import remove_dead
from .invariants import hoist_invariants
from .merges import remove_trivial_merges
from .zeros import skip_zeros

# These hold for a forward and backward pass that still share one body.
SIMPLIFY = (remove_dead, remove_trivial_merges, fold_constants, simplify_algebra, share_common, skip_zeros)
# These need each value to be defined around its uses.
ARRANGE = (hoist_invariants, elide_copies)

_MOST_ROUNDS = 6


class Settings:
    """Aids to debugging, which the environment turns on."""

    checks_kernels = bool(os.environ.get("AST2GRAD_CHECK_KERNELS"))  # They then run as Python, with every check on.
    verifying = bool(os.environ.get("AST2GRAD_VERIFY"))


def simplify(function: Function) -> None:
    for _ in range(_MOST_ROUNDS):
        if not _run(SIMPLIFY, function):
            return
    _run((remove_dead,), function)


def optimize(function: Function) -> None:
    simplify(function)
    if _run(ARRANGE, function):
        _run((share_common, remove_dead), function)
    verify(function)  # Malformed SSA could print as code that runs, and reads a stale variable.


def _run(passes: tuple[Callable[[Block], bool], ...], function: Function) -> bool:
    """Whether any pass made a change that may give the others more to do."""
    changed = False
    for each in passes:
        changed |= each(function.body) and each is not remove_dead
        if Settings.verifying:
            verify(function)
    return changed
