"""Neural network layers in plain NumPy, with PyTorch's layouts, parameter names and defaults."""

from . import functional
from .errors import SettingError, ShapeError, StateError
from .layers import (
    BatchNorm1d,
    BatchNorm2d,
    Conv2d,
    Dropout,
    Embedding,
    Flatten,
    LayerNorm,
    Linear,
    MaxPool2d,
    ReLU,
    Sequential,
    Tanh,
)
from .module import Buffer, Module, Parameter
from .recurrent import GRU, LSTM

__all__ = [
    "GRU",
    "LSTM",
    "BatchNorm1d",
    "BatchNorm2d",
    "Buffer",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "LayerNorm",
    "Linear",
    "MaxPool2d",
    "Module",
    "Parameter",
    "ReLU",
    "Sequential",
    "SettingError",
    "ShapeError",
    "StateError",
    "Tanh",
    "functional",
]
