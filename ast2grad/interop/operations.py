"""A call as frameworks want it, from a list of arrays to a list of arrays. Its derivatives are such calls too."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..errors import Ast2GradError, UnsupportedError
from ..support import trees
from ..support.trees import Path
from ..transforms.differentiable import Differentiable
from ..transforms.options import Options
from ..transforms.recorded import Recorded
from ..transforms.reverse import Gradient
from . import adapters, nests
from .adapters import Function
from .lending import Lender, Number

Places = tuple[int, ...]  # Among the inputs or the outputs of an operation.
Pullback = Callable[[Places, Sequence[np.ndarray]], list[object]]  # From outputs' cotangents to the chosen gradients.

NUMBERS = (np.ndarray, np.generic, float, int, complex)


class Outcome(NamedTuple):
    result: object
    outputs: list[object]
    pullback: Pullback | None


@dataclass(eq=False)
class Operation:
    """`function(*args)`, with an input put at each path of `inputs` and an output taken from each of `outputs`.

    A derivative runs the user's function again, and is only right if that does the same as before. So after its
    inputs it takes the function's earlier values, and compares them with those at `values` in its own result.
    """

    function: Function
    args: tuple[object, ...]
    inputs: list[Path]
    options: Options
    lender: Lender
    outputs: list[Path] | None = None  # The first run finds those of the user's function.
    values: list[Path] | None = None  # None for the user's function itself.

    @property
    def arity(self) -> int:
        return len(self.inputs)

    def run(self, arrays: Sequence[np.ndarray], chosen: Places = ()) -> Outcome:
        """With a pullback if any inputs are chosen."""
        if len(arrays) > self.arity:
            result, pullback = self._repeat(arrays[: self.arity], arrays[self.arity :]), None
        else:
            result, pullback = self.lender.lend(arrays, functools.partial(self._call, chosen))
        if self.values is None:
            self._find_outputs(result)
        return Outcome(result, [nests.at(result, path) for path in self.outputs or ()], pullback)

    def forward(self, chosen: Places, wanted: Places) -> Operation:
        """From the inputs and the tangents of those chosen, to the tangents of the wanted outputs."""
        argnums, _ = self._argnums(chosen)
        zeros = tuple([_blank(arg) if i in argnums else None for i, arg in enumerate(self.args)])
        return replace(
            self,
            function=adapters.adapted(adapters.pushed, self.function, vars(self.options)),
            args=(zeros, *self.args),
            inputs=self._shifted_inputs() + _under(0, [self.inputs[k] for k in chosen]),
            outputs=_under(1, self._paths_of(wanted)),
            values=_under(0, self._value_paths()),
        )

    def reverse(self, chosen: Places, seeded: Places) -> Operation:
        """From the inputs and the cotangents of the seeded outputs, to the gradients of the chosen inputs."""
        argnums, gradients = self._argnums(chosen)
        weighted = adapters.adapted(adapters.weighted, self.function, tuple(self._paths_of(seeded)))
        return replace(
            self,
            function=Gradient(weighted, tuple([i + 1 for i in argnums]), self.options, with_value=False, has_aux=True),
            args=((None,) * len(seeded), *self.args),
            inputs=self._shifted_inputs() + [(0, k) for k in range(len(seeded))],
            outputs=_under(0, gradients),
            values=_under(1, self._value_paths()),
        )

    def with_gradient(self, chosen: Places) -> Operation:
        """From the inputs to the result, which must be a real scalar, and the gradients of those chosen."""
        argnums, gradients = self._argnums(chosen)
        both = Gradient(self.function, argnums, self.options, with_value=True)
        return replace(self, function=both, outputs=[(0,), *_under(1, gradients)], values=[(0,)])

    def _repeat(self, arrays: Sequence[np.ndarray], earlier: Sequence[np.ndarray]) -> object:
        with np.errstate(invalid="ignore"):  # The unused total of `weighted` is NaN if an infinity has no weight.
            result, _ = self.lender.lend(arrays, functools.partial(self._call, ()))
        for path, value in zip(self._value_paths(), earlier):
            if not _agrees(np.asarray(nests.at(result, path), value.dtype), value):
                raise UnsupportedError(
                    "this derivative runs the function again, and it gave another result for the same arguments",
                    self.lender.position,
                    "Pass random draws or their seed as an argument, and likewise any state that changes.",
                )
        return result

    def _call(self, chosen: Places, arrays: list[Number]) -> tuple[object, Pullback | None]:
        args = nests.replaced(self.args, self.inputs, arrays)
        called = self._record(chosen, args) if chosen else (self.function(*args), None)
        # A container that holds inputs is a copy, so the caller would never see one of them replaced.
        for path, array in zip(self.inputs, arrays):
            if len(path) > 1 and nests.at(args, path) is not array:
                raise self.lender.refusal()
        return called

    def _record(self, chosen: Places, args: tuple[object, ...]) -> tuple[object, Pullback]:
        """As `vjp`, without its checks of what a user passes, which are a quarter of a small call."""
        argnums, places = self._argnums(chosen)
        # The wrapper serves plain calls, and would only slow this one.
        function = self.function.function if isinstance(self.function, Differentiable) else self.function
        recorded = Recorded(function, args, {}, argnums, None, self.options)
        recorded.tape.release_all()
        result = recorded.result
        leaves = nests.leaves(result)  # The function may keep its containers, and change them later.

        def pullback(seeded: Places, cotangents: Sequence[np.ndarray]) -> list[object]:
            gradients, _ = recorded.pull([(leaves[path], d) for path, d in zip(self._paths_of(seeded), cotangents)])
            return [nests.at(gradients, place) for place in places]

        return result, pullback

    def _find_outputs(self, result: object) -> None:
        paths = []
        for path, leaf in nests.leaves(result).items():
            if isinstance(leaf, NUMBERS) and not hasattr(leaf, "mask"):
                paths.append(path)
            elif leaf is not None and not isinstance(leaf, str):
                raise Ast2GradError(
                    f"result{trees.subscripts(path)} is a {type(leaf).__name__}, which PyTorch and JAX cannot hold",
                    self.lender.position,
                    "Return NumPy arrays and numbers, alone or in tuples, lists, dicts and dataclasses.",
                )
        if self.outputs is None:
            self.outputs = paths
        elif set(paths) != set(self.outputs):
            raise Ast2GradError(
                "the function's result has another structure than it had before",
                self.lender.position,
                "Return the same nest of arrays for all arguments.",
            )

    def _argnums(self, chosen: Places) -> tuple[Places, list[Path]]:
        """The arguments that hold the chosen inputs, and the path of each input in the gradients of those."""
        paths = [self.inputs[k] for k in chosen]
        argnums = tuple(dict.fromkeys([path[0] for path in paths]))
        return argnums, [(argnums.index(path[0]), *path[1:]) for path in paths]

    def _shifted_inputs(self) -> list[Path]:
        """For a function that takes one more argument, before the others."""
        return [(path[0] + 1, *path[1:]) for path in self.inputs]

    def _paths_of(self, places: Places) -> list[Path]:
        assert self.outputs is not None
        return [self.outputs[k] for k in places]

    def _value_paths(self) -> list[Path]:
        return self.values or self.outputs or []


def _under(key: int, paths: list[Path]) -> list[Path]:
    return [(key, *path) for path in paths]


def _blank(nest: object) -> object:
    """A derivative of `nest` that is zero throughout."""
    return trees.mirror(nest, lambda path, leaf: None)


def _agrees(value: np.ndarray, earlier: np.ndarray) -> bool:
    """Up to rounding, since machine code may add in another order."""
    if value.shape != earlier.shape:
        return False
    if value.tobytes() == earlier.tobytes():
        return True
    if not trees.is_floating(earlier):
        return False
    scale = np.max(np.abs(earlier), where=np.isfinite(earlier), initial=0.0)
    return np.allclose(value, earlier, rtol=0, atol=np.finfo(earlier.dtype).eps ** 0.5 * scale, equal_nan=True)
