"""Gradients of unchanged NumPy code, as readable generated Python."""

from . import rules as _rules  # noqa: F401
from .errors import Ast2GradError, GradientMismatch, NoRuleError, RuleError, SourceError, UnsupportedError
from .marks import gradients, on_grad, stop_gradient
from .transforms.checking import check_grad
from .transforms.custom import primitive, rule
from .transforms.forward import jvp
from .transforms.matrices import hessian, hvp, jacobian
from .transforms.reverse import grad, value_and_grad, vjp

__version__ = "0.1.0"

__all__ = [
    "Ast2GradError",
    "GradientMismatch",
    "NoRuleError",
    "RuleError",
    "SourceError",
    "UnsupportedError",
    "check_grad",
    "grad",
    "gradients",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "on_grad",
    "primitive",
    "rule",
    "stop_gradient",
    "value_and_grad",
    "vjp",
]
