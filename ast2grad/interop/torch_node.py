"""An operation as a node of PyTorch's graph. Its derivatives are such nodes too, so they nest to any order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ..errors import Ast2GradError
from .operations import Operation, Outcome, Places

Tensors = tuple[torch.Tensor, ...]
Context = Any  # PyTorch's class for it declares neither what it saves nor the attributes that a node adds.


class Step:
    """One application of an operation. It carries what is no tensor past `Function.apply`, in both directions."""

    outcome: Outcome

    def __init__(
        self, operation: Operation, chosen: Places = (), shortcut: Callable[[Tensors], list[object]] | None = None
    ) -> None:
        self.operation = operation
        self.chosen = chosen  # The inputs for which to keep a pullback.
        self.shortcut = shortcut  # Gives a gradient from such a pullback, without running the function again.

    def apply(self, *tensors: torch.Tensor) -> Tensors:
        outputs: Tensors = NumPyFunction.apply(self, *tensors)
        return outputs

    def compute(self, tensors: Tensors) -> Tensors:
        if self.shortcut:  # Gradient arrays are new, so PyTorch can have them.
            return tuple([torch.from_numpy(np.asarray(gradient)) for gradient in self.shortcut(tensors)])
        arrays = [tensor.numpy(force=True) for tensor in tensors]
        # With gradients on, PyTorch refuses to give NumPy a parameter that the function reaches some other way.
        with torch.set_grad_enabled(True):
            self.outcome = self.operation.run(arrays, self.chosen)
        # A result may be a view of an argument, or a buffer that the next call fills again.
        return tuple([torch.from_numpy(np.array(output)) for output in self.outcome.outputs])


class NumPyFunction(torch.autograd.Function):
    @staticmethod
    def forward(*inputs: Any) -> Tensors:
        step: Step = inputs[0]  # PyTorch binds this signature at each call, and one parameter is quickest.
        return step.compute(inputs[1:])

    @staticmethod
    def setup_context(ctx: Context, inputs: tuple[Any, ...], output: Tensors) -> None:
        step, *tensors = inputs
        ctx.operation, ctx.chosen = step.operation, step.chosen
        ctx.floating = tuple([k for k, y in enumerate(output) if y.is_floating_point() or y.is_complex()])
        ctx.count = len(output)
        ctx.set_materialize_grads(False)
        values = output if step.operation.values is None else ()  # A derivative has the function's among its inputs.
        ctx.save_for_forward(*tensors, *values)
        if any(ctx.needs_input_grad):
            copies = [value.detach().clone() for value in values]  # The caller may write to the outputs.
            if copies:  # Held by a saved tensor, the tape is freed after `backward` unless the graph is retained.
                copies[-1].pullback = step.outcome.pullback
            ctx.save_for_backward(*tensors, *copies)

    @staticmethod
    def backward(ctx: Context, *cotangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        operation, saved, needs = ctx.operation, ctx.saved_tensors, ctx.needs_input_grad
        inputs, values = saved[: operation.arity], saved[operation.arity :]
        chosen = tuple([k for k in range(operation.arity) if needs[k + 1]])
        seeds = {k: d for k in ctx.floating if (d := cotangents[k]) is not None}
        if not seeds or not chosen:
            return (None,) * len(needs)
        step = Step(operation.reverse(chosen, tuple(seeds)))
        pullback = getattr(values[-1], "pullback", None)
        if pullback and chosen == ctx.chosen:
            own = slice(len(inputs), step.operation.arity)
            step.shortcut = lambda tensors: pullback(tuple(seeds), [d.numpy(force=True) for d in tensors[own]])
        gradients = dict(zip(chosen, step.apply(*inputs, *seeds.values(), *values)))
        return None, *[gradients.get(k) for k in range(len(needs) - 1)]

    @staticmethod
    def jvp(ctx: Context, _: None, *tangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        operation, saved = ctx.operation, ctx.saved_tensors
        inputs, values = saved[: operation.arity], [value.detach() for value in saved[operation.arity :]]
        seeds = {k: d for k, d in enumerate(tangents[: operation.arity]) if d is not None}
        step = Step(operation.forward(tuple(seeds), ctx.floating))
        pushed = dict(zip(ctx.floating, step.apply(*inputs, *seeds.values(), *values)))
        return tuple([pushed.get(k) for k in range(ctx.count)])

    @staticmethod
    def vmap(info: Any, in_dims: Sequence[int | None], step: Step, *tensors: torch.Tensor) -> tuple[Tensors, int]:
        if not info.batch_size:
            raise Ast2GradError("vmap over an empty batch never calls the function, so its shapes are unknown")
        rows = []
        for i in range(info.batch_size):
            row = [x if axis is None else x.select(axis, i) for x, axis in zip(tensors, in_dims[1:])]
            own = Step(step.operation, shortcut=step.shortcut)
            rows.append(own.apply(*row))
        if not step.shortcut:
            step.outcome = own.outcome
        return tuple([torch.stack(column) for column in zip(*rows, strict=True)]), 0
