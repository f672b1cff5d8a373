"""The layers as functions of their inputs and weights."""

from .activations import dropout, log_softmax, sigmoid, softmax, tanh
from .dense import embedding, flatten, linear
from .images import conv2d, max_pool2d
from .kernels import relu
from .losses import cross_entropy, mse_loss
from .norms import batch_norm, layer_norm
from .sequences import gru, lstm

__all__ = [
    "batch_norm",
    "conv2d",
    "cross_entropy",
    "dropout",
    "embedding",
    "flatten",
    "gru",
    "layer_norm",
    "linear",
    "log_softmax",
    "lstm",
    "max_pool2d",
    "mse_loss",
    "relu",
    "sigmoid",
    "softmax",
    "tanh",
]
