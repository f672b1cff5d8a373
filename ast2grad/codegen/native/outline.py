"""Choosing what becomes a kernel: runs of operations that hold a loop, or a long element-wise chain."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...analysis import effects
from ...errors import Position
from ...ir.nodes import LIST, Block, Function, Op, Value, is_list, is_mutable, made_by, ndim, values_in
from ..module import Module, Obstacles
from .elementwise import CHAINED
from .fitting import Fitting, has_loop, inside
from .kernel import Chain, Kernel, Restartable, numpy_version
from .loading import IMPORTS
from .memory import as_list, stacking
from .reductions import REDUCTIONS
from .results import is_in_c_order
from .values import require_expected

_SHORTEST_CHAIN = 4


class NativeModule(Module):
    """`kernels` gives, for each, the part of the user's function that it runs. One on the way back runs none."""

    def __init__(
        self, functions: Sequence[Function], kernels: dict[Kernel, Function | None], obstacles: Obstacles = ()
    ) -> None:
        notes = {f"# Line {at.line} keeps its loop in NumPy, because of {why}.\n": None for at, why in obstacles}
        texts = ["".join(notes), *(kernel.usual.text for kernel in kernels)]
        super().__init__(functions, list(filter(None, texts)), IMPORTS if kernels else ())
        self._kernels, self._obstacles = kernels, obstacles

    @property
    def native(self) -> dict[Position | None, int]:
        found: dict[Position | None, int] = {}
        for kernel, part in self._kernels.items():
            if part and not kernel.failure():
                smallest = 0 if has_loop(kernel.function.body.ops) else Chain.smallest
                found |= {op.position: smallest for op in part.body.walk()}
        return found

    @property
    def obstacles(self) -> Obstacles:
        failures = [(kernel.position, kernel.failure()) for kernel in self._kernels]
        return [*self._obstacles, *((position, why) for position, why in failures if position and why)]


def native_module(functions: Sequence[Function]) -> Module:
    """As `Module(functions)`, with as much as possible run by kernels."""
    outliners = [_Outliner(function, is_paired=len(functions) > 1) for function in functions]
    first = outliners[0]
    kernels = {kernel: kernel.function if each is first else None for each in outliners for kernel in each.kernels}
    obstacles = [each for outliner in outliners for each in outliner.fitting.obstacles]
    module = NativeModule([each.function for each in outliners], kernels, obstacles)
    module.functions = [outliner.wrapped(running) for outliner, running in zip(outliners, module.functions)]
    return module


class Lifted(NamedTuple):
    """A run of operations, and the kernel that can take their place."""

    ops: list[Op]
    inputs: list[Value]
    outputs: list[Value]
    kernel: Kernel

    def replace_by(self, target: Any) -> None:
        ops, block, layout = self.ops, self.ops[0].block, (None,) * len(self.outputs) or None
        call = Op(target, tuple(self.inputs), {}, self.outputs, [], ops[0].position, layout, has_effect=True)
        start = block.ops.index(ops[0])
        block.set_ops([*block.ops[:start], call, *block.ops[start + len(ops) :]])


def lifted(ops: list[Op], name: str, fitting: Fitting) -> Lifted | None:
    """An array's groups are known only now, so a run may yet fail as a whole."""
    every = inside(ops)
    blocks = [block for op in every for block in op.blocks]
    within = {*every, *blocks}
    used = [v for op in every for v in op.operands()] + [v for block in blocks for v in values_in(block.yields)]
    inputs = [value for value in dict.fromkeys(used) if (value.op or value.owner) not in within]
    outputs = [v for op in ops for v in op.results if not within.issuperset(fitting.aliases.uses[v])]
    try:
        return Lifted(ops, inputs, outputs, Kernel(Function(name, Block(inputs, ops, [tuple(outputs)])).clone()))
    except Exception as error:
        require_expected(error)
        fitting.note(next((op for op in every if op.is_loop), ops[0]), error)
        return None


def is_long_chain(ops: Sequence[Op]) -> bool:
    fused = [op for op in ops if op.target in CHAINED or op.target in REDUCTIONS]
    return sum(any(map(ndim, op.operands())) for op in fused) >= _SHORTEST_CHAIN


class _Outliner:
    def __init__(self, original: Function, is_paired: bool) -> None:
        self.original, self.function = original, original.clone()
        body = self.function.body
        returned = body.yields[0][0] if is_paired and original.saved is None else body.yields
        self.fitting = Fitting(body, returned if original.saved is None else ())  # A gradient may have any order.
        self.aliases = self.fitting.aliases
        self.kernels: list[Kernel] = []
        self.tapes: dict[Value, None] = {}
        self.needs_wrapping = False
        ops = list(body.walk())
        self.written = [
            k for k, param in enumerate(body.params) if is_mutable(param) and self.aliases.is_written(param)
        ]
        # To run the whole function again it must have changed nothing but its arguments.
        taken = [op.result for op in ops if op.target in effects.TAKES_FROM_LIST and is_list(op.args[0])]
        self.is_repeatable = not any(op.has_effect for op in ops) and not any(map(self.aliases.is_written, taken))
        if not self.fitting.depends_on_layout:
            self._replace(self._planned(body))
        self._convert_tapes()

    def wrapped(self, running: Any) -> Any:
        written, is_packed = self.written, self.original.saved is not None
        plain, ordered = numpy_version(self.original), self.fitting.results.params

        def changed(args: Any) -> list[Any]:
            params = (*args[0], *args[1:]) if is_packed else args
            return [params[k] for k in written]

        native = Restartable(running, plain, changed) if self.needs_wrapping else running

        def in_numpys_order(*args: Any) -> Any:
            return (native if all(is_in_c_order(args[k]) for k in ordered) else plain())(*args)

        return in_numpys_order if ordered and self.kernels else native

    # Which runs are worth it

    def _planned(self, block: Block) -> list[Lifted]:
        plans = []
        for joins, ops in self.fitting.runs(block):
            if joins and has_loop(ops):
                if plan := self._plan(ops):
                    plans.append(plan)
                    continue
            elif joins:
                plans += filter(None, map(self._plan, self._chains(ops)))
                continue
            plans += [plan for op in ops for inner in op.blocks for plan in self._planned(inner)]
        return plans

    def _chains(self, ops: list[Op]) -> Iterator[list[Op]]:
        """The parts of a run that write only to their own arrays, so that they need no copies to start again."""
        run: list[Op] = []
        for op in [*ops, None]:
            targets = [v for each in inside([op] if op else []) if (v := effects.written(each))]
            members = [member for v in targets for member in self.aliases.members[self.aliases.class_of(v)]]
            has_list = any(is_list(v) for each in inside([op] if op else []) for v in (*each.operands(), *each.results))
            if op and not has_list and all(member.op in run or effects.base_of(member) for member in members):
                run.append(op)
                continue
            if is_long_chain(run):
                yield run
            run = []

    def _plan(self, ops: list[Op]) -> Lifted | None:
        plan = lifted(ops, f"{self.function.name}_kernel{f'_{len(self.kernels)}' * bool(self.kernels)}", self.fitting)
        self.kernels += [plan.kernel] if plan else []
        return plan

    # Calling them

    def _replace(self, plans: list[Lifted]) -> None:
        for plan in plans:
            ops, inputs, _, kernel = plan
            target: Any = kernel
            if not has_loop(ops):
                target = Chain(kernel)
            elif self.is_repeatable:
                self.needs_wrapping = True
            else:
                target = Restartable(kernel, numpy_version(kernel.function), kernel.written)
            plan.replace_by(target)
            self.tapes.update({value: None for value in inputs if is_list(value) and value.type.is_tape})

    def _convert_tapes(self) -> None:
        """Each function of a pair chooses for itself, so a tape may arrive as a list or as a stack."""
        body = self.function.body
        for tape in self.tapes:
            if op := made_by(tape, LIST):
                op.target = stacking(tape.type.element, tape.type.shares_items)
        twins = {tape: Value(tape.type, tape.name) for tape in body.params if is_list(tape) and tape.type.is_tape}
        body.substitute(dict(twins))
        makers = [
            stacking(tape.type.element, tape.type.shares_items) if tape in self.tapes else as_list for tape in twins
        ]
        ops = [Op(make, (tape,), results=[twins[tape]], has_effect=True) for make, tape in zip(makers, twins)]
        body.set_ops(ops + body.ops)
