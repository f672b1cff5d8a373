"""The shape of each array in a function, from those of its inputs, without running it."""

from __future__ import annotations

import operator
from collections.abc import Mapping

import numpy as np

from ..analysis import effects
from ..analysis.aliases import Aliases, kept_by
from ..ir import inference
from ..ir.nodes import LIST, REPEAT, Block, Op, Value, is_list, ndim, values_in
from ..rules.registry import Form
from ..support import trees
from . import subscripts  # noqa: F401  (It registers a rule.)
from .axes import Mismatch
from .facts import Facts, quietly
from .layouts import Shape
from .operations import axes_of

_SHAPE_BLIND = (np.linalg.inv, np.linalg.solve, np.linalg.cholesky, np.linalg.eigh, np.linalg.qr, np.linalg.svd)
_SIZE_PLACES = {
    "random": 1,
    "standard_normal": 1,
    "exponential": 2,
    "poisson": 2,
    "normal": 3,
    "uniform": 3,
    "integers": 3,
}


def infer_facts(body: Block, shapes: Mapping[Value, Shape], integers: Mapping[Value, int]) -> Facts:
    """Merged variables and lists are taken to keep their shape, until a pass over the function shows otherwise."""
    aliases = Aliases(body)
    assumed: dict[Value, Shape] = {}
    while True:
        facts = Facts(aliases, integers, dict(shapes), dict(assumed))
        _block(facts, body)
        if facts.assumed == assumed:
            return facts
        assumed = facts.assumed


def _block(facts: Facts, block: Block) -> None:
    for op in block.ops:
        if op.blocks:
            _merging(facts, op)
        elif op.target in (LIST, REPEAT) or is_list(effects.written(op)):
            items = op.result if op.target in (LIST, REPEAT) else op.args[0]
            for item in filter(ndim, kept_by(op)):
                _assume(facts, items, facts.shape(item))
            if op.target is list.pop:
                facts.shapes[op.result] = facts.shape(items)
        elif op.target is operator.getitem and is_list(op.args[0]):
            facts.shapes[op.result] = facts.shape(op.args[0])
        elif any(map(ndim, op.results)) or any(map(facts.shape, op.operands())):
            _infer(facts, op)


def _assume(facts: Facts, value: Value, shape: Shape) -> None:
    facts.assumed[value] = _common(facts.assumed.get(value, shape), shape)


def _merging(facts: Facts, op: Op) -> None:
    merges = [(k, own, sources) for k, (own, sources) in enumerate(op.merges()) if ndim(own[0])]
    for k, own, sources in merges if op.is_loop else ():
        if not facts.is_placeholder(op, k):
            _assume(facts, own[0], facts.shape(sources[0]))
    for block in op.blocks:
        _block(facts, block)
    for _, own, sources in merges:
        if op.is_loop:
            _assume(facts, own[0], facts.shape(sources[1]))
        facts.shapes[own[-1]] = facts.shape(own[0]) if op.is_loop else _common(*map(facts.shape, sources))


def _infer(facts: Facts, op: Op) -> None:
    if axes := axes_of(facts, op):
        facts.axes[op] = axes
        facts.shapes.update(dict.fromkeys(op.results, axes.shape))
    elif any(map(ndim, op.results)):
        try:
            found = _unsplit(facts, op)
        except Mismatch:
            return
        facts.shapes.update((x, shape) for x, shape in zip(op.results, found) if len(shape) == ndim(x))


def _unsplit(facts: Facts, op: Op) -> list[Shape]:
    """The shapes of the results of an operation with no axes, where they cannot depend on the data."""
    if op.has_effect:
        place = _SIZE_PLACES.get(op.target.__name__, len(op.args))
        size = op.args[place] if place < len(op.args) else op.kwargs.get("size")
        return [tuple(map(facts.integer, size if isinstance(size, (tuple, list)) else (size,)))] if size else []
    if op.target is np.arange and all(map(inference.is_index, op.args)) and op.kwargs.keys() <= {"dtype"}:
        return [(len(quietly(range, facts.constants(op.args), {})),)]
    if op.target is np.eye and len(op.args) == 1 and op.kwargs.keys() <= {"dtype"}:
        return [(facts.integer(op.args[0]),) * 2]
    record = effects.primitive_of(op)
    if record and record.is_attachment:
        return list(map(facts.shape, trees.leaves(op.args[0])))
    if not record or not (record.form is Form.LINEAR or op.target in (*_SHAPE_BLIND, np.linspace)):
        return []
    bound = record.parameters.bind(op.args, op.kwargs) or {}
    if any(map(is_list, values_in(bound))):
        return []

    def example(leaf: object) -> object:
        return facts.example(leaf, facts.shape(leaf))[()] if type(leaf) is Value else leaf

    trial = {
        name: trees.map_leaves(example, x) if name in record.derivatives else facts.constants(x)
        for name, x in bound.items()
    }
    results = quietly(op.target, *record.parameters.replace(op.args, op.kwargs, trial))
    return [np.shape(result) for result in trees.leaves(results)]


def _common(first: Shape, second: Shape) -> Shape:
    return tuple(a if a == b else None for a, b in zip(first, second))
