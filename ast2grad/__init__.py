"""Gradients of unchanged NumPy code, as readable generated Python."""

import importlib as _importlib
from types import ModuleType as _ModuleType

from . import rules as _rules  # noqa: F401
from .compiler.cache import cache_info, clear_cache
from .dynamic.nonfinite import detect_nan
from .errors import (
    Ast2GradError,
    GradientMismatch,
    NonFiniteGradient,
    NoRuleError,
    RuleError,
    SourceError,
    UnsupportedError,
)
from .flattening import flatten
from .marks import gradients, on_grad, stop_gradient
from .transforms.checking import check_grad
from .transforms.custom import primitive, rule
from .transforms.differentiable import differentiable
from .transforms.forward import jvp
from .transforms.inspection import explain, source, ssa
from .transforms.matrices import hessian, hvp, jacobian
from .transforms.reverse import grad, value_and_grad, vjp

__version__ = "0.1.0"

__all__ = [
    "Ast2GradError",
    "GradientMismatch",
    "NoRuleError",
    "NonFiniteGradient",
    "RuleError",
    "SourceError",
    "UnsupportedError",
    "cache_info",
    "check_grad",
    "clear_cache",
    "detect_nan",
    "differentiable",
    "explain",
    "flatten",
    "grad",
    "gradients",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "on_grad",
    "primitive",
    "rule",
    "source",
    "ssa",
    "stop_gradient",
    "value_and_grad",
    "vjp",
]


def __getattr__(name: str) -> _ModuleType:
    """Subpackages that most programs do without are imported on first use."""
    if name in ("nn", "optim", "parallel"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
