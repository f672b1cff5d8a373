"""`to_torch` and `to_jax`. Each imports its framework when it is called."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from typing import Any

from ..errors import Ast2GradError
from ..transforms.options import Options


def to_torch(f: Callable[..., object] | None = None, **options: object) -> Callable[..., Any]:
    """`f` as a function of CPU tensors that PyTorch differentiates, to any order."""
    if f is None:
        return lambda function: to_torch(function, **options)
    _require("torch")
    from .torch_function import TorchFunction

    return TorchFunction(f, _options(f, options))


def to_jax(f: Callable[..., object], *example_args: object, **options: object) -> Callable[..., Any]:
    """`f` as a function of JAX arrays that works under `grad`, `jit` and `vmap`.

    `f` is called once on the examples, which fix the shapes and dtypes of its arguments and results.
    """
    _require("jax")
    from .jax_function import jax_function

    return jax_function(f, example_args, _options(f, options))


def _options(f: Callable[..., object], given: dict[str, object]) -> Options:
    options = Options.of(f, given)
    if options.mesh is not None:
        raise Ast2GradError(
            "a converted function takes no mesh, since the framework need not order its calls alike on every rank",
            remedy="Pass mesh=None, and distribute the work with the framework.",
        )
    return options


def _require(package: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise Ast2GradError(
            f"to_{package} needs {package}, which is not installed", remedy=f"Install it with: pip install {package}"
        )
