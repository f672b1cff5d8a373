"""The two ways to define a primitive."""

import functools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic, register_jitable

types: Any = numba.types
WORD, STATUS = ir.IntType(64), ir.IntType(32)
OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "no_cpython_wrapper": True}

inlined = register_jitable(forceinline=True, **OPTIONS)
called = register_jitable(**OPTIONS)


def emits(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a primitive of a function of a builder and LLVM values. `signature` may be a function of their types."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return emit(builder, *args) or context.get_dummy_value()

        @functools.wraps(emit)
        def typed(_: Any, *kinds: Any) -> Any:
            return signature(*map(types.unliteral, kinds)) if callable(signature) else signature, generate

        return intrinsic(typed)

    return define


def of_words(count: int, result: Any = types.int64) -> Any:
    return result(*[types.int64] * count)


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call a function of LLVM's, the C library's or Python's."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, kind, name), args)


def magnitude(builder: Any, x: Any) -> Any:
    return call(builder, f"llvm.fabs.{x.type.intrinsic_name}", x.type, x)
