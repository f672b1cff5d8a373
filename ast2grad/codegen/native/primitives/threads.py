"""Threads that last for one loop. With no pool, nothing can go wrong after a fork or when kernels run side by side."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from .emitting import STATUS, WORD, call, types

_MOST_THREADS = 64
_ARGUMENTS, _FIRST, _LAST, _TOTAL, _OUTCOME, _THREAD, _IS_STARTED = range(7)
_TASK = ir.LiteralStructType([cgutils.voidptr_t, WORD, WORD, ir.DoubleType(), STATUS, WORD, cgutils.bool_t])


def _worker(context: Any, module: Any, compiled: Any, arguments: Any) -> Any:
    """What a thread runs: it takes a task, and leaves its total and its status there."""
    kind = ir.FunctionType(WORD, [_TASK.as_pointer()])
    function = ir.Function(module, kind, module.get_unique_name("worker"))
    function.linkage = "internal"
    builder, (task,) = ir.IRBuilder(function.append_basic_block()), function.args
    fields = [cgutils.gep_inbounds(builder, task, 0, k) for k in range(_THREAD)]
    given = builder.load(builder.bitcast(builder.load(fields[_ARGUMENTS]), arguments.type))
    values = [builder.load(fields[_FIRST]), builder.load(fields[_LAST]), *cgutils.unpack_tuple(builder, given)]
    status, total = context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, values)
    builder.store(total, fields[_TOTAL])
    builder.store(status.code, fields[_OUTCOME])
    builder.ret(WORD(0))
    return function


def _clamped(builder: Any, count: Any, *limits: Any) -> Any:
    for limit in limits:
        count = builder.select(builder.icmp_signed("<", limit, count), limit, count)
    return builder.select(builder.icmp_signed("<", count, WORD(1)), WORD(1), count)


@intrinsic
def share_out(_: Any, function: Any, threads: Any, shares: Any, length: Any, arguments: Any) -> Any:
    """Call `function(first, last, *arguments)` on at most `shares` parts of `range(length)`, and sum the results."""
    arguments = types.BaseTuple.from_types([types.unliteral(kind) for kind in arguments])
    kinds = (types.int64, types.int64, *arguments)
    function.dispatcher.compile(kinds)
    compiled = function.dispatcher.overloads[kinds]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.add_linking_libs([compiled.library])
        given, passes = cgutils.alloca_once_value(builder, args[4]), args[3]
        worker, count = (
            _worker(context, builder.module, compiled, given),
            _clamped(builder, WORD(_MOST_THREADS), *args[1:4]),
        )
        tasks = cgutils.alloca_once(builder, _TASK, _MOST_THREADS)
        total, outcome = (cgutils.alloca_once_value(builder, zero) for zero in (ir.DoubleType()(0), STATUS(0)))

        def field(k: Any, name: int) -> Any:
            return builder.gep(tasks, [k, STATUS(name)])

        with cgutils.for_range(builder, count) as loop:
            k, following = loop.index, builder.add(loop.index, WORD(1))
            builder.store(builder.bitcast(given, cgutils.voidptr_t), field(k, _ARGUMENTS))
            for name, end in (_FIRST, k), (_LAST, following):
                builder.store(builder.sdiv(builder.mul(passes, end), count), field(k, name))
            builder.store(cgutils.false_bit, field(k, _IS_STARTED))
            with builder.if_then(builder.icmp_signed("<", following, count)):  # The last part is this thread's.
                error = call(
                    builder, "pthread_create", STATUS, field(k, _THREAD), WORD(0), worker, builder.gep(tasks, [k])
                )
                builder.store(cgutils.is_null(builder, error), field(k, _IS_STARTED))
            with builder.if_then(builder.not_(builder.load(field(k, _IS_STARTED)))):
                builder.call(worker, [builder.gep(tasks, [k])])
        with cgutils.for_range(builder, count) as loop:
            k = loop.index
            with builder.if_then(builder.load(field(k, _IS_STARTED))):
                call(builder, "pthread_join", STATUS, builder.load(field(k, _THREAD)), WORD(0))
            builder.store(builder.fadd(builder.load(total), builder.load(field(k, _TOTAL))), total)
            own = builder.load(field(k, _OUTCOME))
            builder.store(builder.select(cgutils.is_null(builder, own), builder.load(outcome), own), outcome)
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, builder.load(outcome))):
            builder.ret(builder.load(outcome))
        return builder.load(total)

    return types.float64(function, types.int64, types.int64, types.int64, arguments), generate
