"""Recurrent layers, on time-major sequences of shape (T, N, features)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import SettingError, ShapeError
from .activations import dropout
from .dense import from_sequence, is_integral, linear, require_shape

Cell = tuple[Any, ...]  # `weight_ih` and `weight_hh`, then `bias_ih` and `bias_hh` if there are any.
Cells = list[list[Cell]]  # By layer and direction.


def _gate(x: np.ndarray) -> np.ndarray:
    """The sigmoid, by a formula that is quick and cannot overflow."""
    return 0.5 * np.tanh(0.5 * x) + 0.5


def _gru_steps(x: np.ndarray, h: np.ndarray, cell: Cell, is_alive: np.ndarray | None) -> tuple[Any, Any]:
    hidden = h.shape[1]
    from_inputs = linear(x, cell[0], cell[2] if len(cell) > 2 else None)
    outputs = []
    for t in range(len(x)):
        from_input, from_state = from_inputs[t], h @ cell[1].T
        if len(cell) > 2:
            from_state = from_state + cell[3]
        gates = _gate(from_input[:, : 2 * hidden] + from_state[:, : 2 * hidden])
        candidate = np.tanh(from_input[:, 2 * hidden :] + gates[:, :hidden] * from_state[:, 2 * hidden :])
        new = candidate + gates[:, hidden:] * (h - candidate)
        h = new if is_alive is None else np.where(is_alive[t], new, h)
        outputs.append(h)
    return np.stack(outputs), h


def _lstm_steps(x: np.ndarray, state: np.ndarray, cell: Cell, is_alive: np.ndarray | None) -> tuple[Any, Any]:
    """The state is `h` and `c` side by side."""
    hidden = state.shape[1] // 2
    h, c = state[:, :hidden], state[:, hidden:]
    from_inputs = linear(x, cell[0], cell[2] + cell[3] if len(cell) > 2 else None)
    outputs = []
    for t in range(len(x)):
        total = from_inputs[t] + h @ cell[1].T
        gates = _gate(total)
        new_c = gates[:, hidden : 2 * hidden] * c + gates[:, :hidden] * np.tanh(total[:, 2 * hidden : 3 * hidden])
        new_h = gates[:, 3 * hidden :] * np.tanh(new_c)
        h = new_h if is_alive is None else np.where(is_alive[t], new_h, h)
        c = new_c if is_alive is None else np.where(is_alive[t], new_c, c)
        outputs.append(h)
    return np.stack(outputs), np.concatenate((h, c), 1)


def _stacked(
    steps: Callable[..., tuple[Any, Any]],
    x: np.ndarray,
    states: np.ndarray,
    cells: Cells,
    is_alive: np.ndarray | None,
    p: float | None,
    rng: np.random.Generator | None,
) -> tuple[Any, Any]:
    """Run every layer in every direction. `p` is the probability of dropout between layers, or None for none."""
    x = _masked(x, is_alive)  # The padding may hold anything, even NaN.
    finals = []
    for layer, directions in enumerate(cells):
        if layer and p is not None:
            x = dropout(x, p, rng=rng)
        first = layer * len(directions)
        output, final = steps(x, states[first], directions[0], is_alive)
        finals.append(final)
        if len(directions) == 2:
            backwards, final = steps(
                x[::-1], states[first + 1], directions[1], None if is_alive is None else is_alive[::-1]
            )
            finals.append(final)
            output = np.concatenate((output, backwards[::-1]), 2)
        x = _masked(output, is_alive)
    return x, np.stack(finals)


def _masked(x: np.ndarray, is_alive: np.ndarray | None) -> np.ndarray:
    return x if is_alive is None else np.where(is_alive, x, 0)


def _alive(layer: str, x: np.ndarray, lengths: ArrayLike | None) -> np.ndarray | None:
    """Which steps are within their sequence, of shape (T, N, 1). None if all are."""
    if lengths is None:
        return None
    lengths = from_sequence(lengths)
    require_shape(layer, "lengths", lengths, (x.shape[1],))
    if not is_integral(lengths) or np.any((lengths < 0) | (lengths > len(x))):
        raise ShapeError(
            f"{layer} expects integer lengths from 0 to {len(x)} for input of shape {x.shape}, not {lengths}"
        )
    return np.arange(len(x))[:, None, None] < lengths[:, None]


def _first_state(layer: str, name: str, given: np.ndarray | None, x: np.ndarray, cells: Cells) -> np.ndarray:
    weight_ih, weight_hh = cells[0][0][:2]
    if x.ndim != 3 or x.shape[2] != weight_ih.shape[1] or len(x) == 0:
        raise ShapeError(f"{layer} expects input of shape (T, N, {weight_ih.shape[1]}) with T > 0, not {x.shape}")
    shape = len(cells) * len(cells[0]), x.shape[1], weight_hh.shape[1]
    require_shape(layer, name, given, shape)
    return np.zeros(shape, np.result_type(x.dtype, weight_hh.dtype)) if given is None else given


def gru_layers(
    x: np.ndarray,
    h0: np.ndarray | None,
    cells: Cells,
    lengths: ArrayLike | None,
    p: float | None,
    rng: np.random.Generator | None,
) -> tuple[Any, Any]:
    h0 = _first_state("GRU", "h0", h0, x, cells)
    return _stacked(_gru_steps, x, h0, cells, _alive("GRU", x, lengths), p, rng)


def lstm_layers(
    x: np.ndarray,
    hx: Sequence[np.ndarray | None] | None,
    cells: Cells,
    lengths: ArrayLike | None,
    p: float | None,
    rng: np.random.Generator | None,
) -> tuple[Any, tuple[Any, Any]]:
    h0, c0 = _state_pair(hx)
    h0, c0 = _first_state("LSTM", "h0", h0, x, cells), _first_state("LSTM", "c0", c0, x, cells)
    output, states = _stacked(_lstm_steps, x, np.concatenate((h0, c0), 2), cells, _alive("LSTM", x, lengths), p, rng)
    return output, (states[:, :, : h0.shape[2]], states[:, :, h0.shape[2] :])


def _state_pair(hx: Sequence[np.ndarray | None] | None) -> tuple[Any, Any]:
    if hx is None:
        return None, None
    if not isinstance(hx, (tuple, list)) or len(hx) != 2:
        raise ShapeError("LSTM expects its state as a pair (h0, c0)")
    return hx[0], hx[1]


def _unpacked(
    layer: str,
    gates: int,
    x: np.ndarray,
    h0: np.ndarray | None,
    weights: np.ndarray,
    num_layers: int,
    bias: bool,
    bidirectional: bool,
) -> Cells:
    """Views of the flat `weights`. The hidden size is that of `h0`, or else the one that their number implies."""
    if num_layers < 1:
        raise SettingError(f"num_layers must be at least 1, not {num_layers}")
    if x.ndim != 3:
        raise ShapeError(f"{layer} expects input of shape (T, N, features), not {x.shape}")
    if h0 is not None and h0.ndim != 3:
        raise ShapeError(f"{layer} expects h0 of shape (layers * directions, N, hidden), not {h0.shape}")
    directions, flat = 2 if bidirectional else 1, weights.reshape(-1)
    # There are `square * hidden**2 + line * hidden` weights.
    square = gates * directions * (num_layers + (num_layers - 1) * directions)
    line = gates * directions * (x.shape[2] + (2 * num_layers if bias else 0))
    implied = max(round(((line * line + 4 * square * len(flat)) ** 0.5 - line) / (2 * square)), 1)
    hidden = implied if h0 is None else h0.shape[2]
    if len(flat) != (square * hidden + line) * hidden:
        raise ShapeError(
            f"{layer} with input of shape {x.shape} and hidden size {hidden} expects "
            f"{(square * hidden + line) * hidden} weights, not {len(flat)} of shape {weights.shape}"
        )
    rows, start = gates * hidden, 0
    bias_start = len(flat) - 2 * rows * directions * num_layers
    cells: Cells = []
    for width in ((x.shape[2],) + (hidden * directions,) * num_layers)[:-1]:
        cells.append([])
        for _ in range(directions):
            middle, end = start + rows * width, start + rows * (width + hidden)
            matrices = flat[start:middle].reshape(rows, width), flat[middle:end].reshape(rows, hidden)
            biases = flat[bias_start : bias_start + 2 * rows]
            cells[-1].append(matrices + (biases[:rows], biases[rows:]) if bias else matrices)
            start, bias_start = end, bias_start + 2 * rows
    return cells


def gru(
    x: np.ndarray,
    h0: np.ndarray | None,
    weights: np.ndarray,
    lengths: ArrayLike | None = None,
    *,
    num_layers: int = 1,
    bias: bool = True,
    bidirectional: bool = False,
    dropout: float = 0.0,
    training: bool = True,
    rng: np.random.Generator | None = None,
) -> tuple[Any, Any]:
    """`(output, h_n)`. `weights` is one array of any shape: every matrix in PyTorch's order, then every bias."""
    cells = _unpacked("GRU", 3, x, h0, weights, num_layers, bias, bidirectional)
    return gru_layers(x, h0, cells, lengths, dropout if training else None, rng)


def lstm(
    x: np.ndarray,
    hx: Sequence[np.ndarray | None] | None,
    weights: np.ndarray,
    lengths: ArrayLike | None = None,
    *,
    num_layers: int = 1,
    bias: bool = True,
    bidirectional: bool = False,
    dropout: float = 0.0,
    training: bool = True,
    rng: np.random.Generator | None = None,
) -> tuple[Any, tuple[Any, Any]]:
    """`(output, (h_n, c_n))` for `hx = (h0, c0)`. `weights` is laid out as it is for `gru`."""
    cells = _unpacked("LSTM", 4, x, _state_pair(hx)[0], weights, num_layers, bias, bidirectional)
    return lstm_layers(x, hx, cells, lengths, dropout if training else None, rng)
