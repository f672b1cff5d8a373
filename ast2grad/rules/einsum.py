"""`einsum`, taken two operands at a time, and the products that are special cases of it."""

import functools
import itertools
import string
from typing import Any

import numpy as np

from ..runtime import contraction, einsum_one, einsum_two, spread
from .matrices import conjugated
from .registry import Aliasing, composite, constant, linear
from .samples import at, complex_, real

_LABELS = string.ascii_uppercase + string.ascii_lowercase  # In the order of the integers that stand for them.

# Subscripts


@functools.lru_cache(maxsize=1024)
def _explicit(subscripts: str, *ranks: int) -> str:
    """The subscripts with a letter for every axis, and with their output."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(ranks):
        raise ValueError(f"the einsum subscripts {subscripts!r} are for {len(terms)} operands, not {len(ranks)}")
    counts = [max(rank - len(term) + 3, 0) if "..." in term else 0 for term, rank in zip(terms, ranks)]
    batch = "".join(label for label in _LABELS if label not in subscripts)[: max(counts)]
    if not arrow:
        output = "..." + "".join(label for label in _LABELS if inputs.count(label) == 1)
    if batch and "..." not in output:
        raise ValueError(f"the output of the einsum subscripts {subscripts!r} needs an ellipsis")
    terms = [term.replace("...", batch[len(batch) - count :]) for term, count in zip(terms, counts)]
    return f"{','.join(terms)}->{output.replace('...', batch)}"


def _from_sublists(inputs: Any, outputs: Any) -> str:
    def spell(sublist: Any) -> str:
        return "".join("..." if item is Ellipsis else _LABELS[item] for item in sublist)

    return ",".join(map(spell, inputs)) + "".join(f"->{spell(output)}" for output in outputs)


@functools.lru_cache(maxsize=1024)
def _first_pair(subscripts: str) -> tuple[int, int, str, str]:
    """The two operands whose product has the fewest axes, its subscripts, and those of what is left to do."""
    inputs, output = subscripts.split("->")
    terms = inputs.split(",")
    plans = []
    for i, j in itertools.combinations(range(len(terms)), 2):
        others = terms[:i] + terms[i + 1 : j] + terms[j + 1 :]
        kept = _among(terms[i] + terms[j], "".join(others) + output)
        plans.append((len(kept), i, j, f"{terms[i]},{terms[j]}->{kept}", f"{','.join([*others, kept])}->{output}"))
    return min(plans)[1:]


@functools.lru_cache(maxsize=1024)
def _transposition(subscripts: str, position: int) -> tuple[str, str, str]:
    """Subscripts that take the cotangent and the other operand to this one, their output, and this one's labels."""
    inputs, output = subscripts.split("->")
    others = inputs.split(",")
    labels = others.pop(position)
    own = _among(labels, output + "".join(others)) if others else output
    return f"{','.join([output, *others])}->{own}", own, labels


def _among(labels: str, wanted: str) -> str:
    return "".join(label for label in dict.fromkeys(labels) if label in wanted)


def tensordot_subscripts(rank_a: int, rank_b: int, axes: Any) -> str:
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, (int, np.integer)) else map(np.atleast_1d, axes)
    a, b = _LABELS[:rank_a], list(_LABELS[rank_a : rank_a + rank_b])
    for i, j in zip(left, right):
        b[j] = a[i]
    both = a + "".join(b)
    return f"{a},{''.join(b)}->{''.join(label for label in both if both.count(label) == 1)}"


def _arrow(inputs: str, output: str) -> str:
    return f"{inputs}->{output}"


constant(_explicit, _from_sublists, _first_pair, _transposition, tensordot_subscripts, _arrow)

# Primitives


def _operand(subscripts: Any, position: Any, shape: Any, other: Any, dout: Any) -> Any:
    backwards, own, labels = _transposition(subscripts, position)
    return spread(contraction(backwards, dout, other), own, labels, shape)


def _only_operand(subscripts: Any, a: Any, dout: Any) -> Any:
    _, own, labels = _transposition(subscripts, 0)
    return spread(dout, own, labels, np.shape(a))


linear(
    einsum_one, "a, subscripts", {"a": _only_operand}, aliasing=Aliasing.MAYBE, samples=[at(real(2, 3, 2), "iji->j")]
)
linear(
    (einsum_two, contraction),
    "subscripts, a, b",
    {
        "a": lambda subscripts, a, b, dout: _operand(subscripts, 0, np.shape(a), b, dout),
        "b": lambda subscripts, a, b, dout: _operand(subscripts, 1, np.shape(b), a, dout),
    },
    samples=[at("ij,jk->ki", real(2, 3), complex_(3, 2)), at("ij,ij->i", real(1, 3), real(2, 1))],
)
linear(
    spread,
    "d, own, labels, shape",
    {"d": lambda d, own, labels, dout: spread(einsum_one(dout, _arrow(labels, own)), own, own, np.shape(d))},
    aliasing=Aliasing.MAYBE,
    samples=[at(real(2, 3), "ji", "ijki", (3, 1, 2, 3))],
)


def _in_pairs(subscripts: Any, operands: Any) -> Any:
    if len(operands) == 1:
        return einsum_one(operands[0], subscripts)
    if len(operands) == 2:
        return einsum_two(subscripts, operands[0], operands[1])
    i, j, pair, rest = _first_pair(subscripts)
    product = einsum_two(pair, operands[i], operands[j])
    return _in_pairs(rest, operands[:i] + operands[i + 1 : j] + operands[j + 1 :] + (product,))


@composite(
    np.einsum,
    samples=[
        at("ii", real(3, 3)),
        at("ii->i", real(3, 3)),
        at("ii,ij->j", real(2, 2), real(2, 3)),
        at("ij,kl->", real(2, 2), real(2, 3)),
        at("ja, ib", real(2, 2), real(2, 3)),
        at("...i,...i->...", real(2, 1, 3), real(2, 3)),
        at(",i...", real(), real(2, 3), dtype=complex, order="F"),
        at("ni,ij,nj,n->n", real(3, 2), real(2, 2), complex_(3, 2), real(3), optimize=True),
        at(real(2, 3), [0, 1], real(2, 3), [..., 1], [..., 0]),
        at(real(2, 3), [27, 1]),
        at("ij,j", real(2, 0), real(0)),
    ],
)
def _einsum(*args: Any, dtype: Any = None, order: Any = "K", casting: Any = "safe", optimize: Any = False) -> Any:
    if isinstance(args[0], str):
        subscripts, operands = args[0], args[1:]
    else:
        paired = len(args) - len(args) % 2
        subscripts, operands = _from_sublists(args[1::2], args[paired:]), args[:paired:2]
    if dtype is not None:
        operands = tuple([np.asarray(x).astype(dtype, "K", casting) for x in operands])
    result = _in_pairs(_explicit(subscripts, *_ranks(operands)), operands)
    return result if order == "K" or np.ndim(result) == 0 else np.asarray(result, order=order)


def _ranks(operands: Any) -> Any:
    return (np.ndim(operands[0]),) + _ranks(operands[1:]) if len(operands) else ()


# Special cases


def _tensordot_operand(position: Any, a: Any, b: Any, axes: Any, dout: Any) -> Any:
    backwards = _transposition(tensordot_subscripts(np.ndim(a), np.ndim(b), axes), position)[0]
    return contraction(backwards, dout, a if position else b)


linear(
    (np.tensordot, np.linalg.tensordot),
    "a, b, axes=2",
    {
        "a": lambda a, b, axes, dout: _tensordot_operand(0, a, b, axes, dout),
        "b": lambda a, b, axes, dout: _tensordot_operand(1, a, b, axes, dout),
    },
    samples=[
        at(real(2, 2, 3), real(2, 3)),
        at(real(2, 3), real(2, 3)),
        at(real(2), complex_(3), axes=0),
        at(real(2, 3, 4), real(2, 4, 2), axes=([2, 0], [1, -1])),
        at(real(2, 3), real(2, 2), axes=(0, 1)),
    ],
)


@composite(np.inner, samples=[at(real(3), real(3)), at(real(2, 3), complex_(2, 2, 3)), at(real(), real(2))])
def _inner(a: Any, b: Any) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) <= 1:
        return np.dot(a, b)
    return np.dot(a, np.transpose(b)) if np.ndim(b) == 2 else np.tensordot(a, b, (-1, -1))


@composite(np.vecdot, np.linalg.vecdot, samples=[at(complex_(3), real(2, 3)), at(real(2, 3), real(2, 1), axis=0)])
def _vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    rows, columns = conjugated(np.moveaxis(np.asarray(x1), axis, -1)), np.moveaxis(np.asarray(x2), axis, -1)
    return (rows[..., None, :] @ columns[..., None])[..., 0, 0][()]


if hasattr(np, "matvec"):

    @composite(np.matvec, samples=[at(real(2, 3), complex_(2, 3))])
    def _matvec(x1: Any, x2: Any, /) -> Any:
        return (np.asarray(x1) @ np.asarray(x2)[..., None])[..., 0]

    @composite(np.vecmat, samples=[at(complex_(2, 2), real(2, 3))])
    def _vecmat(x1: Any, x2: Any, /) -> Any:
        return (conjugated(np.asarray(x1))[..., None, :] @ np.asarray(x2))[..., 0, :]
