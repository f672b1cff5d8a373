"""An operation as a node of PyTorch's graph. Its derivatives are such nodes too, so they nest to any order."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd.forward_ad import unpack_dual
from torch.func import debug_unwrap

from ..errors import Ast2GradError
from .operations import Operation, Outcome, Places, Pullback

Tensors = tuple[torch.Tensor, ...]
Context = Any  # PyTorch's class for it declares neither what it saves nor the attributes that a node adds.


class Step:
    """One application of an operation. It carries what is no tensor past `Function.apply`, in both directions."""

    outcome: Outcome

    def __init__(
        self, operation: Operation, chosen: Places = (), shortcut: Callable[[Tensors], Tensors] | None = None
    ) -> None:
        self.operation = operation
        self.chosen = chosen  # The inputs for which to keep a pullback.
        self.shortcut = shortcut  # For a gradient: such a pullback, which saves running the function again.

    def apply(self, *tensors: torch.Tensor) -> Tensors:
        outputs: Tensors = NumPyFunction.apply(self, *tensors)
        return outputs

    def compute(self, tensors: Tensors) -> Tensors:
        if self.shortcut:
            return self.shortcut(tensors)
        arrays = [tensor.numpy(force=True) for tensor in tensors]
        # With gradients on, PyTorch refuses to give NumPy a parameter that the function reaches some other way.
        with torch.set_grad_enabled(True):
            self.outcome = self.operation.run(arrays, self.chosen)
        # A result may be a view of an argument, or a buffer that the next call fills again.
        return tuple([torch.from_numpy(np.array(output)) for output in self.outcome.outputs])


class NumPyFunction(torch.autograd.Function):
    @staticmethod
    def forward(*inputs: Any) -> Tensors:
        step: Step = inputs[0]
        return step.compute(inputs[1:])

    @staticmethod
    def setup_context(ctx: Context, inputs: tuple[Any, ...], output: Tensors) -> None:
        step, tensors = inputs[0], inputs[1:]
        ctx.operation, ctx.chosen, ctx.dtypes = step.operation, step.chosen, [y.dtype for y in output]
        ctx.set_materialize_grads(False)
        values = output if step.operation.values is None else ()  # A derivative has them among its inputs.
        ctx.save_for_forward(*tensors, *values)
        if any(ctx.needs_input_grad):
            copies = [value.clone() for value in values]  # The caller may write to the outputs.
            if copies:  # Held by a saved tensor, the tape is freed after `backward` unless the graph is retained.
                copies[-1].pullback = step.outcome.pullback
            ctx.save_for_backward(*tensors, *copies)

    @staticmethod
    def backward(ctx: Context, *cotangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        operation, saved, needs = ctx.operation, ctx.saved_tensors, ctx.needs_input_grad
        arity, seeds = operation.arity, _present(cotangents)
        chosen, seeded = tuple([k for k in range(arity) if needs[k + 1]]), tuple(seeds)
        pullback = getattr(saved[-1], "pullback", None) if chosen == ctx.chosen else None
        if not seeds or not chosen:
            found: Tensors = ()
        elif pullback and _is_final((*saved, *seeds.values())):
            found = _pull(pullback, seeded, seeds.values())
        else:
            step = Step(operation.reverse(chosen, seeded))
            if pullback:
                step.shortcut = lambda tensors: _pull(pullback, seeded, tensors[arity : step.operation.arity])
            found = step.apply(*saved[:arity], *seeds.values(), *[value.detach() for value in saved[arity:]])
        gradients = dict(zip(chosen, found))
        return None, *map(gradients.get, range(len(needs) - 1))

    @staticmethod
    def jvp(ctx: Context, _: None, *tangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        operation, saved = ctx.operation, ctx.saved_tensors
        arity, seeds = operation.arity, _present(tangents[: operation.arity])
        wanted = tuple([k for k, dtype in enumerate(ctx.dtypes) if dtype.is_floating_point or dtype.is_complex])
        step = Step(operation.forward(tuple(seeds), wanted))
        found = step.apply(*saved[:arity], *seeds.values(), *[value.detach() for value in saved[arity:]])
        return tuple(map(dict(zip(wanted, found)).get, range(len(ctx.dtypes))))

    @staticmethod
    def vmap(info: Any, in_dims: Sequence[int | None], step: Step, *tensors: torch.Tensor) -> tuple[Tensors, int]:
        if not info.batch_size:
            raise Ast2GradError("vmap over an empty batch never calls the function, so its shapes are unknown")
        rows = []
        for i in range(info.batch_size):
            own = Step(step.operation, shortcut=step.shortcut)
            rows.append(own.apply(*[x if axis is None else x.select(axis, i) for x, axis in zip(tensors, in_dims[1:])]))
        if not step.shortcut:
            step.outcome = own.outcome
        return tuple([torch.stack(column) for column in zip(*rows)]), 0


# `apply` asks for this at each call, and working it out takes longer than the rest of `apply`.
vars(NumPyFunction.forward)["__signature__"] = inspect.signature(NumPyFunction.forward)


def _present(derivatives: Sequence[torch.Tensor | None]) -> dict[int, torch.Tensor]:
    return {k: d for k, d in enumerate(derivatives) if d is not None}


def _pull(pullback: Pullback, seeded: Places, cotangents: Iterable[torch.Tensor]) -> Tensors:
    gradients = pullback(seeded, [d.numpy(force=True) for d in cotangents])
    return tuple([torch.from_numpy(np.asarray(gradient)) for gradient in gradients])  # They are new, so need no copy.


def _is_final(tensors: Tensors) -> bool:
    """Whether what is computed from `tensors` is neither differentiated, in either mode, nor mapped."""
    if torch.is_grad_enabled():
        return False
    return all([debug_unwrap(x) is x and unpack_dual(x).tangent is None for x in tensors])
