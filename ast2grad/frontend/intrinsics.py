"""Built-in functions and methods that the front end evaluates or expands, rather than call at run time."""

from __future__ import annotations

import functools
import inspect
import itertools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import marks, runtime
from ..errors import NotStatic
from ..ir import inference, types
from ..ir.nodes import ADD_AT, REPEAT, Value, is_list, is_numeric, ndim, type_of, values_in
from ..ir.types import Holder, ListOf
from ..rules.constants import decided, slice_bounds
from ..support import trees
from . import composites, draws, sequences
from .containers import evaluated
from .externals import is_plain_namedtuple
from .merging import map_numbers
from .operators import BINARY
from .values import Abstract, External, Generator, Items, Partial, Range, uncatchable

if TYPE_CHECKING:
    from .calls import Calls

Handler = Callable[..., Any]

_MOST_REPEATED = 10_000  # The compiler tracks every item of such a sequence.
_MOST_ARRANGED = 32
_handlers: dict[int, Handler] = {}
signature = functools.cache(inspect.signature)


def handles(*functions: Any) -> Callable[[Handler], Handler]:
    def decorate(handler: Handler) -> Handler:
        _handlers.update(dict.fromkeys(map(id, functions), handler))
        return handler

    return decorate


def handler_for(function: Any) -> Handler | None:
    """A handler takes the lowering, the function and its arguments. It may return NotImplemented to stand aside."""
    if handler := _handlers.get(id(function)):
        return handler
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if owner is np.add and name == "at":
        return _add_at
    if isinstance(function, type) and issubclass(function, BaseException):
        return lambda low, cls, /, *args, **kwargs: low.exception(cls, *low.concrete(args), **low.concrete(kwargs))
    if getattr(function, "__objclass__", None) in (str, frozenset):
        return _at_compile_time
    if isinstance(function, type) and issubclass(function, tuple) and is_plain_namedtuple(function):
        return lambda low, cls, /, *args, **kwargs: make_namedtuple(cls, args, kwargs)
    return draws.handler_for(function)


def is_constant(leaf: Any) -> bool:
    return not isinstance(leaf, (Value, Abstract))


@handles(np.dtype, np.finfo, np.iinfo, ord, chr, tuple.index, tuple.count, list.index, list.count)
@handles(np.lib.array_utils.normalize_axis_index, np.lib.array_utils.normalize_axis_tuple)
def _at_compile_time(low: Calls, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    args = tuple(low.listed(arg) if isinstance(arg, Items) else arg for arg in args)
    return evaluated(function, *low.fixed(args), **low.fixed(kwargs))


# Questions about types and shapes


@handles(np.ndim, np.isscalar, np.result_type, np.can_cast, np.issubdtype)
@handles(np.promote_types, np.common_type, runtime.adjoint_dtype)
def _about_types(low: Calls, function: Any, *args: Any, **kwargs: Any) -> Any:
    return inference.agreed(function, *low.concrete(args), **low.concrete(kwargs))


@handles(np.iscomplexobj, np.isrealobj)
def _about_complex(low: Calls, function: Any, x: Any) -> Any:
    """Roots and eigenvalues are real or complex as their values have it, so the answer may have to wait."""
    if is_numeric(x) and type_of(x).may_be("c") and not type_of(x).is_always("c"):
        return low.pure(function, x)
    return _about_types(low, function, x)


@handles(np.shape)
def _shape(low: Calls, function: Any, a: Any) -> Any:
    return low.shape(low.operand(a))


@handles(np.size)
def _size(low: Calls, function: Any, a: Any, axis: Any = None) -> Any:
    shape = low.shape(low.operand(a))
    if axis is not None:
        return low.subscript(shape, low.fixed(axis))
    return functools.reduce(functools.partial(low.pure, operator.mul), shape) if shape else 1


handles(decided)(composites.guarded_comparison)
handles(slice_bounds)(composites.bounds_of)
handles(len)(lambda low, _, value: low.length(value))


# Conversions that may do nothing


@handles(np.array, np.asarray, np.asanyarray)
def _convert(low: Calls, function: Any, a: Any = None, dtype: Any = None, *rest: Any, **options: Any) -> Any:
    if rest or options or a is None:
        return NotImplemented
    array = low.operand(a)
    kind = type_of(array)
    is_already = kind == types.array(kind.dtype if dtype is None else evaluated(np.dtype, low.fixed(dtype)), kind.ndim)
    if is_already and (function is not np.array or array is not a):
        return array
    if function is not np.array and kind.held_by(Holder.ARRAY) and len(kind.kinds) > 1:
        return NotImplemented
    return low.pure(np.array, array) if dtype is None else low.pure(np.array, array, dtype)


@handles(np.bool_, np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)
def _same_if_of_dtype(low: Calls, function: Any, a: Any = None) -> Any:
    if not ndim(a) or all(kind.dtype != function for kind in a.type.kinds):
        return NotImplemented
    return low.call(np.asarray, (a, function), {})


@handles(np.real, np.ndarray.conj, np.ndarray.conjugate)
def _same_if_real(low: Calls, function: Any, val: Any) -> Any:
    return val if is_numeric(val) and type_of(val).is_always("f") else NotImplemented


@handles(marks.stop_gradient)
def _stop_gradient(low: Calls, function: Any, x: Any) -> Any:
    if not all(is_numeric(leaf) or is_constant(leaf) for leaf in trees.leaves(x)):
        raise NotStatic("stop_gradient is applied to more than numbers")
    return map_numbers(lambda leaf: low.pure(function, leaf), x)


# Iteration


@handles(range)
def _range(low: Calls, function: Any, first: Any, stop: Any = None, step: Any = 1) -> Range:
    bounds = (0, first, 1) if stop is None else (first, stop, step)
    if not all(map(inference.is_index, bounds)):
        raise NotStatic("range is given something other than integers")
    return Range(*bounds)


handles(slice)(lambda low, _, *parts: slice(*low.concrete(parts)))


@handles(reversed)
def _reversed(low: Calls, function: Any, source: Any) -> Items:
    items = low.items(source)
    if isinstance(source, Items):
        raise NotStatic("an iterator is reversed")
    if items.over is None:
        return Items(known=low.listed(items)[::-1], lists=items.lists)
    return Items(Range(items.over.start, items.over.stop, items.over.step, True), items.at, lists=items.lists)


@handles(enumerate)
def _enumerate(low: Calls, function: Any, iterable: Any, start: Any = 0) -> Any:
    if isinstance(iterable, Generator):
        return low.inline(sequences.enumerated, (iterable, start), {})
    items = low.items(iterable)
    if items.known is not None:
        return Items(
            known=[(low.pure(operator.add, start, i), item) for i, item in enumerate(items.known)], lists=items.lists
        )
    counted = low.counted(items)
    return Items(counted.over, lambda i: (low.pure(operator.add, start, i), counted.at(i)), lists=items.lists)


@handles(zip)
def _zip(low: Calls, function: Any, first: Any, *others: Any, strict: Any = False) -> Items:
    sources = [low.items(source) for source in (first, *others)]
    if low.fixed(strict):
        length, *lengths = [low.counted(items).over.stop for items in sources]
        for other in lengths:
            low.choose(low.pure(operator.ne, other, length), _unequal_lengths, lambda: None)
    lists = tuple(each for items in sources for each in items.lists)
    if all(items.known is not None or low.positions(items, 64) is not None for items in sources):
        return Items(known=list(zip(*map(low.listed, sources))), lists=lists)
    counted = [low.counted(items) for items in sources]
    count = functools.reduce(functools.partial(low.pure, min), [items.over.stop for items in counted if items.over])
    return Items(Range(0, count), lambda i: tuple(items.at(i) for items in counted), lists=lists)


def _unequal_lengths() -> None:
    raise NotStatic("zip is strict, and its arguments may differ in length")


_GENERATORS = {map: sequences.mapped, filter: sequences.filtered, itertools.chain: sequences.chained}
_GENERATORS[itertools.starmap] = sequences.starmapped
handles(*_GENERATORS)(lambda low, function, *args: low.inline(_GENERATORS[function], args, {}))


@handles(itertools.product)
def _product(low: Calls, function: Any, *sources: Any, repeat: Any = 1) -> Any:
    """It reads its sources at once, which makes no difference for those that cannot change."""
    pools = tuple(source if isinstance(source, Range) else tuple(low.listed(source)) for source in sources)
    return low.inline(sequences.product, pools * low.fixed(repeat), {})


@handles(itertools.combinations, itertools.permutations, itertools.combinations_with_replacement, itertools.pairwise)
def _arrangements(low: Calls, function: Any, source: Any, *counts: Any) -> Items:
    arranged = evaluated(function, low.listed(source), *low.fixed(counts))
    if len(known := list(itertools.islice(arranged, _MOST_ARRANGED + 1))) > _MOST_ARRANGED:
        raise NotStatic(f"itertools.{function.__name__} gives more than {_MOST_ARRANGED} items")
    return Items(known=known)


handles(frozenset)(lambda low, _, source=(): evaluated(frozenset, low.fixed(low.listed(source))))
handles(tuple)(lambda low, _, source=(): tuple(low.listed(source)))


@handles(list, list.copy)
def _list(low: Calls, function: Any, source: Any = ()) -> Any:
    return low.inline(sequences.collected, (source,), {})


@handles(min, max)
def _extreme(low: Calls, function: Any, first: Any, *others: Any) -> Any:
    items = (first, *others) if others else first
    if isinstance(items, Generator):
        raise NotStatic("the extreme of a generator is taken")
    if others and all(map(inference.is_index, items)):
        return functools.reduce(functools.partial(low.pure, function), items)
    if is_list(items) or ndim(items):
        try:
            function([])
        except ValueError as error:  # Its wording depends on the version of Python.
            low.raise_if(low.pure(operator.eq, low.length(items), 0), ValueError, str(error))
    else:
        items = tuple(low.listed(items))
    return low.inline(sequences.largest if function is max else sequences.smallest, (items,), {})


@handles(sorted)
def _sorted(low: Calls, function: Any, source: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    """Pairs are ordered by their first items alone if those all differ, as a dict's do."""
    items = low.listed(source)
    if key is not None:
        return _at_compile_time(low, function, items, key=key, reverse=reverse)
    heads = [low.fixed(item[:1]) for item in items if type(item) is tuple]
    with uncatchable():
        keys = heads if len(evaluated(set, heads)) == len(items) else low.fixed(items)
    order = evaluated(sorted, range(len(items)), key=keys.__getitem__, reverse=low.fixed(reverse))
    return low.new_list(low.site, [items[k] for k in order])


@handles(functools.reduce)
def _reduce(low: Calls, _: Any, function: Any, items: Any, /, *initial: Any) -> Any:
    if not initial and not (ndim(items) or type(items) is tuple):
        raise NotStatic("reduce is given no initial value, and something other than an array or a tuple")
    return low.inline(sequences.reduced if initial else sequences.reduced_from_first, (function, items, *initial), {})


@handles(any, all)
def _any_or_all(low: Calls, function: Any, source: Any) -> Any:
    if isinstance(source, Abstract):  # It may be lazy.
        return low.inline(sequences.searched, (source, function is any), {})
    return function(low.fixed(low.listed(source)))


# Lists, dicts and named tuples

handles(list.append)(lambda low, _, items, item: low.append_to(items, item))


@handles(list.extend)
def _extend(low: Calls, function: Any, items: Any, more: Any) -> None:
    low.inline(sequences.extended, (items, tuple(more) if isinstance(more, list) else more), {})


@handles(list.pop)
def _pop(low: Calls, function: Any, items: Any, index: Any = -1) -> Any:
    if not is_list(low.changeable(items)):
        return evaluated(items.pop, low.fixed(index))
    if index != -1:
        raise NotStatic("an item other than the last is popped from a list")
    return low.emit(function, (items,), results=[low.element_type(items)]).result


@handles(list.insert, list.reverse, list.clear)
def _rearrange(low: Calls, function: Any, items: Any, *args: Any) -> None:
    if is_list(low.changeable(items)):
        raise NotStatic(f"list.{function.__name__} is applied to a list whose length is known only at run time")
    evaluated(function, items, *low.fixed(args[:1]), *args[1:])


def repeat(low: Calls, items: Any, count: Any) -> Any:
    """`items * count`."""
    site = low.site, low.frame.path
    is_short = site in low.lessons.short_lists
    if (
        isinstance(items, list)
        and len(items) == 1
        and not is_short
        and (type(count) is Value or site in low.lists or count > 64)
    ):
        kind = low.lists.setdefault(site, ListOf())
        low.admit(kind, items[0])
        return low.emit(REPEAT, (items[0], count), results=[kind]).result
    if len(items) * int(count := low.fixed(count)) > _MOST_REPEATED:
        raise NotStatic(f"a sequence is repeated to more than {_MOST_REPEATED:,} items")
    repeated = items * count
    return low.new_list(low.site, repeated) if isinstance(items, list) else repeated


@handles(runtime.zeros_like_each)
def _zeros_like_each(low: Calls, function: Any, items: Any) -> Any:
    if not is_list(items):
        return NotImplemented
    kind = low.lists.setdefault((low.site, low.frame.path), ListOf(types.adjoint(low.element_type(items))))
    return low.emit(function, (items,), results=[kind]).result


@handles(dict.items, dict.keys, dict.values)
def _dict_view(low: Calls, function: Any, table: Any) -> Items:
    return Items(known=list(function(table)))


@handles(dict.get)
def _get(low: Calls, function: Any, table: Any, key: Any, default: Any = None) -> Any:
    return low.subscript(table, key) if low.contains(table, key) else default


@handles(dict, dict.copy)
def _dict(low: Calls, function: Any, source: Any = (), /, **entries: Any) -> Any:
    if isinstance(source, External):
        raise NotStatic("a dict is made from an object from outside the function")
    pairs = source.items() if isinstance(source, dict) else [low.unpacked(pair, 2) for pair in low.listed(source)]
    return low.new_dict(low.site, evaluated(dict, [(low.fixed(key), value) for key, value in pairs], **entries))


handles(functools.partial)(lambda low, _, function, /, *args, **kwargs: Partial(function, args, kwargs))


def make_namedtuple(cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    defaults = [cls._field_defaults.get(name) for name in cls._fields[len(args) :] if name not in kwargs]
    if not is_plain_namedtuple(cls) or not all(x is None or type(x) in (bool, int, float, str) for x in defaults):
        raise NotStatic(f"{cls.__name__} has code of its own, or an object as a default")
    return evaluated(cls, *args, **kwargs)


def replace_fields(like: Any, /, **changes: Any) -> Any:
    """Stands for `_replace`."""


@handles(replace_fields)
def _replace_fields(low: Calls, function: Any, like: Any, /, **changes: Any) -> Any:
    return evaluated(like._replace, **changes)


# Functions that stand for syntax, and those with effects


@handles(pow, *[each.function for each in BINARY.values()])
def _operator(low: Calls, function: Any, left: Any, right: Any) -> Any:
    return low.binary(operator.pow if function is pow else function, left, right)


@handles(pow)
def _power(low: Calls, function: Any, *args: Any, **kwargs: Any) -> Any:
    return low.binary(operator.pow, *args) if len(args) == 2 and not kwargs else NotImplemented


def _add_at(low: Calls, function: Any, array: Any, index: Any, value: Any) -> None:
    if not ndim(array):
        raise NotStatic("np.add.at is applied to something other than an array")
    low.emit(ADD_AT, (array, low.index(index), low.operand(value)))


@handles(str.format)
def formatted(low: Calls, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Text that shows numbers can be printed or raised, and nothing can read them back from it."""
    args, kwargs = low.concrete((args, kwargs))
    if not values_in((args, kwargs)):
        return evaluated(function, *args, **kwargs)
    return low.emit(function, args, kwargs, results=[types.Opaque(str)]).result
