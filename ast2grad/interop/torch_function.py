"""The function that `to_torch` returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeGuard

import torch

from ..errors import Ast2GradError
from ..support import trees
from ..support.trees import Path
from ..transforms.base import Transformed
from ..transforms.differentiable import Differentiable
from ..transforms.options import Options
from . import calls, nests
from .lending import Lender
from .torch_node import Step

_DTYPES = {
    *(torch.float16, torch.float32, torch.float64, torch.complex64, torch.complex128, torch.bool),
    *(torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8, torch.uint16, torch.uint32, torch.uint64),
}


class TorchFunction(Transformed):
    def __init__(self, function: Callable[..., object], options: Options) -> None:
        super().__init__(Differentiable(function, 0, options), options, "to_torch")
        self.lender = Lender(function)

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        if torch.compiler.is_compiling():  # It would translate the NumPy code, and this library with it.
            return torch.compiler.disable(self._call)(args, kwargs)
        return self._call(args, kwargs)

    def _call(self, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        operation, tensors = calls.split(self.function, args, kwargs, _is_tensor, self.options, self.lender)
        for path, tensor in zip(operation.inputs, tensors):
            _require_numpy_can_read(path, tensor)
        chosen = [k for k, tensor in enumerate(tensors) if tensor.requires_grad] if torch.is_grad_enabled() else []
        step = Step(operation, tuple(chosen))
        outputs = step.apply(*tensors)
        return nests.replaced(step.outcome.result, operation.outputs or (), outputs)


def _is_tensor(leaf: object) -> TypeGuard[torch.Tensor]:
    return isinstance(leaf, torch.Tensor)


def _require_numpy_can_read(path: Path, tensor: torch.Tensor) -> None:
    if not tensor.is_cpu:
        problem, method = f"is on the device {tensor.device}, but NumPy runs on the CPU", "cpu"
    elif tensor.layout is not torch.strided:
        problem, method = f"has the layout {tensor.layout}, but NumPy's arrays are dense", "to_dense"
    elif tensor.dtype not in _DTYPES:
        problem, method = f"has the dtype {tensor.dtype}, which NumPy lacks", "float"
    else:
        return
    raise Ast2GradError(
        f"the tensor args{trees.subscripts(path)} {problem}",
        remedy=f"Pass tensor.{method}(), which PyTorch differentiates too.",
    )
