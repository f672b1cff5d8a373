"""An operation with the shapes that JAX has been promised, run for each element of a batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from ..errors import Ast2GradError
from ..support import trees
from .operations import Operation, Places


class Linear(NamedTuple):
    """Which derivative a kernel is: that of some outputs of `kernel` in some of its inputs."""

    kernel: Kernel
    inputs: Places
    outputs: Places
    is_reverse: bool


@dataclass(frozen=True, eq=False, repr=False)
class Kernel:
    operation: Operation
    dtypes: Sequence[np.dtype[np.generic]]  # For the user's function, whose inputs come first in every derivative.
    results: Sequence[jax.ShapeDtypeStruct]  # Of one element of the batch.
    linear: Linear | None = None
    batch: tuple[int, ...] = ()  # Every input has these leading axes, with length 1 where it is shared.

    def __repr__(self) -> str:
        return getattr(self.operation.function, "__name__", "function")

    def __call__(self, *inputs: jax.Array) -> list[np.ndarray]:
        outputs = [np.empty(self.batch + result.shape, result.dtype) for result in self.results]
        self.fill(outputs, [np.asarray(x) for x in inputs])
        return outputs

    def fill(self, outputs: list[np.ndarray], inputs: list[np.ndarray]) -> None:
        arrays = [x.astype(dtype, copy=False) for x, dtype in zip(inputs, self.dtypes)] + inputs[len(self.dtypes) :]
        if not self.batch:
            self._fill_one(outputs, arrays)
            return
        arrays = [np.broadcast_to(x, self.batch + x.shape[len(self.batch) :]) for x in arrays]
        for index in np.ndindex(self.batch):
            self._fill_one([y[*index, ...] for y in outputs], [x[*index, ...] for x in arrays])

    def _fill_one(self, outputs: list[np.ndarray], arrays: list[np.ndarray]) -> None:
        operation = self.operation
        for path, value, output in zip(
            operation.outputs or (), map(np.asarray, operation.run(arrays).outputs), outputs
        ):
            if value.shape != output.shape or not np.can_cast(value.dtype, output.dtype, "same_kind"):
                name = "a result" if operation.values else f"result{trees.subscripts(path)}"
                raise Ast2GradError(
                    f"{name} is {value.dtype} of shape {value.shape}, "
                    f"but for the examples it was {output.dtype} of shape {output.shape}",
                    operation.lender.position,
                    "JAX fixes shapes and dtypes before it runs. Call to_jax once for each kind of result.",
                )
            output[...] = value
