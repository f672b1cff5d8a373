"""What each element of an operation's result depends on. For one that nothing here fits, that is everything."""

from __future__ import annotations

import functools
import operator
import string
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import runtime
from ...analysis.structure import is_elementwise
from ...ir.nodes import Op
from ...rules.einsum import tensordot_subscripts
from ...rules.registry import Form, Primitive, reads
from ...support import trees
from .sets import Sets, along, as_array, empty, filled, union

Shape = tuple[int, ...]

# Each element of the result is one of the argument's, or a constant.
_MOVES = (
    *(np.reshape, np.ravel, np.ndarray.ravel, np.ndarray.flatten, np.expand_dims, np.broadcast_to, np.ndarray.view),
    *(np.transpose, np.swapaxes, np.ndarray.swapaxes, np.moveaxis, np.flip, np.fliplr, np.flipud, np.rot90, np.roll),
    *(np.repeat, np.ndarray.repeat, np.tile, np.pad, np.diag, np.diagonal, np.ndarray.diagonal, np.tril, np.triu),
    *(np.fft.fftshift, np.fft.ifftshift, np.lib.stride_tricks.sliding_window_view),
)
_KEEP_PLACES = (
    *(np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray, np.copy, np.ndarray.copy),
    *(
        np.ndarray.astype,
        np.real,
        np.imag,
        np.ndarray.conj,
        np.ndarray.conjugate,
        runtime.stacked,
        runtime.undefined_if,
    ),
)
_MATMULS = (operator.matmul, np.matmul, np.linalg.matmul, runtime.matrix_product)
_PIECEWISE_LINEAR = (
    *(np.maximum, np.minimum, np.fmax, np.fmin, np.max, np.amax, np.ndarray.max, np.min, np.amin, np.ndarray.min),
    *(np.where, np.partition, operator.mod, np.remainder, np.fmod, np.copysign, np.linspace),
)
_MAGNITUDES = (abs, operator.abs, np.abs, np.fabs)


@dataclass
class Call:
    """One run of a primitive: its arguments by name, the sets of those that have any, and what it gave."""

    op: Op
    record: Primitive
    args: dict[str, Any]
    sets: dict[str, Sets]
    results: list[Any]

    def shape(self, name: str) -> Shape:
        return np.shape(self.args[name])


def dependences(call: Call) -> list[Sets]:
    """For each result, a new array of sets."""
    shapes = list(map(np.shape, call.results))
    return [
        filled(functools.reduce(union, (_part(call, name, shape) for name in call.sets), 0), shape) for shape in shapes
    ]


def _part(call: Call, name: str, shape: Shape) -> Sets:
    """What one argument contributes, in a form that broadcasts to `shape`."""
    target, sets, record = call.op.target, call.sets[name], call.record
    if not shape and target not in (np.trace, np.ndarray.trace, runtime.einsum_one) and name != record.sequence:
        return along(sets, None)
    if target is np.concatenate:
        return np.concatenate(list(map(as_array, sets)), call.args["axis"])
    if is_elementwise(call.op) or target in _KEEP_PLACES:
        return as_array(sets)
    if target in _MOVES:
        return view(call, as_array(sets))
    if labels := _labels(call):
        return _contracted(as_array(sets), labels[name], labels["->"])
    if find := record.places.get(name):
        flat, (targets, sources) = empty(shape).reshape(-1), find(*[call.args[each] for each in reads(find)])
        union.at(flat, targets, as_array(sets).reshape(-1)[sources])
        return flat.reshape(shape)
    found = None if name == record.sequence else _RULES.get(target, _by_axes)(call, name, shape)
    return everything(sets) if found is None else found


def view(call: Call, sets: Sets) -> Sets:
    """For a result that shares the memory of the first argument, and must share its sets."""
    if call.op.target in _KEEP_PLACES:
        return sets
    _, *options = call.args.values()
    return call.op.target(sets) if call.op.target is np.ndarray.view else call.op.target(sets, *options)


def everything(sets: Sets) -> Sets:
    return functools.reduce(union, (along(each, None)[()] for each in trees.leaves(sets)), 0)


def _by_axes(call: Call, name: str, shape: Shape) -> Sets | None:
    sets, record = as_array(call.sets[name]), call.record
    is_first = name == record.parameters.positional[0]
    if is_first and record.on_matrices and sets.ndim >= 2:
        each = along(sets, (-2, -1))
        return each.reshape(each.shape + (1,) * (len(shape) - each.ndim))
    if name == record.on_columns and sets.ndim == len(shape) and all(np.ndim(x) <= 2 for x in call.args.values()):
        return along(sets, 0, keepdims=True)
    if (
        is_first
        and call.args.get("axis") is not None
        and all(np.ndim(x) == 0 for x in list(call.args.values())[1:] if type(x) is not tuple)
    ):
        return along(sets, call.args["axis"], keepdims=sets.ndim == len(shape))
    return None


def _running(call: Call, name: str, shape: Shape) -> Sets:
    sets, axis = as_array(call.sets[name]), call.args["axis"]
    return union.accumulate(sets.reshape(-1)) if axis is None else union.accumulate(sets, axis)


def _differences(call: Call, name: str, shape: Shape) -> Sets:
    sets = np.moveaxis(call.sets[name], call.args["axis"], 0)
    for _ in range(call.args["n"]):
        sets = union(sets[1:], sets[:-1])
    return np.moveaxis(sets, 0, call.args["axis"])


def _trace(call: Call, name: str, shape: Shape) -> Sets:
    return along(np.diagonal(call.sets[name], *(call.args[each] for each in ("offset", "axis1", "axis2"))), -1)


def _unbroadcast(call: Call, name: str, shape: Shape) -> Sets:
    sets = as_array(call.sets[name])
    sets = along(sets, tuple(range(sets.ndim - len(shape))))
    return along(sets, tuple(k for k in range(-sets.ndim, 0) if shape[k] == 1), keepdims=True)


def _cross(call: Call, name: str, shape: Shape) -> Sets | None:
    return along(call.sets[name], -1, keepdims=True) if shape[-1] == 3 == call.shape(name)[-1] else None


def _solution(call: Call, name: str, shape: Shape) -> Sets:
    """Each system of a stack is solved by itself, and so is each column."""
    sets, is_vector = call.sets[name], len(call.shape("b")) == 1
    if name == "b":
        return along(sets, -1 if is_vector else -2, keepdims=True)
    return along(sets, (-2, -1), keepdims=True)[..., 0] if is_vector else along(sets, (-2, -1), keepdims=True)


_RULES: dict[object, Callable[[Call, str, Shape], Sets | None]] = {
    **dict.fromkeys((np.cumsum, np.ndarray.cumsum, np.cumprod, np.ndarray.cumprod), _running),
    **dict.fromkeys((np.trace, np.ndarray.trace), _trace),
    **dict.fromkeys((np.cross, runtime.cross_product), _cross),
    np.diff: _differences,
    np.linalg.solve: _solution,
    runtime.unbroadcast: _unbroadcast,
}

# Products


def _labels(call: Call) -> dict[str, str] | None:
    """For a product, the subscripts that `einsum` would take: by argument, and under "->" the result's."""
    target, args = call.op.target, call.args
    names = list(call.record.derivatives)
    ranks = [np.ndim(args[name]) for name in names if name != call.record.sequence]
    if target in (runtime.einsum_one, runtime.einsum_two, runtime.contraction):
        subscripts = args["subscripts"]
    elif target in (np.tensordot, np.linalg.tensordot):
        subscripts = tensordot_subscripts(ranks[0], ranks[1], args["axes"])
    elif target in (np.dot, np.ndarray.dot):
        subscripts = tensordot_subscripts(ranks[0], ranks[1], (-1, -min(ranks[1], 2)) if all(ranks) else 0)
    elif target in (np.vdot, runtime.sum_of_products) and call.shape("a") == call.shape("b"):
        subscripts = "{0},{0}->".format(string.ascii_lowercase[: ranks[0]])
    elif target in _MATMULS:
        stack = string.ascii_uppercase[: max(*ranks, 2) - 2]
        left, right = (
            stack[len(stack) + 2 - rank :] + own if rank > 1 else "j" for rank, own in zip(ranks, ("ij", "jk"))
        )
        kept = "".join(letter for letter, rank in zip("ik", ranks) if rank > 1)
        subscripts = f"{left},{right}->{stack}{kept}"
    else:
        return None
    inputs, arrow, output = subscripts.partition("->")
    return {**dict(zip(names, inputs.split(","))), "->": output} if arrow else None


def _contracted(sets: Sets, own: str, wanted: str) -> Sets:
    """The union over the labels that are not wanted, with an axis for each that is."""
    while repeated := [label for label in own if own.count(label) > 1]:
        first, second = own.index(repeated[0]), own.rindex(repeated[0])
        sets = np.diagonal(sets, 0, first, second)
        own = own[:first] + own[first + 1 : second] + own[second + 1 :] + repeated[0]
    sets = along(sets, tuple(k for k, label in enumerate(own) if label not in wanted))
    kept = [label for label in own if label in wanted]
    sets = sets.transpose([kept.index(label) for label in wanted if label in kept])
    return sets[(*(slice(None) if label in kept else None for label in wanted), ...)]


# Second order


def interactions(call: Call, results: list[Sets]) -> Iterator[tuple[Sets, Sets]]:
    """Pairs of sets that broadcast together. The Hessian may join any variable of one with any of the other."""
    target, record, sets = call.op.target, call.record, call.sets
    if target in _PIECEWISE_LINEAR or (target in _MAGNITUDES and not np.iscomplexobj(call.args[next(iter(sets))])):
        return
    if record.form is Form.ELEMENTWISE:
        for name in sets:
            read = reads(record.derivatives[name])
            yield from ((sets[name], sets[other]) for other in sets if other in read or "out" in read)
    elif record.form is not Form.LINEAR:
        yield from ((each, each) for each in results)
    elif len(sets) > 1 and (labels := _labels(call)):
        both = "".join(label for label in dict.fromkeys(labels["a"]) if label in labels["b"])
        yield _contracted(as_array(sets["a"]), labels["a"], both), _contracted(as_array(sets["b"]), labels["b"], both)
    elif len(sets) > 1:
        yield from ((each, each) for each in results)
