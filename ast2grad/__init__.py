"""Gradients of unchanged NumPy code, as readable generated Python."""

import importlib as _importlib
import typing as _typing

from . import rules as _rules  # noqa: F401
from . import solvers as _solvers  # noqa: F401
from .codegen import attribution as _attribution
from .compiler.cache import cache_info, clear_cache
from .dynamic.nonfinite import detect_nan
from .errors import (
    Ast2GradError,
    GradientMismatch,
    KinkWarning,
    NonFiniteGradient,
    NoRuleError,
    PerformanceWarning,
    RuleError,
    SourceError,
    UnsupportedError,
)
from .flattening import flatten
from .marks import gradients, on_grad, stop_gradient
from .transforms.custom import primitive, rule
from .transforms.differentiable import differentiable
from .transforms.forward import jvp
from .transforms.mapping import vmap
from .transforms.matrices import hessian, jacobian
from .transforms.products import hvp
from .transforms.reverse import grad, value_and_grad, vjp

__version__ = "0.2.0"

__all__ = [
    "Ast2GradError",
    "GradientMismatch",
    "KinkWarning",
    "NoRuleError",
    "NonFiniteGradient",
    "PerformanceWarning",
    "RuleError",
    "SourceError",
    "UnsupportedError",
    "cache_info",
    "check_grad",
    "clear_cache",
    "detect_nan",
    "differentiable",
    "explain",
    "export",
    "flatten",
    "grad",
    "gradients",
    "hessian",
    "hvp",
    "implicit",
    "jacobian",
    "jvp",
    "linearize",
    "on_grad",
    "primitive",
    "rule",
    "source",
    "sparsity",
    "ssa",
    "stop_gradient",
    "to_jax",
    "to_torch",
    "value_and_grad",
    "vjp",
    "vmap",
]

_attribution.install()

# What most programs do without is imported on first use.
_LATER = {
    "check_grad": "transforms.checking",
    "explain": "transforms.inspection",
    "export": "exporting.module",
    "implicit": "solvers.implicit",
    "linearize": "transforms.operators",
    "source": "transforms.inspection",
    "sparsity": "transforms.patterns",
    "ssa": "transforms.inspection",
    "to_jax": "interop.conversions",
    "to_torch": "interop.conversions",
}
_SUBPACKAGES = ("nn", "optim", "parallel")

if _typing.TYPE_CHECKING:
    from . import nn as nn
    from . import optim as optim
    from . import parallel as parallel
    from .exporting.module import export
    from .interop.conversions import to_jax, to_torch
    from .solvers.implicit import implicit
    from .transforms.checking import check_grad
    from .transforms.inspection import explain, source, ssa
    from .transforms.operators import linearize
    from .transforms.patterns import sparsity
else:

    def __getattr__(name: str) -> object:
        if name in _SUBPACKAGES:
            return _importlib.import_module(f"{__name__}.{name}")
        if name not in _LATER:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(_importlib.import_module(f"{__name__}.{_LATER[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LATER, *_SUBPACKAGES})
