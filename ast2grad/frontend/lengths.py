"""Integers that the inputs decide, as expressions that a guard function can evaluate."""

import operator
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..ir import inference
from ..ir.nodes import DIM, Value, is_numeric, made_by, ndim
from ..rules.registry import Form, Primitive, lookup

_FORMS = {
    len: "len({})",
    operator.add: "({} + {})",
    operator.sub: "({} - {})",
    min: "min({}, {})",
    max: "max({}, {})",
    operator.neg: "(-{})",
}
_MOST_STEPS = 40
_IN_THE_GUARD = re.compile(r"\d+|v\d+\.shape\[\d+\]")


class _Unknown(Exception):
    pass


def spelt(number: object, inputs: Mapping[Value, tuple[str, Any]]) -> tuple[str, list[Value]] | None:
    """The expression, in the names that `inputs` gives, and the integer inputs in it. None if there is none."""
    speller = _Speller(inputs)
    try:
        return speller.integer(number), speller.integers
    except _Unknown:
        return None


class _Speller:
    def __init__(self, inputs: Mapping[Value, tuple[str, Any]]) -> None:
        self.inputs, self.steps = inputs, 0
        self.integers: list[Value] = []

    def _step(self) -> None:
        self.steps += 1
        if self.steps > _MOST_STEPS:
            raise _Unknown

    def integer(self, number: Any) -> str:
        self._step()
        if type(number) is not Value:
            return "None" if number is None else str(int(number))
        if number in self.inputs:
            if inference.is_index(number):
                self.integers.append(number)
            return self.inputs[number][0]
        if op := made_by(number, DIM):
            return self.length(*op.args)
        if op := made_by(number, *_FORMS):
            return _FORMS[op.target].format(*map(self.integer, op.args))
        raise _Unknown

    def length(self, array: Value, axis: int) -> str:
        self._step()
        if array in self.inputs:
            return f"{self.inputs[array][0]}.shape[{axis}]"
        op = array.op
        if op is None and array.known and _IN_THE_GUARD.fullmatch(known := str(array.known[axis])):
            return known  # It is a parameter of an inner function.
        if op is None or op.blocks or op.kwargs or len(op.results) != 1:
            raise _Unknown
        if op.target is operator.getitem and ndim(op.args[0]) and inference.is_basic(op.args[1]):
            return self._sliced(op.args[0], op.args[1], axis)
        if len(op.args) == 1 and op.target in (np.transpose, np.ndarray.copy, np.copy):
            return self.length(op.args[0], ndim(array) - 1 - axis if op.target is np.transpose else axis)
        record = lookup(op.target)
        if (
            not isinstance(record, Primitive)
            or record.form is not Form.ELEMENTWISE
            or not all(map(is_numeric, op.args))
        ):
            raise _Unknown
        places = [(value, axis - ndim(array) + ndim(value)) for value in op.operands()]
        lengths = dict.fromkeys(self.length(value, own) for value, own in places if own >= 0)
        if not lengths:
            raise _Unknown
        joined = ", ".join(lengths)
        return joined if len(lengths) == 1 else f"(min({joined}) and max({joined}))"

    def _sliced(self, base: Value, index: object, axis: int) -> str:
        parts = inference.expanded(index, ndim(base))
        place = [k for k, part in enumerate(parts) if part is None or type(part) is slice][axis]
        if (part := parts[place]) is None:
            return "1"
        whole = self.length(base, sum(each is not None for each in parts[:place]))
        if part == slice(None):
            return whole
        return f"len(range({whole})[{':'.join(map(self.integer, (part.start, part.stop, part.step)))}])"
