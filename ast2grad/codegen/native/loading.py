"""From a kernel's text to a function that ctypes can call. One that is found on disk needs LLVM, but not Numba."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import importlib.util
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from . import store
from .memory import PAGE_SIZE, USES_HUGE_PAGES

IMPORTS = ("import math", "import numpy as np", "from ast2grad.codegen.native import primitives as nk")
_C_TYPES: dict[str, Any] = {
    "int64": ctypes.c_int64,
    "float64": ctypes.c_double,
    "float32": ctypes.c_float,
    "boolean": ctypes.c_bool,
}
_loading = threading.Lock()


@functools.cache
def _environment() -> bytes:
    """What the machine code depends on besides the text."""
    import llvmlite
    import llvmlite.binding as llvm

    numba: Any = importlib.util.find_spec("numba")
    here, processor = Path(__file__).parent, [llvm.get_process_triple(), llvm.get_host_cpu_name()]
    with contextlib.suppress(RuntimeError):
        processor.append(llvm.get_host_cpu_features().flatten())
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_") and "THREAD" not in item[0])
    sources = [*sorted(here.glob("primitives/*.py")), here / "signals.py", here / "values.py", here / "memory.py"]
    sources.append(Path(numba.origin).with_name("_version.py"))  # Importing it would take longer than all the rest.
    facts = sys.version, np.__version__, llvmlite.__version__, processor, settings, USES_HUGE_PAGES, PAGE_SIZE
    return repr(facts).encode() + b"".join(map(Path.read_bytes, sources))


def _key(text: str) -> bytes | None:
    try:
        return hashlib.sha256(text.encode() + _environment()).digest()
    except OSError:  # Such as in a zipped installation, whose version cannot be told.
        return None


def _linked(code: store.ObjectCode) -> tuple[int, Any] | None:
    """The function's address, and what keeps it alive."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    if not all(map(llvm.address_of_symbol, code.needs)):
        from .primitives import install_helpers

        install_helpers()
    if not all(map(llvm.address_of_symbol, code.needs)):  # LLVM would end the process.
        return None
    engine.add_object_file(llvm.ObjectFileRef.from_data(code.data))
    engine.finalize_object()
    address = engine.get_function_address(code.symbol)
    return (address, engine) if address else None


def compiled(name: str, text: str) -> Any:
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile("\n".join([*IMPORTS, text]), f"<ast2grad {name}>", "exec", dont_inherit=True), namespace)
    return namespace[name]


@functools.lru_cache(maxsize=512)
def load(name: str, text: str, kinds: tuple[str, ...]) -> Callable[..., int]:
    """It takes the addresses for its results and for an exception, then arguments of the `kinds`, and gives a status.

    ctypes releases the GIL for the call.
    """
    with _loading:
        key = _key(text)
        found = (code := key and store.read(key)) and _linked(code)
        if not found:
            fresh = compiled(name, text)
            found = fresh.address, fresh.dispatcher
            if key:
                store.write(key, fresh.code)
    signature = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int64, ctypes.c_int64, *map(_C_TYPES.__getitem__, kinds))
    function: Any = signature(found[0])
    function.owner = found[1]
    return function
