"""Compiled functions that take iterables and callbacks.

They only move references about, so they run as they are once what they are given has been put where the interpreter
can see it.
"""

from __future__ import annotations

import bisect
import collections
import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..rules.constants import members
from .handlers import handles
from .kinds import python_method
from .machine import Machine


def _moves(*functions: object, iterables: slice = slice(0, 1), callback: int | None = None) -> None:
    @handles(*functions)
    def handler(run: Machine, function: Callable[..., object], /, *args: Any, **kwargs: Any) -> object:
        seen = list(args)
        seen[iterables] = map(run.iterate, args[iterables])
        if callback is not None and callback < len(args):
            seen[callback] = run.callback(args[callback])
        options = {name: run.callback(x) if name == "key" else x for name, x in kwargs.items()}
        for name in options.keys() & {"iterable", "data", "selectors"}:
            options[name] = run.iterate(options[name])
        return function(*seen, **options)


_moves(list, tuple, set, frozenset, sorted, enumerate, any, all, collections.deque)
_moves(*members(itertools, "cycle islice tee pairwise batched combinations combinations_with_replacement permutations"))
_moves(zip, itertools.chain, itertools.product, itertools.zip_longest, itertools.compress, iterables=slice(None))
_moves(
    map, filter, itertools.filterfalse, itertools.takewhile, itertools.dropwhile, iterables=slice(1, None), callback=0
)
_moves(functools.reduce, iterables=slice(1, 2), callback=0)
_moves(itertools.groupby, callback=1)


@handles(min, max)
def _extreme(
    run: Machine, function: Callable[..., object], /, *args: object, key: Any = None, **kwargs: object
) -> object:
    return function(run.iterate(args[0]) if len(args) == 1 else args, key=run.callback(key), **kwargs)


@handles(iter)
def _iter(run: Machine, function: object, source: Any, /, *sentinel: object) -> object:
    if not sentinel and (method := python_method(source, "__iter__")):
        return run.call(method)
    return iter(run.callback(source), *sentinel) if sentinel else iter(run.iterate(source))


@handles(next)
def _next(run: Machine, function: object, source: Any, /, *default: object) -> object:
    if method := python_method(source, "__next__"):
        return next(map(run.call, [method]), *default)
    if type(source) is np.flatiter and source.index < len(source):
        index = source.index
        next(source)
        return run.item(source, index)
    return next(run.iterate(source) if hasattr(source, "__next__") else source, *default)


@handles(reversed)
def _reversed(run: Machine, function: object, source: Any, /) -> object:
    if method := python_method(source, "__reversed__"):
        return run.call(method)
    if hasattr(source, "__reversed__") or not hasattr(source, "__getitem__"):
        return reversed(source)
    return (run.item(source, i) for i in range(len(source) - 1, -1, -1))


@handles(itertools.starmap)
def _starmap(run: Machine, function: Callable[..., object], each: Callable[..., object], rows: object, /) -> object:
    return function(run.callback(each), map(run.iterate, run.iterate(rows)))


def chained(run: Machine, function: Callable[..., object], rows: object, /) -> object:
    """`itertools.chain.from_iterable`."""
    return function(map(run.iterate, run.iterate(rows)))


@handles(itertools.accumulate)
def _accumulate(
    run: Machine, function: Callable[..., object], /, iterable: object, func: Any = None, *, initial: object = None
) -> object:
    return function(run.iterate(iterable), run.callback(func or operator.add), initial=initial)


@handles(itertools.count)
def _count(run: Machine, function: Callable[..., object], /, start: object = 0, step: object = 1) -> object:
    if not run.tracks(start) and not run.tracks(step):
        return function(start, step)
    return itertools.accumulate(itertools.repeat(step), run.callback(operator.add), initial=start)


@handles(*members(bisect, "bisect_left bisect_right insort_left insort_right"))
def _bisect(
    run: Machine, function: Callable[..., object], /, *args: object, key: Any = None, **kwargs: object
) -> object:
    return function(*args, key=run.callback(key), **kwargs)


@handles(functools.cmp_to_key)
def _comparison(run: Machine, function: Callable[..., object], /, mycmp: Callable[..., object]) -> object:
    return function(run.callback(mycmp))
