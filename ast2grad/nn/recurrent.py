"""`GRU` and `LSTM`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .functional.sequences import Cell, gru_layers, lstm_layers
from .module import Module
from .settings import Seed, count, fraction, uniform, unusual


class _Recurrent(Module):
    _gates: int

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: DTypeLike = np.float32,
        rng: Seed = None,
    ) -> None:
        self.input_size, self.hidden_size = count("input_size", input_size), count("hidden_size", hidden_size)
        self.num_layers, self.dropout = count("num_layers", num_layers), fraction("dropout", dropout)
        self.bias, self.bidirectional, self.rng = bool(bias), bool(bidirectional), np.random.default_rng(rng)
        rows, directions = self._gates * hidden_size, ("", "_reverse") if bidirectional else ("",)
        self._names: list[list[tuple[str, ...]]] = [[] for _ in range(num_layers)]  # By layer and direction.
        for layer, names in enumerate(self._names):
            width = hidden_size * len(directions) if layer else input_size
            shapes: dict[str, tuple[int, ...]] = {"weight_ih": (rows, width), "weight_hh": (rows, hidden_size)}
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)} if bias else {}
            for direction in directions:
                names.append(tuple(f"{kind}_l{layer}{direction}" for kind in shapes))
                for name, shape in zip(names[-1], shapes.values()):
                    setattr(self, name, uniform(self.rng, shape, hidden_size, dtype))

    def _cells(self) -> list[list[Cell]]:
        return [[tuple([getattr(self, name) for name in names]) for names in layer] for layer in self._names]

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}" + unusual(
            num_layers=(self.num_layers, 1),
            bias=(self.bias, True),
            dropout=(self.dropout, 0.0),
            bidirectional=(self.bidirectional, False),
        )


class GRU(_Recurrent):
    """Gated recurrent layers. `gru(x, h0=None, lengths=None)` gives `(output, h_n)`, for `x` of shape `(T, N, C)`."""

    _gates = 3

    def forward(self, x: np.ndarray, h0: np.ndarray | None = None, lengths: ArrayLike | None = None) -> tuple[Any, Any]:
        """`(output, h_n)` for time-major `x`. Past a sequence's end the output is zero and the state stands still."""
        return gru_layers(x, h0, self._cells(), lengths, self.dropout if self.training else None, self.rng)


class LSTM(_Recurrent):
    """Long short-term memory layers. They take `(h0, c0)` as their state, and give `(output, (h_n, c_n))`."""

    _gates = 4

    def forward(
        self, x: np.ndarray, hx: Sequence[np.ndarray | None] | None = None, lengths: ArrayLike | None = None
    ) -> tuple[Any, tuple[Any, Any]]:
        """`(output, (h_n, c_n))` for time-major `x` and `hx = (h0, c0)`. Lengths work as they do for `GRU`."""
        return lstm_layers(x, hx, self._cells(), lengths, self.dropout if self.training else None, self.rng)
