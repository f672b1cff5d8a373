"""Every layer, in each of the settings that takes a different path. The names and arguments are PyTorch's too."""

from typing import Any, NamedTuple

import numpy as np

import ast2grad as ag
from ast2grad import nn
from ast2grad.support import trees


class Case(NamedTuple):
    name: str
    args: tuple
    shape: tuple
    options: dict[str, Any] = {}  # noqa: RUF012
    training: bool = True

    def __str__(self):
        return f"{self.name}{self.args}{self.options or ''}{self.shape}{'' if self.training else 'eval'}"

    def build(self, dtype=np.float64):
        """The layer, with no weight or statistic left at a value that could hide a mistake, and an input."""
        rng = np.random.default_rng(0)
        has_arrays = self.name not in ("MaxPool2d", "Flatten", "ReLU", "Tanh", "Dropout")
        layer = getattr(nn, self.name)(*self.args, **self.options, **({"dtype": dtype} if has_arrays else {}))
        low = {"running_var": 0.5, "num_batches_tracked": 2}
        state = {
            k: rng.uniform(low.get(k, -1), low.get(k, -1) + 2, x.shape).astype(x.dtype)
            for k, x in layer.state_dict().items()
        }
        layer.load_state_dict(state)
        x = rng.integers(0, 4, self.shape) if self.name == "Embedding" else rng.normal(size=self.shape).astype(dtype)
        return layer.train(self.training), x


CASES = [
    Case("Linear", (3, 4), (2, 3)),
    Case("Linear", (3, 4), (3,), {"bias": False}),
    Case("Linear", (3, 4), (2, 5, 3)),
    Case("Conv2d", (2, 3, 3), (2, 2, 5, 4), {"padding": "valid"}),
    Case("Conv2d", (2, 3, (2, 4)), (2, 2, 4, 5), {"padding": "same", "dilation": (3, 1), "bias": False}),
    Case("Conv2d", (4, 6, (3, 2)), (2, 4, 7, 6), {"stride": (2, 3), "padding": (1, 2), "dilation": 2, "groups": 2}),
    Case("Conv2d", (3, 3, 2), (3, 4, 4), {"groups": 3}),
    Case("MaxPool2d", (2,), (2, 3, 5, 4)),
    Case("MaxPool2d", ((3, 2),), (2, 6, 5), {"stride": (2, 1), "padding": 1, "dilation": (1, 2)}),
    Case("BatchNorm1d", (3,), (5, 3)),
    Case("BatchNorm1d", (3,), (2, 3, 4), {"momentum": None, "affine": False}),
    Case("BatchNorm1d", (3,), (5, 3), {"track_running_stats": False}, training=False),
    Case("BatchNorm2d", (2,), (3, 2, 2, 3), {"eps": 0.1, "momentum": 0.3}),
    Case("BatchNorm2d", (2,), (3, 2, 2, 3), training=False),
    Case("LayerNorm", (4,), (3, 4)),
    Case("LayerNorm", ((2, 3),), (2, 2, 3), {"bias": False}),
    Case("Embedding", (5, 3), (2, 4)),
    Case("Embedding", (4, 2), (9,), {"padding_idx": -1}),
    Case("Flatten", (), (2, 3, 2)),
    Case("Flatten", (0, -2), (2, 3, 2)),
    Case("ReLU", (), (2, 3)),
    Case("Tanh", (), (2, 3)),
    Case("Dropout", (), (2, 3), training=False),
    Case("GRU", (3, 2), (4, 2, 3)),
    Case("LSTM", (3, 2), (4, 2, 3), {"bias": False}),
]


def loss(layer, *inputs):
    """Not linear, and different for each element, so that no mistake can cancel."""
    total = 0.0
    for output in outputs(layer(*inputs)):
        total = total + np.sum(np.sin(output + np.arange(output.size, dtype=output.dtype).reshape(output.shape)))
    return total


def outputs(result):
    if not isinstance(result, tuple):
        return (result,)
    return (result[0], *result[1]) if isinstance(result[1], tuple) else result


def assert_same(got, want, tolerance=1e-10):
    """Equal nests of arrays, key for key."""
    assert trees.map_leaves(np.shape, got) == trees.map_leaves(np.shape, want)
    for a, b in zip(trees.leaves(got), trees.leaves(want)):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=False)


def is_compiled(df, *args):
    return "_backward(saved" in ag.source(df, *args)
