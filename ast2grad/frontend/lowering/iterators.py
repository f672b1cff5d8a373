"""The built-in functions that make iterators, or use them up."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator

import numpy as np

from ...errors import NotStatic
from ...ir import inference
from ...ir.nodes import is_list, ndim
from .. import sequences
from ..limits import MOST_LISTED
from ..values import Abstract, Generator, Items, Range, Term, evaluated, uncatchable
from . import arrays, lists
from .conditionals import choose
from .handlers import handles
from .inlining import inline
from .iteration import count_of, counted, items_of, listed, positions
from .state import Lowering

_MOST_ARRANGED = 32
_GENERATORS = {
    map: sequences.mapped,
    filter: sequences.filtered,
    itertools.chain: sequences.chained,
    itertools.starmap: sequences.starmapped,
}

handles(*_GENERATORS)(lambda low, function, *args: inline(low, _GENERATORS[function], args, {}))
handles(frozenset)(lambda low, _, source=(): evaluated(frozenset, low.fixed(listed(low, source))))
handles(tuple)(lambda low, _, source=(): tuple(listed(low, source)))
handles(list, list.copy)(lambda low, _, source=(): inline(low, sequences.collected, (source,), {}))


@handles(range)
def _range(low: Lowering, _: object, first: Term, stop: Term = None, step: Term = 1) -> Range:
    bounds = (0, first, 1) if stop is None else (first, stop, step)
    if not all(map(inference.is_index, bounds)):
        raise NotStatic("range is given something other than integers")
    return Range(*bounds)


@handles(reversed)
def _reversed(low: Lowering, _: object, source: Term) -> Items:
    items = items_of(low, source)
    if isinstance(source, Items):
        raise NotStatic("an iterator is reversed")
    if items.over is None:
        return Items(known=listed(low, items)[::-1], lists=items.lists)
    return Items(Range(*items.over.bounds, reverse=True), items.at, lists=items.lists)


@handles(enumerate)
def _enumerate(low: Lowering, _: object, iterable: Term, start: Term = 0) -> Term:
    if isinstance(iterable, Generator):
        return inline(low, sequences.enumerated, (iterable, start), {})
    items = items_of(low, iterable)
    if items.known is not None:
        known: list[Term] = [(low.pure(operator.add, start, i), item) for i, item in enumerate(items.known)]
        return Items(known=known, lists=items.lists)
    upward = counted(low, items)
    return Items(upward.over, lambda i: (low.pure(operator.add, start, i), upward.at(i)), lists=items.lists)


@handles(zip)
def _zip(low: Lowering, _: object, first: Term, *others: Term, strict: Term = False) -> Items:
    sources = [items_of(low, source) for source in (first, *others)]
    if low.fixed(strict):
        length, *lengths = [count_of(counted(low, items)) for items in sources]
        for other in lengths:
            choose(low, low.pure(operator.ne, other, length), _unequal_lengths, lambda: None)
    read = tuple(each for items in sources for each in items.lists)
    if all(items.known is not None or positions(items, MOST_LISTED) is not None for items in sources):
        return Items(known=list(zip(*[listed(low, items) for items in sources])), lists=read)
    upward = [counted(low, items) for items in sources]
    count = functools.reduce(functools.partial(low.pure, min), map(count_of, upward))
    return Items(Range(0, count), lambda i: tuple(items.at(i) for items in upward), lists=read)


def _unequal_lengths() -> None:
    raise NotStatic("zip is strict, and its arguments may differ in length")


@handles(itertools.product)
def _product(low: Lowering, _: object, *sources: Term, repeat: Term = 1) -> Term:
    """It reads its sources at once, which makes no difference for those that cannot change."""
    pools = tuple(source if isinstance(source, Range) else tuple(listed(low, source)) for source in sources)
    return inline(low, sequences.product, evaluated(operator.mul, pools, low.fixed(repeat)), {})


@handles(itertools.combinations, itertools.permutations, itertools.combinations_with_replacement, itertools.pairwise)
def _arrangements(low: Lowering, function: Callable[..., Iterator[Term]], source: Term, *counts: Term) -> Items:
    arranged = evaluated(function, listed(low, source), *low.fixed(counts))
    known = list(itertools.islice(arranged, _MOST_ARRANGED + 1))
    if len(known) > _MOST_ARRANGED:
        raise NotStatic(f"itertools.{function.__name__} gives more than {_MOST_ARRANGED} items")
    return Items(known=known)


@handles(min, max)
def _extreme(low: Lowering, function: Callable[..., object], first: Term, *others: Term) -> Term:
    items = (first, *others) if others else first
    if isinstance(items, Generator):
        raise NotStatic("the extreme of a generator is taken")
    if others and all(map(inference.is_index, (first, *others))):
        return functools.reduce(functools.partial(low.pure, function), others, first)
    if is_list(items) or ndim(items):
        try:
            function([])
        except ValueError as error:  # Its wording depends on the version of Python.
            low.raise_if(low.pure(operator.eq, arrays.length(low, items), 0), ValueError, str(error))
    else:
        items = tuple(listed(low, items))
    return inline(low, sequences.largest if function is max else sequences.smallest, (items,), {})


@handles(sorted)
def _sorted(low: Lowering, _: object, source: Term, /, *, key: Term = None, reverse: Term = False) -> Term:
    """Pairs are ordered by their first items alone if those all differ, as a dict's do."""
    items = listed(low, source)
    if key is not None:
        return evaluated(sorted, low.fixed(items), key=low.fixed(key), reverse=low.fixed(reverse))
    heads = [low.fixed(item[:1]) for item in items if type(item) is tuple]
    with uncatchable():
        keys = heads if len(evaluated(set, heads)) == len(items) else low.fixed(items)
    order = evaluated(sorted, range(len(items)), key=keys.__getitem__, reverse=low.fixed(reverse))
    return lists.new_list(low, low.site, [items[k] for k in order])


@handles(functools.reduce)
def _reduce(low: Lowering, _: object, function: Term, items: Term, /, *initial: Term) -> Term:
    if not initial and not (ndim(items) or type(items) is tuple):
        raise NotStatic("reduce is given no initial value, and something other than an array or a tuple")
    return inline(low, sequences.reduced if initial else sequences.reduced_from_first, (function, items, *initial), {})


@handles(any, all)
def _any_or_all(low: Lowering, function: Callable[..., bool], source: Term) -> Term:
    if ndim(source) == 1:
        return low.pure(bool, low.call(np.any if function is any else np.all, (source,), {}))
    if isinstance(source, Abstract) or is_list(source):  # The first may be lazy.
        return inline(low, sequences.searched, (source, function is any), {})
    return function(low.fixed(listed(low, source)))
