"""Jacobians from a tape, one direction at a time: for what does not compile whole, and inside another transform."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..dynamic import cotangents
from ..dynamic.interpreter import Interpreter, ambient
from ..errors import UnsupportedError
from ..runtime import adjoint_dtype
from ..support import trees
from .base import definition_of
from .options import Options, on_mesh
from .recorded import Recorded, plain
from .reverse import split_aux

Call = tuple[tuple[int, ...], tuple[Any, ...], dict[str, Any]]  # The chosen places, and the arguments.
Blocks = list[list[Any]]  # For each number or array of the output, one block for each variable.

_COLUMN_COST = 2  # Relative to that of a row.


class Taped:
    """One recorded call. `push` and `pull` take and give matrices with a row for each element, as `Linearised` does."""

    def __init__(self, function: Callable[..., Any], options: Options, call: Call, has_aux: bool) -> None:
        chosen, args, kwargs = call
        parallel = on_mesh(options)
        recorded = (
            parallel.Recorded(function, options, call)
            if parallel
            else Recorded(function, args, kwargs, chosen, None, options)
        )
        self.function, self.recorded = function, recorded
        self._transposed: Recorded | None = None
        self._aux: Any
        try:
            self.value, self._aux = split_aux(function, recorded.result) if has_aux else (recorded.result, None)
        except Exception:
            self.close()
            raise
        self.outputs = [leaf for _, leaf in trees.walk(self.value) if trees.is_number(leaf)]
        self.shape = sum(map(np.size, self.outputs)), sum(map(np.size, recorded.variables))

    def close(self) -> None:
        if self._transposed:
            self._transposed.tape.close()
        self.recorded.tape.close()

    @property
    def aux(self) -> object:
        if self._aux is None or not hasattr(self.recorded.tape, "outer"):
            return self._aux
        return plain(self.recorded.tape, self._aux)

    def require_real(self, what: str) -> None:
        if any(map(np.iscomplexobj, (*self.outputs, *self.recorded.variables))):
            raise UnsupportedError(
                f"{what} needs real arguments and results",
                definition_of(self.function),
                "Use the real and imaginary parts.",
            )

    def pull(self, seeds: np.ndarray) -> np.ndarray:
        columns = [self.recorded.pull_variables(_cut(seed, self.outputs)) for seed in seeds.T]
        return _as_matrix(columns, self.shape[1])

    def push(self, seeds: np.ndarray) -> np.ndarray:
        transposed = self.transposed()
        return _as_matrix([transposed.pull_variables(_cut(seed, transposed.result)) for seed in seeds.T], self.shape[0])

    def transposed(self) -> Recorded:
        """The pullback is linear, so its own pullback is the forward derivative."""

        def pull(*douts: object) -> list[Any]:
            return self.recorded.pull_variables(list(zip(self.outputs, douts)))

        if self._transposed is None:
            ones = tuple(d for _, d in cotangents.ones(self.outputs))
            self._transposed = Recorded(pull, ones, {}, tuple(range(len(ones))), None, Options())
        return self._transposed

    def blocks(self) -> Blocks:
        complex_in, complex_out = (any(map(np.iscomplexobj, side)) for side in (self.recorded.variables, self.outputs))
        if complex_in and complex_out:
            raise UnsupportedError(
                "a complex output has no single Jacobian in a complex argument",
                definition_of(self.function),
                "Return the real and imaginary parts, or use jvp or vjp.",
            )
        is_tall = self.shape[0] > _COLUMN_COST * self.shape[1]
        if is_tall and not complex_in and not complex_out and not self.recorded.tape.has_custom_steps:
            return self._by_columns()
        return list(map(self._by_rows, self.outputs))

    def _by_rows(self, output: ArrayLike) -> list[Any]:
        def blocks(one: complex) -> list[Any]:
            rows = [self.recorded.pull_variables([(output, unit)]) for unit in _units(output, one)]
            return [_block([row[k] for row in rows], 0, output, x) for k, x in enumerate(self.recorded.variables)]

        if not np.iscomplexobj(output):
            return blocks(1.0)
        return [followed(np.add, real, followed(np.multiply, 1j, imag)) for real, imag in zip(blocks(1.0), blocks(1j))]

    def _by_columns(self) -> Blocks:
        transposed = self.transposed()
        columns = [[transposed.pull_variables([(d, unit)]) for unit in _units(d)] for d in transposed.result]
        return [
            [_block([column[k] for column in own], -1, output, x) for own, x in zip(columns, self.recorded.variables)]
            for k, output in enumerate(self.outputs)
        ]


def _units(like: ArrayLike, one: complex = 1.0) -> Iterator[Any]:
    for index in np.ndindex(np.shape(like)):
        unit = np.zeros(np.shape(like), adjoint_dtype(like))
        unit[index] = one
        yield unit[()]


def _cut(seed: np.ndarray, values: Sequence[Any]) -> list[tuple[Any, Any]]:
    parts = np.split(seed, np.cumsum(list(map(np.size, values)), dtype=int)[:-1])
    return [(x, part.reshape(np.shape(x)).astype(adjoint_dtype(x))[()]) for x, part in zip(values, parts)]


def _as_matrix(columns: list[list[Any]], height: int) -> np.ndarray:
    if not columns or not height:
        return np.zeros((height, len(columns)))
    return followed(np.stack, [followed(np.concatenate, [followed(np.ravel, d) for d in own]) for own in columns], -1)


def followed(function: Callable[..., Any], *args: object) -> Any:
    """A call that any enclosing transform follows."""
    run = ambient() or Interpreter()
    return run.caller(run.level)(function, *args)


def _block(slices: list[Any], axis: int, output: ArrayLike, variable: ArrayLike) -> object:
    shape, dtype = np.shape(output) + np.shape(variable), adjoint_dtype(variable)
    if not slices or not shape:
        return slices[0] if slices else np.zeros(shape, dtype)
    return followed(np.asarray, followed(np.reshape, followed(np.stack, slices, axis), shape), dtype)


def side_by_side(blocks: list[Any], output: ArrayLike) -> np.ndarray:
    shape = np.shape(output)
    flat = [followed(np.reshape, block, (*shape, math.prod(np.shape(block)[len(shape) :]))) for block in blocks]
    return followed(np.concatenate, flat, -1) if flat else np.zeros((*shape, 0))
