"""From a kernel's Python function to machine code."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
from numba.core.compiler_lock import global_compiler_lock

from ..store import ObjectCode
from .emitting import OPTIONS


class Compiled(NamedTuple):
    address: int
    code: ObjectCode
    dispatcher: Any


def numba_kernel(signature: str) -> Callable[[Any], Compiled]:
    def compile_now(function: Any) -> Compiled:
        config: Any = numba.config
        if config.DISABLE_JIT:
            raise RuntimeError("Numba is switched off")
        with global_compiler_lock:
            # LLVM unrolls a short loop before it could vectorise it, so it must then pack the statements instead.
            was_packing, config.SLP_VECTORIZE = config.SLP_VECTORIZE, 1
            try:
                dispatcher = numba.njit(signature, **OPTIONS)(function)
            finally:
                config.SLP_VECTORIZE = was_packing
            (result,) = dispatcher.overloads.values()
            library, symbol = result.library, result.fndesc.llvm_func_name
            module, (machine_code, _) = library.get_function(symbol).module, library.serialize_using_object_code()[2]
            needs = [each.name for each in (*module.functions, *module.global_variables) if each.is_declaration]
            code = ObjectCode(symbol, [name for name in needs if not name.startswith("llvm.")], machine_code)
            return Compiled(library.get_pointer_to_function(symbol), code, dispatcher)

    return compile_now


def install_helpers() -> None:
    """Make known to LLVM the C functions that Numba brings along."""
    numba.core.registry.cpu_target.target_context.refresh()
