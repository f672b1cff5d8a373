"""Choosing what becomes a kernel: runs of operations that hold a loop, or a long element-wise chain."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..codegen.module import Module, Obstacles
from ..codegen.procedures import IMPORTS
from ..errors import Position
from ..ir.nodes import LIST, Block, Function, Op, Value, is_list, is_mutable, made_by, ndim, values_in
from .fitting import Fitting, called_back, gain, has_loop
from .groups import inside
from .kernel import Kernel
from .lowering.elementwise import CHAINED
from .lowering.reductions import REDUCTIONS
from .results import is_in_c_order
from .signals import require_expected
from .stacks import as_list, stacking
from .undoing import Restartable

SMALLEST_CHAINED = 20_000  # Elements. On smaller arrays NumPy is as quick for a few operations, and needs no compiling.
_SHORTEST_CHAIN = 4
# In calls of NumPy on small arrays: a call of a kernel, and each array or list that it takes or gives.
_CALL_COST, _CROSSING_COST = 16, 4
_LOOP_ALLOWANCE = 100  # A loop is what the backend was chosen for, and may be longer than it seems.


class NativeModule(Module):
    """`kernels` gives, for each, the part of the user's function that it runs. One on the way back runs none."""

    def __init__(
        self, functions: Sequence[Function], kernels: dict[Kernel, Function | None], obstacles: Obstacles = ()
    ) -> None:
        super().__init__(functions)
        self._kernels, self._obstacles = kernels, obstacles

    @property
    def shown(self) -> str:
        lines = self.text.splitlines(keepends=True)
        own = [line.strip() for line in lines if line.startswith(("import ", "from "))]
        imports = sorted({*own, *(IMPORTS if self._kernels else ())}, key=lambda line: (line[0] == "f", line))
        notes = {f"# Line {at.line} keeps its loop in NumPy, because of {why}.\n": None for at, why in self._obstacles}
        texts = ["".join(f"{line}\n" for line in imports), "".join(notes), *(each.text for each in self._kernels)]
        return "\n\n".join(filter(None, [*texts, "".join(lines[len(own) :]).lstrip("\n")]))

    @property
    def native(self) -> dict[Position | None, int]:
        found: dict[Position | None, int] = {}
        for kernel, part in self._kernels.items():
            if part and not kernel.failure():
                found |= {op.position: smallest_worthwhile(kernel.function) for op in part.body.walk()}
        return found

    @property
    def called_back(self) -> Obstacles:
        return [each for kernel in self._kernels if not kernel.failure() for each in called_back(kernel.function.body)]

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

    def replace_by(self, target: Callable[..., object]) -> None:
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


def _chain_length(ops: Sequence[Op]) -> int:
    fused = [op for op in inside(ops) if op.target in CHAINED or op.target in REDUCTIONS]
    return sum(any(map(ndim, op.operands())) for op in fused)


def is_worth_a_kernel(ops: Sequence[Op]) -> bool:
    return has_loop(ops) or _chain_length(ops) >= _SHORTEST_CHAIN


def smallest_worthwhile(function: Function) -> int:
    """How many elements an argument must have for a kernel to be quicker than NumPy."""
    body = function.body
    crossings = sum(is_mutable(value) for value in (*body.params, *values_in(body.yields)))
    allowance = _LOOP_ALLOWANCE if has_loop(body.ops) else 0
    return 0 if gain(body) + allowance >= _CALL_COST + _CROSSING_COST * crossings else SMALLEST_CHAINED


def has_large_array(args: Sequence[object], smallest: int) -> bool:
    return not smallest or any(type(arg) is np.ndarray and arg.size >= smallest for arg in args)


def _called(kernel: Kernel) -> Callable[..., Sequence[object]]:
    smallest = smallest_worthwhile(kernel.function)

    def plain(*args: object) -> Sequence[object]:
        return kernel.plain(*args)

    def if_it_pays(*args: object) -> Sequence[object]:
        return (kernel if has_large_array(args, smallest) else kernel.plain)(*args)

    return Restartable(kernel.__name__, if_it_pays if smallest else kernel, plain)


class _Outliner:
    def __init__(self, original: Function, is_paired: bool) -> None:
        self.original, self.function = original, original.clone()
        body = self.function.body
        returned = body.yields[0][0] if is_paired and original.saved is None else body.yields
        self.fitting = Fitting(body, returned if original.saved is None else ())  # A gradient may have any order.
        self.kernels: list[Kernel] = []
        plans = [] if self.fitting.depends_on_layout else self._planned(body)
        for plan in plans:
            plan.replace_by(_called(plan.kernel))
        self._convert_tapes({x: None for plan in plans for x in plan.inputs if is_list(x) and x.type.is_tape})

    def wrapped(self, running: Callable[..., object]) -> Callable[..., object]:
        original, ordered = self.original, self.fitting.results.params
        plain = functools.cache(lambda: Module([original]).functions[0])

        def in_numpys_order(*args: np.ndarray) -> object:
            return (running if all(is_in_c_order(args[k]) for k in ordered) else plain())(*args)

        return in_numpys_order if ordered and self.kernels else running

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
            for op in ops:
                plan = self._plan([op]) if joins and len(ops) > 1 and has_loop([op]) else None
                plans += [plan] if plan else [each for inner in op.blocks for each in self._planned(inner)]
        return plans

    def _chains(self, ops: list[Op]) -> Iterator[list[Op]]:
        """The parts of a run that use no list and call nothing back, both of which Python does quicker itself."""

        def is_chained(op: Op) -> bool:
            every = inside([op])
            return not any(is_list(v) for x in every for v in (*x.operands(), *x.results)) and not called_back(
                Block(ops=[op])
            )

        runs = [list(run) for joins, run in itertools.groupby(ops, is_chained) if joins]
        return filter(is_worth_a_kernel, runs)

    def _plan(self, ops: list[Op]) -> Lifted | None:
        suffix = f"_{len(self.kernels)}" if self.kernels else ""
        plan = lifted(ops, f"{self.function.name}_kernel{suffix}", self.fitting)
        if plan:
            self.kernels.append(plan.kernel)
        return plan

    def _convert_tapes(self, stacked: dict[Value, None]) -> None:
        """Each function of a pair chooses for itself, so a tape may arrive as a list or as a stack."""
        body = self.function.body
        for tape in stacked:
            if op := made_by(tape, LIST):
                op.target = stacking(tape.type.element, tape.type.shares_items)
        twins = {tape: Value(tape.type, tape.name) for tape in body.params if is_list(tape) and tape.type.is_tape}
        body.substitute(dict(twins))
        makers = [stacking(tape.type.element, tape.type.shares_items) if tape in stacked else as_list for tape in twins]
        ops = [Op(make, (tape,), results=[twins[tape]], has_effect=True) for make, tape in zip(makers, twins)]
        body.set_ops(ops + body.ops)
