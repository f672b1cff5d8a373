"""What kernels call, as `nk`. This is the only module that imports Numba.

Kernels work on bare pointers, so they count no references, and compile several times sooner than with Numba's arrays.
`frame` is a table of words that the caller owns. A buffer has two of them, its address and its capacity in bytes,
and a stack a third, its top.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from .signals import GiveUp, OutOfRange, UnequalLengths

types: Any = numba.types
_WORD = ir.IntType(64)
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_inlined = register_jitable(forceinline=True, **_OPTIONS)
_called = register_jitable(**_OPTIONS)
_MOST_LOOPED_TERMS = 256  # Beyond this BLAS is quicker than a loop.


def numba_kernel(signature: str) -> Callable[[Any], Any]:
    def compile_now(function: Any) -> Any:
        if numba.config.DISABLE_JIT:
            raise RuntimeError("Numba is switched off")
        is_in_file = not function.__code__.co_filename.startswith("<")
        return numba.njit(signature, nogil=True, cache=is_in_file, **_OPTIONS)(function)

    return compile_now


# Pointers


@intrinsic
def pointer(_: Any, address: Any, dtype: Any) -> Any:
    kind = types.CPointer(dtype.instance_type)
    return kind(types.int64, dtype), lambda c, builder, _, args: builder.inttoptr(args[0], c.get_value_type(kind))


@intrinsic
def address(_: Any, items: Any) -> Any:
    return types.int64(items), lambda c, builder, _, args: builder.ptrtoint(args[0], _WORD)


@intrinsic
def shift(_: Any, items: Any, count: Any) -> Any:
    return items(items, types.int64), lambda c, builder, _, args: builder.gep(args[0], [args[1]])


@intrinsic
def _reallocate(_: Any, old: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(cgutils.voidptr_t, [cgutils.voidptr_t, _WORD])
        function = cgutils.get_or_insert_function(builder.module, kind, "PyMem_RawRealloc")
        return builder.ptrtoint(builder.call(function, [builder.inttoptr(args[0], cgutils.voidptr_t), args[1]]), _WORD)

    return types.int64(types.int64, types.int64), generate


@intrinsic
def run_loop(_: Any, record: Any, addresses: Any, lengths: Any, strides: Any) -> Any:
    """Call one of NumPy's inner loops. Strides count bytes. Zero means success."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fields = builder.inttoptr(args[0], _WORD.as_pointer())
        loop, state, data = (builder.load(builder.gep(fields, [_WORD(k)])) for k in range(3))
        tables = [builder.ptrtoint(cgutils.alloca_once_value(builder, table), _WORD) for table in args[1:]]
        kind = ir.FunctionType(ir.IntType(32), [_WORD] * 5)
        return builder.call(builder.inttoptr(loop, kind.as_pointer()), [state, *tables, data])

    tables = [types.UniTuple(types.int64, len(table)) for table in (addresses, lengths, strides)]
    return types.int32(types.int64, *tables), generate


# Checks


def _check(context: Any, builder: Any, holds: Any, signal: type = GiveUp) -> None:
    with cgutils.if_unlikely(builder, builder.not_(holds)):
        context.call_conv.return_user_exc(builder, signal, ())


def _asserting(signal: type) -> Any:
    def check(_: Any, holds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            _check(context, builder, args[0], signal)
            return context.get_dummy_value()

        return types.none(types.boolean), generate

    return intrinsic(check)


require, assume_in_range = _asserting(GiveUp), _asserting(OutOfRange)


@intrinsic
def assume_equal(_: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _check(context, builder, builder.icmp_signed("==", *args), UnequalLengths)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64), generate


@intrinsic
def index(_: Any, i: Any, length: Any) -> Any:
    """A subscript, counted from the end if it is negative."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.select(builder.icmp_signed("<", args[0], _WORD(0)), builder.add(*args), args[0])
        _check(context, builder, builder.icmp_unsigned("<", place, args[1]))
        return place

    return types.int64(types.int64, types.int64), generate


def _checked(operation: str) -> Any:
    def checked(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            outcome = getattr(builder, f"s{operation}_with_overflow")(*args)
            _check(context, builder, builder.not_(builder.extract_value(outcome, 1)))
            return builder.extract_value(outcome, 0)

        return types.int64(types.int64, types.int64), generate

    return intrinsic(checked)


checked_add, checked_sub, checked_mul = map(_checked, ("add", "sub", "mul"))


@_inlined
def checked_power(base: Any, exponent: Any) -> Any:
    require((exponent >= 0) & (abs(float(base)) ** float(exponent) < 2.0**62))
    return base**exponent


@_inlined
def checked_divisor(n: Any, divisor: Any) -> Any:
    require((divisor != 0) & ((divisor != -1) | (n > -(2**62))))
    return divisor


@_inlined
def checked_int(x: Any) -> Any:
    require(abs(x) < 2.0**62)
    return np.int64(x)


@_inlined
def checked_int32(n: Any) -> Any:
    require((n >= -(2**31)) & (n < 2**31))
    return n


@_inlined
def checked_exact(x: Any, tag: Any) -> Any:
    """For an integer that is held in a float, because on another path it is one."""
    if tag & 1:
        return x
    require((abs(x) < 2.0**53) & ((tag & 8 == 0) | (abs(x) < 2.0**31)))
    return x + 0.0


@_inlined
def is_small(n: Any) -> Any:
    return (n > -(2**48)) & (n < 2**48)


@_inlined
def finite(x: Any) -> Any:
    """For a result that is an exception, or a complex number, in Python if it is not finite here."""
    require(abs(x) < math.inf)
    return x


@_inlined
def nonzero(x: Any) -> Any:
    require(x != 0)
    return x


@_inlined
def broadcast(a: Any, b: Any) -> Any:
    require((a == b) | (a == 1) | (b == 1))
    return b if a == 1 else a


# Arithmetic


@intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    kind = types.unliteral(a)
    return kind(types.boolean, kind, kind), lambda c, builder, _, args: builder.select(*args)


@intrinsic
def accumulate(_: Any, total: Any, term: Any) -> Any:
    """An addition within one array's sum. Like NumPy's, these may be made in any order; no others may."""
    kind = types.float64
    return kind(kind, kind), lambda c, builder, _, args: builder.fadd(*args, flags=["reassoc"])


@_inlined
def narrowed(x: Any, tag: Any) -> Any:
    """Rounded to single precision if the tag says so."""
    return np.float64(np.float32(x)) if tag == 3 else x


@_inlined
def times(a: Any, b: Any) -> Any:
    product = a * b
    return where((product == product) | ((a != 0) & (b != 0)), product, 0)


@_inlined
def over(a: Any, b: Any) -> Any:
    quotient = a / b
    return where((quotient == quotient) | ((a != 0) & (abs(b) != math.inf)), quotient, 0)


@_inlined
def maximum(a: Any, b: Any) -> Any:
    return where((a > b) | (a != a), a, b)


@_inlined
def minimum(a: Any, b: Any) -> Any:
    return where((a < b) | (a != a), a, b)


@_inlined
def square(x: Any) -> Any:
    return x * x


@_inlined
def cube(x: Any) -> Any:
    return x * x * x


@_inlined
def count(start: Any, stop: Any, step: Any) -> Any:
    """The length of a range."""
    return max(-((start - stop) // step), 0)


@_inlined
def bound(i: Any, length: Any, lowest: Any) -> Any:
    """The end of a slice. `lowest` is -1 for one that runs backwards, else 0."""
    return min(max(where(i < 0, i + length, i), lowest), length + lowest)


# Buffers and stacks


@_called
def _grow(frame: Any, slot: Any, size: Any) -> None:
    moved = _reallocate(frame[slot], size)
    require(moved != 0)
    frame[slot] = moved
    frame[slot + 1] = size


@_inlined
def reserve(frame: Any, slot: Any, size: Any) -> Any:
    if size > frame[slot + 1]:
        _grow(frame, slot, size)
    return frame[slot]


@_called
def keep(frame: Any, arena: Any, size: Any) -> Any:
    """The address of bytes that never move. An arena is its current slot, how much of that is used, then its slots."""
    slot = frame[arena]
    if slot == 0 or frame[arena + 1] + size > frame[slot + 1]:
        capacity = size + (2 * frame[slot + 1] if slot else 1024)
        slot = frame[arena] = (slot or arena) + 2
        _grow(frame, slot, capacity)
        frame[arena + 1] = 0
    frame[arena + 1] += size
    return frame[slot] + frame[arena + 1] - size


@_inlined
def free_slot(slot: Any, held: Any) -> Any:
    while slot in held:
        slot += 2
    return slot


@_inlined
def extend(frame: Any, stack: Any, size: Any) -> Any:
    """The address of `size` new bytes on top of a stack."""
    top = frame[stack + 2]
    if top + size > frame[stack + 1]:
        _grow(frame, stack, 2 * top + size + 1024)
    frame[stack + 2] = top + size
    return frame[stack] + top


@_inlined
def retract(frame: Any, stack: Any, size: Any) -> Any:
    """The address of `size` bytes taken off a stack."""
    top = frame[stack + 2] - size
    require(top >= 0)
    frame[stack + 2] = top
    return frame[stack] + top


@_inlined
def push_array(frame: Any, stack: Any, size: Any, shape: Any) -> Any:
    """Push `size` bytes and then a shape. The address of the bytes holds until the next push."""
    start = extend(frame, stack, size + 8 * len(shape))
    for axis in range(len(shape)):
        pointer(start + size, np.int64)[axis] = shape[axis]
    return start


def _size_of(context: Any, kind: Any) -> Any:
    return _WORD(context.get_abi_sizeof(context.get_data_type(kind)))


def _stack_place(context: Any, builder: Any, move: Any, frame: Any, args: Any, kind: Any) -> Any:
    function = context.typing_context.resolve_value_type(move)
    signature = function.get_call_type(context.typing_context, (frame, types.int64, types.int64), {})
    place = context.get_function(function, signature)(builder, [*args[:2], _size_of(context, kind)])
    return builder.inttoptr(place, context.get_data_type(kind).as_pointer())


@intrinsic
def push(_: Any, frame: Any, stack: Any, number: Any) -> Any:
    kind = types.unliteral(number)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.pack_value(builder, kind, args[2], _stack_place(context, builder, extend, frame, args, kind))
        return context.get_dummy_value()

    return types.none(frame, types.int64, kind), generate


@intrinsic
def pop(_: Any, frame: Any, stack: Any, dtype: Any) -> Any:
    kind = dtype.instance_type

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.unpack_value(builder, kind, _stack_place(context, builder, retract, frame, args, kind))

    return kind(frame, types.int64, dtype), generate


@_inlined
def item(frame: Any, stack: Any, i: Any, size: Any) -> Any:
    """The address of an item of a stack that stands for a list."""
    return frame[stack] + size * index(i, frame[stack + 2] // size)


# Linear algebra


@_called
def matmul(
    loop: int,
    size: int,
    out: Any,
    a: Any,
    b: Any,
    n: int,
    inner: int,
    m: int,
    a_row: int,
    a_column: int,
    b_row: int,
    b_column: int,
) -> None:
    """Into a dense `out`, for elements of `size` bytes. The last four arguments are strides."""
    if n * inner * m > _MOST_LOOPED_TERMS:
        steps = (0, 0, 0, a_row * size, a_column * size, b_row * size, b_column * size, m * size, size)
        require(run_loop(loop, (address(a), address(b), address(out)), (1, n, inner, m), steps) == 0)
        return
    # A product runs twice as fast when its innermost loop has a length that the compiler knows.
    lengths, strides = (n, m), (a_row, a_column, b_row, b_column)
    if inner == 2:
        _looped_product(out, a, b, 2, lengths, strides)
    elif inner == 3:
        _looped_product(out, a, b, 3, lengths, strides)
    elif inner == 4:
        _looped_product(out, a, b, 4, lengths, strides)
    else:
        _looped_product(out, a, b, inner, lengths, strides)


@_inlined
def _looped_product(out: Any, a: Any, b: Any, inner: int, lengths: Any, strides: Any) -> None:
    (n, m), (a_row, a_column, b_row, b_column) = lengths, strides
    for i in range(n):
        for j in range(m):
            total = 0.0
            for k in range(inner):
                total += a[i * a_row + k * a_column] * b[k * b_row + j * b_column]
            out[i * m + j] = total


@_called
def invert(inverse_loop: int, determinant_loop: int, out: Any, a: Any, n: int) -> Any:
    """Put the inverse of the dense matrix `a` in `out`, and return its determinant. A loop of 0 is not wanted."""
    if n == 2:  # Cramer's rule is as accurate as elimination at this size, unless a product leaves the range.
        determinant = a[0] * a[3] - a[1] * a[2]
        if 1e-200 < abs(determinant) < 1e200 and abs(determinant) > 1e-4 * abs(a[0] * a[3]):
            out[0], out[1] = a[3] / determinant, -a[1] / determinant
            out[2], out[3] = -a[2] / determinant, a[0] / determinant
            return determinant
    determinant, addresses = 0.0, (address(a), address(out))
    if determinant_loop:
        require(run_loop(determinant_loop, addresses, (1, n), (0, 0, 8 * n, 8)) == 0)
        determinant = out[0]
    if inverse_loop:  # LAPACK's loops mark a singular matrix by filling the result with NaN.
        require(run_loop(inverse_loop, addresses, (1, n), (0, 0, 8 * n, 8, 8 * n, 8)) == 0)
        require(out[0] == out[0])
    return determinant
