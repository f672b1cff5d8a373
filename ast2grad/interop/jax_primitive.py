"""The JAX primitive that calls a kernel. Its rules bind it again, so that transforms nest in any order.

`custom_vjp` would give no forward mode, and `custom_jvp` no reverse mode, since a callback has no transpose.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from numpy.typing import ArrayLike

from ..errors import Ast2GradError
from .jax_kernel import Kernel, Linear
from .operations import Places

Arrays = Sequence[jax.Array]
Derivative: TypeAlias = jax.Array | ad.Zero

_primitive = Primitive("ast2grad")
_primitive.multiple_results = True


def bind(kernel: Kernel, *inputs: jax.Array) -> Arrays:
    outputs: Arrays = _primitive.bind(*inputs, kernel=kernel)
    return outputs


def _evaluate(*inputs: jax.Array, kernel: Kernel) -> Arrays:
    """Outside `jit` nothing is compiled, and the function's exceptions keep their type."""
    return [jnp.asarray(output) for output in kernel(*inputs)]


def _abstract_evaluate(*_: object, kernel: Kernel) -> list[jax.core.ShapedArray]:
    return [jax.core.ShapedArray(kernel.batch + result.shape, result.dtype) for result in kernel.results]


def _call_on_buffers(*inputs: jax.Array, kernel: Kernel) -> Arrays:
    """On the CPU, `pure_callback` can wait for ever for a copy that needs the very thread that it runs on."""

    def callback(_: object, outputs: Sequence[ArrayLike], *buffers: ArrayLike) -> None:
        # XLA frees its buffers after the call, and the function might keep an argument.
        kernel.fill([np.asarray(y) for y in outputs], [np.asarray(x).copy() for x in buffers])

    outputs: Arrays = buffer_callback(callback, _abstract_evaluate(kernel=kernel))(*inputs)
    return outputs


def _call_on_host(*inputs: jax.Array, kernel: Kernel) -> Arrays:
    outputs: Arrays = jax.pure_callback(kernel, _abstract_evaluate(kernel=kernel), *inputs)
    return outputs


def _batch(inputs: Arrays, axes: Sequence[int | None], *, kernel: Kernel) -> tuple[Arrays, list[int]]:
    size = next(x.shape[axis] for x, axis in zip(inputs, axes) if axis is not None)
    moved = [jnp.expand_dims(x, 0) if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(inputs, axes)]
    return bind(replace(kernel, batch=(size, *kernel.batch)), *moved), [0] * len(kernel.results)


def _jvp(inputs: Arrays, tangents: Sequence[Derivative], *, kernel: Kernel) -> tuple[Arrays, list[Derivative]]:
    arity = kernel.operation.arity
    seeds = _nonzero(range(arity), tangents)
    floating = tuple(k for k, result in enumerate(kernel.results) if jnp.issubdtype(result.dtype, jnp.inexact))
    if kernel.operation.outputs == [()] and floating and not kernel.results[0].shape and seeds:
        if not any(map(jnp.iscomplexobj, [kernel.results[0], *seeds.values()])):
            return _jvp_of_scalar(kernel, inputs, seeds)
    outputs, pushed = bind(kernel, *inputs), {}
    if seeds and floating:
        # The user's function's values are the last inputs of a derivative, or else the first outputs.
        values = inputs[arity:] or outputs[: len(kernel.operation.values or outputs)]
        linear = Linear(kernel, tuple(seeds), floating, is_reverse=False)
        pushed = dict(zip(floating, _bind_linear(linear, kernel.batch, inputs[:arity], list(seeds.values()), values)))
    return outputs, [pushed.get(k, ad.Zero(jax.typeof(y).to_tangent_aval())) for k, y in enumerate(outputs)]


def _jvp_of_scalar(kernel: Kernel, inputs: Arrays, seeds: dict[int, jax.Array]) -> tuple[Arrays, list[Derivative]]:
    """A loss or a log density gets its value and gradient from one run. JAX transposes the dot product itself."""
    chosen, depth = tuple(seeds), len(kernel.batch)
    results = [*kernel.results, *_element_types(inputs, chosen, depth)]
    both = Kernel(kernel.operation.with_gradient(chosen), kernel.dtypes, results, batch=kernel.batch)
    value, *gradients = bind(both, *inputs)
    first, *others = [jnp.sum(g * d, tuple(range(depth, g.ndim))) for g, d in zip(gradients, seeds.values())]
    return [value], [sum(others, first).astype(value.dtype)]


def _transpose(cotangents: Sequence[Derivative], *inputs: jax.Array, kernel: Kernel) -> list[jax.Array | None]:
    linear = kernel.linear
    own = slice(linear.kernel.operation.arity if linear else len(inputs), kernel.operation.arity)
    if linear is None or any(map(ad.is_undefined_primal, inputs[: own.start])):
        raise Ast2GradError("JAX cannot transpose a NumPy function, even a linear one", remedy="Use jax.vjp.")
    taken, given = (linear.outputs, linear.inputs) if linear.is_reverse else (linear.inputs, linear.outputs)
    transposed: list[jax.Array | None] = [None] * len(inputs)
    if not (seeds := _nonzero(given, cotangents)):
        return transposed
    if linear.is_reverse:
        flipped = Linear(linear.kernel, tuple(seeds), taken, is_reverse=False)
    else:
        flipped = Linear(linear.kernel, taken, tuple(seeds), is_reverse=True)
    # JAX's complex cotangents are the conjugates of this library's.
    conjugates = [jnp.conj(seed) for seed in seeds.values()]
    found = _bind_linear(flipped, kernel.batch, inputs[: own.start], conjugates, inputs[own.stop :])
    for k, d in enumerate(found, own.start):
        if ad.is_undefined_primal(inputs[k]):
            shared = tuple(axis for axis, size in enumerate(kernel.batch) if inputs[k].aval.shape[axis] != size)
            transposed[k] = jnp.sum(jnp.conj(d), shared, keepdims=True)
    return transposed


def _bind_linear(linear: Linear, batch: tuple[int, ...], inputs: Arrays, seeds: Arrays, values: Arrays) -> Arrays:
    kernel = linear.kernel
    if linear.is_reverse:
        operation = kernel.operation.reverse(linear.inputs, linear.outputs)
        results = _element_types(inputs, linear.inputs, len(batch))
    else:
        operation = kernel.operation.forward(linear.inputs, linear.outputs)
        results = [kernel.results[k] for k in linear.outputs]
    return bind(Kernel(operation, kernel.dtypes, results, linear=linear, batch=batch), *inputs, *seeds, *values)


def _nonzero(places: Sequence[int], derivatives: Sequence[Derivative]) -> dict[int, jax.Array]:
    return {k: d for k, d in zip(places, derivatives) if not isinstance(d, ad.Zero) and d.dtype != jax.dtypes.float0}


def _element_types(inputs: Arrays, chosen: Places, depth: int) -> list[jax.ShapeDtypeStruct]:
    return [jax.ShapeDtypeStruct(inputs[k].shape[depth:], inputs[k].dtype) for k in chosen]


_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(_abstract_evaluate)
mlir.register_lowering(_primitive, mlir.lower_fun(_call_on_buffers, multiple_results=True), platform="cpu")
mlir.register_lowering(_primitive, mlir.lower_fun(_call_on_host, multiple_results=True))
batching.primitive_batchers[_primitive] = _batch
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
