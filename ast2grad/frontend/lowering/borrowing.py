"""Lists, deques and dicts from outside that the function changes.

It works on a container of its own, whose contents go back into the caller's at the end. That starts as a copy, unless
the function only appends: then it starts empty, so a long history costs nothing.
"""

from __future__ import annotations

import collections

from ...errors import NotStatic
from ..queues import Queue
from ..values import Borrowed, External, Restart, Term, describe
from . import dicts, lists
from .state import Lowering


def begin(low: Lowering) -> None:
    """Make the function's own containers, before anything else so that they are outside every branch and loop."""
    for borrowed in low.lessons.borrowed:
        low.site = borrowed.name
        is_copied = low.lessons.borrowed[borrowed]
        low.outside.copies[borrowed] = _copy(low, borrowed) if is_copied else lists.new_list(low, low.site, [])


def _copy(low: Lowering, borrowed: Borrowed) -> Term:
    contents = low.externals.contents_of(borrowed)
    if isinstance(contents, External):
        raise NotStatic(f"{describe(contents)} from outside the function, of many or mixed items, is changed")
    if isinstance(contents, dict):
        return dicts.new_dict(low, low.site, dict(contents.items()))
    if type(borrowed.value) is collections.deque:
        maxlen = low.externals.read(f"{borrowed.name}.maxlen", borrowed.value.maxlen, "maxlen")
        return low.call(Queue, (contents, maxlen), {})
    return low.call(list, (contents,), {})


def receiver(low: Lowering, borrowed: Borrowed, method: str) -> Term:
    """What a method is called on. The appends of a function that does nothing else with the container need no copy."""
    low.outside.first_position = low.outside.first_position or low.position
    if method not in ("append", "extend") or type(borrowed.value) is dict:
        return low.outside.copy_of(borrowed)
    if borrowed not in low.lessons.borrowed:
        low.lessons.borrowed[borrowed] = False
        raise Restart
    return low.outside.copies[borrowed]
