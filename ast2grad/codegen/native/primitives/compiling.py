"""From a kernel's Python function to machine code."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_lock import global_compiler_lock

from ..store import ObjectCode
from .emitting import OPTIONS

_NEEDLESS = {
    *("WithLifting", "InlineClosureLikes", "MakeFunctionToJitFunction", "InlineInlinables", "InlineOverloads"),
    *("RewriteSemanticConstants", "RewriteDynamicRaises", "GenericRewrites", "NopythonRewrites", "DeadBranchPrune"),
    *("FindLiterallyCalls", "LiteralUnroll", "LiteralPropagationSubPipelinePass", "ReconstructSSA"),
}


class Compiled(NamedTuple):
    address: int
    code: ObjectCode
    dispatcher: Any


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """The module is optimised as a whole in any case."""


class _Compiler(CompilerBase):
    """Numba's own, without the passes for constructs that kernels never hold. That saves a third of the time."""

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [each for each in pipeline.passes if each[0].__name__ not in _NEEDLESS]
        pipeline.finalize()
        self.state.library = _Library(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        return [pipeline]


share = numba.njit(pipeline_class=_Compiler, **OPTIONS)


def numba_kernel(signature: str) -> Callable[[Any], Compiled]:
    def compile_now(function: Any) -> Compiled:
        config: Any = numba.config
        if config.DISABLE_JIT:
            raise RuntimeError("Numba is switched off")
        with global_compiler_lock:
            # LLVM unrolls a short loop before it could vectorise it, so it must then pack the statements instead.
            was_packing, config.SLP_VECTORIZE = config.SLP_VECTORIZE, 1
            try:
                dispatcher = numba.njit(signature, pipeline_class=_Compiler, **OPTIONS)(function)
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
