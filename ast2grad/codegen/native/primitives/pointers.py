"""Pointers that tell LLVM what they cannot overlap, so that it vectorises loops without checking."""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model

from .emitting import WORD, emits, types


class Pointer(types.CPointer):
    """Pointers of different regions never reach the same memory."""

    def __init__(self, dtype: Any, region: int) -> None:
        self.region = region
        super().__init__(dtype)
        self.name = f"{dtype}*{region}"

    @property
    def key(self) -> Any:
        return self.dtype, self.region


register_model(Pointer)(models.PointerModel)


def in_region(access: Any, region: int) -> Any:
    """Mark a load or a store. To LLVM's type-based alias analysis, each region is a type."""
    add, start = access.module.add_metadata, WORD(0)
    kind = add([f"region {region}", add(["ast2grad"]), start])
    access.set_metadata("tbaa", add([kind, kind, start]))
    return access


@lower_builtin(operator.getitem, Pointer, types.Integer)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return in_region(builder.load(builder.gep(args[0], [args[1]])), signature.args[0].region)


@lower_builtin(operator.setitem, Pointer, types.Integer, types.Any)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    in_region(builder.store(args[2], builder.gep(args[0], [args[1]])), signature.args[0].region)


@intrinsic(prefer_literal=True)
def pointer(_: Any, address: Any, dtype: Any, region: Any) -> Any:
    kind = Pointer(dtype.instance_type, region.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(kind))

    return kind(types.int64, dtype, region), generate


@intrinsic
def anywhere(_: Any, address: Any, dtype: Any) -> Any:
    """A pointer that may reach any region, for functions that are compiled once for all of them."""
    kind = types.CPointer(dtype.instance_type)
    return kind(types.int64, dtype), lambda c, builder, _, args: builder.inttoptr(args[0], c.get_value_type(kind))


@intrinsic(prefer_literal=True)
def local(_: Any, count: Any, dtype: Any, region: Any) -> Any:
    """A few elements on the machine's stack, which LLVM can move into registers."""
    kind = Pointer(dtype.instance_type, region.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            items = builder.alloca(ir.ArrayType(context.get_value_type(kind.dtype), count.literal_value))
        return cgutils.gep_inbounds(builder, items, 0, 0)

    return kind(count, dtype, region), generate


@emits(lambda items: types.int64(items))
def address(builder: Any, items: Any) -> Any:
    return builder.ptrtoint(items, WORD)


@emits(lambda items, _: items(items, types.int64))
def shift(builder: Any, items: Any, count: Any) -> Any:
    return builder.gep(items, [count])
