"""The feed-forward layers. Each holds its arrays and settings, and leaves the arithmetic to `functional`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import functional
from .errors import SettingError, ShapeError
from .module import Buffer, Module, Parameter, Role
from .settings import Pair, Seed, count, counts, fraction, uniform, unusual


class Linear(Module):
    """`x @ weight.T + bias`, over the last axis of `x`."""

    weight: Any
    bias: Any

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, *, dtype: DTypeLike = np.float32, rng: Seed = None
    ) -> None:
        self.in_features, self.out_features = count("in_features", in_features), count("out_features", out_features)
        rng = np.random.default_rng(rng)
        self.weight = uniform(rng, (out_features, in_features), in_features, dtype)
        self.bias = uniform(rng, (out_features,), in_features, dtype) if bias else None

    def forward(self, x: np.ndarray) -> np.ndarray:
        return functional.linear(x, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}" + unusual(bias=(self.bias is not None, True))


class Conv2d(Module):
    """Cross-correlates images of shape `(N, C, H, W)` or `(C, H, W)` with learnt kernels."""

    weight: Any
    bias: Any

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        dtype: DTypeLike = np.float32,
        rng: Seed = None,
    ) -> None:
        self.in_channels, self.out_channels = count("in_channels", in_channels), count("out_channels", out_channels)
        self.kernel_size, self.stride = counts("kernel_size", kernel_size), counts("stride", stride)
        self.padding = padding if isinstance(padding, str) else counts("padding", padding, 0)
        self.dilation, self.groups = counts("dilation", dilation), count("groups", groups)
        if in_channels % groups or out_channels % groups:
            raise SettingError(f"groups={groups} must divide {in_channels} input and {out_channels} output channels")
        functional.images.margins(self.padding, self.kernel_size, self.stride, self.dilation)
        rng, shape = np.random.default_rng(rng), (in_channels // groups, *self.kernel_size)
        self.weight = uniform(rng, (out_channels, *shape), int(np.prod(shape)), dtype)
        self.bias = uniform(rng, (out_channels,), int(np.prod(shape)), dtype) if bias else None

    def forward(self, x: np.ndarray) -> np.ndarray:
        return functional.conv2d(x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}" + unusual(
            stride=(self.stride, (1, 1)),
            padding=(self.padding, (0, 0)),
            dilation=(self.dilation, (1, 1)),
            groups=(self.groups, 1),
            bias=(self.bias is not None, True),
        )


class MaxPool2d(Module):
    """The largest value in each window of an image. A tie goes to the first."""

    def __init__(self, kernel_size: Pair, stride: Pair | None = None, padding: Pair = 0, dilation: Pair = 1) -> None:
        self.kernel_size = counts("kernel_size", kernel_size)
        self.stride = self.kernel_size if stride is None else counts("stride", stride)
        self.padding, self.dilation = counts("padding", padding, 0), counts("dilation", dilation)

    def forward(self, x: np.ndarray) -> np.ndarray:
        return functional.max_pool2d(x, self.kernel_size, self.stride, self.padding, self.dilation)

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}" + unusual(
            stride=(self.stride, self.kernel_size), padding=(self.padding, (0, 0)), dilation=(self.dilation, (1, 1))
        )


class _BatchNorm(Module):
    _ranks: tuple[int, ...]
    _axes: str  # What follows the channels, for messages.
    weight: Any
    bias: Any
    running_mean: Any
    running_var: Any

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        dtype: DTypeLike = np.float32,
        rng: Seed = None,
    ) -> None:
        self._name = type(self).__name__
        self.num_features, self.eps = count("num_features", num_features), float(eps)
        self.momentum = None if momentum is None else fraction("momentum", momentum)
        self.weight = Parameter(np.ones(num_features, dtype)) if affine else None
        self.bias = Parameter(np.zeros(num_features, dtype)) if affine else None
        self.running_mean = Buffer(np.zeros(num_features, dtype)) if track_running_stats else None
        self.running_var = Buffer(np.ones(num_features, dtype)) if track_running_stats else None
        self._batches = np.zeros(1, np.int64)  # Compiled code writes only to arrays that have an axis.
        self._roles = {**self._roles, "num_batches_tracked": Role.BUFFER}

    @property
    def num_batches_tracked(self) -> np.ndarray | None:
        return None if self.running_mean is None else self._batches.reshape(())

    def _members(self) -> Iterable[tuple[Any, Any]]:
        return [*super()._members(), ("num_batches_tracked", self.num_batches_tracked)]

    def forward(self, x: np.ndarray) -> np.ndarray:
        if x.ndim not in self._ranks or x.shape[1] != self.num_features:
            raise ShapeError(f"{self._name} expects input of shape (N, {self.num_features}{self._axes}), not {x.shape}")
        if self.running_mean is None or not self.training:
            uses_batch = self.running_mean is None
            return functional.batch_norm(
                x, self.running_mean, self.running_var, self.weight, self.bias, uses_batch, eps=self.eps
            )
        momentum = 1 / (int(self._batches[0]) + 1) if self.momentum is None else self.momentum
        y = functional.batch_norm(
            x, self.running_mean, self.running_var, self.weight, self.bias, True, momentum, self.eps
        )
        self._batches[0] += 1
        return y

    def extra_repr(self) -> str:
        return f"{self.num_features}" + unusual(
            eps=(self.eps, 1e-5),
            momentum=(self.momentum, 0.1),
            affine=(self.weight is not None, True),
            track_running_stats=(self.running_mean is not None, True),
        )


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of `(N, C)` or `(N, C, L)`: over the batch in training, and else by running averages."""

    _ranks, _axes = (2, 3), "[, L]"


class BatchNorm2d(_BatchNorm):
    """Normalises each channel of `(N, C, H, W)`: over the batch in training, and else by running averages."""

    _ranks, _axes = (4,), ", H, W"


class LayerNorm(Module):
    """Normalises each item over its last axes, which have `normalized_shape`."""

    weight: Any
    bias: Any

    def __init__(
        self,
        normalized_shape: int | tuple[int, ...],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: DTypeLike = np.float32,
        rng: Seed = None,
    ) -> None:
        sides = normalized_shape if isinstance(normalized_shape, (tuple, list)) else (normalized_shape,)
        self.normalized_shape, self.eps = tuple(count("normalized_shape", side) for side in sides), float(eps)
        self.weight = Parameter(np.ones(sides, dtype)) if elementwise_affine else None
        self.bias = Parameter(np.zeros(sides, dtype)) if elementwise_affine and bias else None

    def forward(self, x: np.ndarray) -> np.ndarray:
        return functional.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        is_affine = self.weight is not None
        return f"{self.normalized_shape}" + unusual(
            eps=(self.eps, 1e-5), elementwise_affine=(is_affine, True), bias=(self.bias is not None, is_affine)
        )


class Embedding(Module):
    """Looks up a learnt vector for each integer. That at `padding_idx` is not trained."""

    weight: Any

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        dtype: DTypeLike = np.float32,
        rng: Seed = None,
    ) -> None:
        self.num_embeddings = count("num_embeddings", num_embeddings)
        self.embedding_dim = count("embedding_dim", embedding_dim)
        self.weight = Parameter(np.random.default_rng(rng).normal(size=(num_embeddings, embedding_dim)).astype(dtype))
        self.padding_idx = padding_idx
        if padding_idx is not None:
            if count("padding_idx", padding_idx, -num_embeddings) >= num_embeddings:
                raise SettingError(f"padding_idx must be less than {num_embeddings}, not {padding_idx}")
            self.weight[padding_idx] = 0

    def forward(self, indices: ArrayLike) -> np.ndarray:
        return functional.embedding(indices, self.weight, self.padding_idx)

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}" + unusual(padding_idx=(self.padding_idx, None))


class Dropout(Module):
    """In training, zeroes each element with probability `p` and scales the others by `1 / (1 - p)`."""

    def __init__(self, p: float = 0.5, *, rng: Seed = None) -> None:
        self.p, self.rng = fraction("p", p), np.random.default_rng(rng)

    def forward(self, x: np.ndarray) -> np.ndarray:
        return functional.dropout(x, self.p, self.training, rng=self.rng)

    def extra_repr(self) -> str:
        return f"p={self.p}"


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: np.ndarray) -> np.ndarray:
        return functional.flatten(x, self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        return unusual(start_dim=(self.start_dim, 1), end_dim=(self.end_dim, -1)).removeprefix(", ")


class ReLU(Module):
    """`max(x, 0)`, with slope 0 at 0."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return functional.relu(x)


class Tanh(Module):
    """The hyperbolic tangent of each element."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return np.tanh(x)


class Sequential(Module):
    """Calls each of `layers`, which may be any callables, on the result of the one before."""

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        if odd := [layer for layer in layers if not callable(layer)]:
            raise SettingError(f"Sequential takes each layer as an argument, not a {type(odd[0]).__name__}")
        self.layers = list(layers)

    def forward(self, x: np.ndarray) -> np.ndarray:
        for layer in self.layers:
            x = layer(x)
        return x

    def __getitem__(self, index: int | slice) -> Any:
        return Sequential(*self.layers[index]) if isinstance(index, slice) else self.layers[index]

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def _members(self) -> Iterable[tuple[Any, Any]]:
        return [*enumerate(self.layers), *[item for item in vars(self).items() if item[0] != "layers"]]
