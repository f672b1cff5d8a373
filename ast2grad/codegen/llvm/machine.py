"""From LLVM's IR to functions that ctypes can call, through llvmlite's public API and the cache on disk."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import threading
from collections.abc import Callable
from typing import NamedTuple

import llvmlite
import llvmlite.binding as llvm

from . import store
from .printer import PYTHON_FUNCTIONS

Entry = Callable[[int], int]

_SPEED_LEVEL = 2
# Loading lane by lane is quicker than these instructions on most x86 processors, and by far on some.
_X86_TUNING = "+prefer-no-gather,+prefer-no-scatter"
_lock = threading.Lock()


class Target(NamedTuple):
    triple: str
    processor: str
    features: str

    def machine(self) -> llvm.TargetMachine:
        features = [self.features, _X86_TUNING if self.triple.startswith("x86_64") else ""]
        return llvm.Target.from_triple(self.triple).create_target_machine(
            cpu=self.processor, features=",".join(filter(None, features)), opt=_SPEED_LEVEL, jit=True
        )


@functools.cache
def host() -> Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name in PYTHON_FUNCTIONS:
        llvm.add_symbol(name, ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value)
    features = ""
    with contextlib.suppress(RuntimeError):  # LLVM cannot tell on every system. The processor's name then decides.
        features = llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def _optimised(text: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(_SPEED_LEVEL)
    # Short loops ask to be unrolled, and their statements are then packed into vectors. Unrolling others gains little.
    options.loop_unrolling, options.slp_vectorization = False, True
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return module


def assembly(text: str, target: Target) -> str:
    machine = target.machine()
    return str(machine.emit_assembly(_optimised(text, machine)))


def _compiled(text: str) -> store.ObjectCode:
    machine = host().machine()
    module = _optimised(text, machine)
    needs = [each.name for each in module.functions if each.is_declaration and not each.name.startswith("llvm.")]
    return store.ObjectCode(needs, machine.emit_object(module))


def key_for(text: str) -> bytes:
    return hashlib.sha256(repr((llvmlite.__version__, host(), _SPEED_LEVEL, _X86_TUNING, text)).encode()).digest()


def _linked(code: store.ObjectCode, count: int) -> list[Entry]:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", llvm.create_context()), host().machine())
    if missing := [name for name in code.needs if not llvm.address_of_symbol(name)]:  # LLVM would end the process.
        raise OSError(f"this process has no function {missing[0]}")
    engine.add_object_file(llvm.ObjectFileRef.from_data(code.data))
    engine.finalize_object()
    signature = ctypes.PYFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)
    entries = [signature(engine.get_function_address(f"procedure{number}")) for number in range(count)]
    for entry in entries:
        vars(entry)["engine"] = engine  # It owns the code.
    return list(entries)


@functools.lru_cache(maxsize=64)
def load(text: str, count: int) -> list[Entry]:
    """The first `count` procedures of a module. Each takes the address of a frame and gives a status."""
    with _lock:
        key = key_for(text)
        if (code := store.read(key)) is None:
            store.write(key, code := _compiled(text))
        return _linked(code, count)
