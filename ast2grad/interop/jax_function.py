"""The function that `to_jax` returns."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeGuard

import jax
import jax.numpy as jnp
import numpy as np

from ..dynamic.reach import reachable
from ..errors import Ast2GradError
from ..support import trees
from ..support.trees import Path
from ..transforms.base import definition_of
from ..transforms.differentiable import Differentiable
from ..transforms.options import Options
from . import calls, nests
from .jax_kernel import Kernel
from .jax_primitive import bind
from .lending import Lender
from .operations import NUMBERS, Operation


def jax_function(f: Callable[..., object], example_args: tuple[object, ...], options: Options) -> Callable[..., object]:
    function, lender = Differentiable(f, 0, options), Lender(f)
    if any(isinstance(leaf, (jax.ShapeDtypeStruct, jax.core.Tracer)) for leaf in nests.leaves(example_args).values()):
        raise Ast2GradError(
            "to_jax calls the function on its examples, so they need values",
            definition_of(f),
            "Pass arrays that the function accepts, outside any JAX transform.",
        )
    trial, inputs = calls.split(function, example_args, {}, _is_array, options, lender)
    result, outputs, _ = trial.run([np.asarray(x) for x in inputs])
    paths, results = trial.outputs or [], [_type_in_jax(np.asarray(output)) for output in outputs]
    template = nests.replaced(result, paths, [None] * len(paths))
    examples = {
        path: np.broadcast_to(np.zeros((), np.asarray(leaf).dtype), np.shape(leaf))  # Takes no memory.
        for path, leaf in nests.leaves(example_args).items()
        if isinstance(leaf, (jax.Array, *NUMBERS))
    }

    @functools.wraps(f, updated=())
    def converted(*args: object, **kwargs: object) -> object:
        operation, inputs = calls.split(function, args, kwargs, _is_array, options, lender)
        _require_no_other_tracer(f, operation)
        dtypes = [_dtype_for(path, x, examples.get(path)) for path, x in zip(operation.inputs, inputs)]
        operation.outputs = paths
        return nests.replaced(template, paths, bind(Kernel(operation, dtypes, results), *map(jnp.asarray, inputs)))

    return converted


def _is_array(leaf: object) -> TypeGuard[jax.Array | np.ndarray]:
    return isinstance(leaf, jax.Array) or (type(leaf) is np.ndarray and leaf.dtype.kind in "biufc")


def _require_no_other_tracer(f: Callable[..., object], operation: Operation) -> None:
    """JAX would take the result to be independent of it, and may find the gradient zero without ever calling `f`."""
    if any(isinstance(thing, jax.core.Tracer) for thing in reachable(operation.function, operation.args)):
        raise Ast2GradError(
            "the function can reach a value that JAX is tracing, through an object, a closure or a global",
            definition_of(f),
            "Pass it as an argument, alone or in a tuple, list, dict or dataclass.",
        )


def _type_in_jax(array: np.ndarray) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, jax.dtypes.canonicalize_dtype(array.dtype))


def _dtype_for(path: Path, given: jax.Array | np.ndarray, example: np.ndarray | None) -> np.dtype[np.generic]:
    """The example's, so that code written for float64 runs in it even where JAX has only float32."""
    if example is None:
        return given.dtype
    if given.shape != example.shape or not np.can_cast(given.dtype, example.dtype, "same_kind"):
        raise Ast2GradError(
            f"args{trees.subscripts(path)} is {given.dtype} of shape {given.shape}, "
            f"but its example was {example.dtype} of shape {example.shape}",
            remedy="Call to_jax again with an example like this argument, or use jax.vmap for a batch.",
        )
    return example.dtype
