"""What layers and optimisers raise for bad input."""

from ..errors import Ast2GradError


class ShapeError(Ast2GradError, ValueError):
    """An input does not fit a layer: its shape is wrong, or an index or length in it is out of range."""


class SettingError(Ast2GradError, ValueError):
    """A layer or optimiser is given a setting that it cannot have."""


class StateError(Ast2GradError, ValueError):
    """A state dict, a gradient dict or a file does not fit. Nothing has been changed."""
