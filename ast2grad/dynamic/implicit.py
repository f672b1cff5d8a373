"""Which attributes the special methods that Python calls behind the interpreter's back may store.

Truth tests, ordering, hashing and printing give no float, so those methods can run unfollowed. They could still
leave one behind, in a lazily filled attribute.
"""

import dis
import functools
import types
from typing import Any

from ..frontend.bytecode import nested_code
from .kinds import class_attribute, is_compiled_class

_IMPLICIT = "bool len lt le gt ge eq ne hash contains index int repr str format"


@functools.lru_cache(maxsize=1024)
def implicitly_stored(cls: type) -> frozenset[str]:
    if is_compiled_class(cls):
        return frozenset()
    stored: set[str] = set()
    names = [f"__{name}__" for name in _IMPLICIT.split()]
    for name in names:
        member = class_attribute(cls, name)
        if isinstance(member, functools.cached_property):
            stored.add(name)
        for instruction in _instructions(member):
            if instruction.opname == "STORE_ATTR":
                stored.add(instruction.argval)
            elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and instruction.argval not in names:
                names.append(instruction.argval)
    return frozenset(stored)


def _instructions(member: Any) -> list[dis.Instruction]:
    if isinstance(member, (property, functools.cached_property)):
        member = member.fget if isinstance(member, property) else member.func
    if not isinstance(member, types.FunctionType):
        return []
    return [instruction for code in nested_code(member.__code__) for instruction in dis.get_instructions(code)]
