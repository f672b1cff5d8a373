"""Choosing what becomes a kernel: runs of operations that hold a loop, or a long element-wise chain."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ... import nests
from ...analysis import effects
from ...analysis.aliases import Aliases
from ...errors import Position
from ...ir.nodes import IF, LIST, REPEAT, Block, Function, Op, Value, is_list, is_mutable, made_by, ndim, values_in
from ...ir.types import Numeric
from ...optimize import Settings
from ..module import Module
from .elementwise import CHAINED
from .kernel import Chain, Kernel, Restartable, numpy_version
from .loading import IMPORTS
from .memory import as_list, stacking
from .reductions import REDUCTIONS
from .translate import check, raises
from .values import Unsupported, classes

_SHORTEST_CHAIN = 4


def native_module(functions: Sequence[Function]) -> Module:
    """As `Module(functions)`, with as much as possible run by kernels."""
    outliners = [_Outliner(function) for function in functions]
    texts = [kernel.usual.text for outliner in outliners for kernel in outliner.kernels]
    obstacles = [each for outliner in outliners for each in outliner.obstacles]
    notes = "".join({f"# Line {at.line} keeps its loop in NumPy, because of {why}.\n": None for at, why in obstacles})
    module = Module([each.function for each in outliners], [notes] * bool(notes) + texts, IMPORTS if texts else ())
    module.functions = [outliner.wrapped(running) for outliner, running in zip(outliners, module.functions)]
    module.obstacles = obstacles
    module.native = frozenset(op.position for kernel in outliners[0].kernels for op in kernel.function.body.walk())
    return module


def _inside(ops: Sequence[Op]) -> list[Op]:
    return list(Block(ops=list(ops)).walk())


def _has_loop(ops: Sequence[Op]) -> bool:
    return any(op.is_loop for op in _inside(ops))


class _Outliner:
    def __init__(self, original: Function) -> None:
        self.original, self.function = original, original.clone()
        body = self.function.body
        self.aliases = Aliases(body)
        self.kernels: list[Kernel] = []
        self.obstacles: list[tuple[Position, str]] = []
        self.tapes: dict[Value, None] = {}
        self.needs_wrapping = False
        self._fits: dict[Op, bool] = {}
        ops = list(body.walk())
        self.written = [
            k for k, param in enumerate(body.params) if is_mutable(param) and self.aliases.is_written(param)
        ]
        # To run the whole function again it must have changed nothing but its arguments.
        taken = [op.result for op in ops if op.target in effects.TAKES_FROM_LIST and is_list(op.args[0])]
        self.is_repeatable = not any(op.has_effect for op in ops) and not any(map(self.aliases.is_written, taken))
        # Kernels lay new arrays out in C's order, which need not be NumPy's choice.
        if not any(type(x) is str and x in "KA" and x for op in ops for x in nests.leaves((op.args, op.kwargs))):
            self._replace(self._planned(body))
        self._convert_tapes()

    def wrapped(self, running: Any) -> Any:
        if not self.needs_wrapping:
            return running
        written, is_packed = self.written, self.original.saved is not None

        def changed(args: Any) -> list[Any]:
            params = (*args[0], *args[1:]) if is_packed else args
            return [params[k] for k in written]

        return Restartable(running, numpy_version(self.original), changed)

    # What fits in a kernel

    def fits(self, op: Op) -> bool:
        if op not in self._fits:
            try:
                self._check(op)
                self._fits[op] = True
            except Unsupported as reason:
                self._fits[op] = False
                self._note(op, reason)
        return self._fits[op]

    def _note(self, op: Op, reason: Exception) -> None:
        if str(reason) and op.position and any(each.is_loop for each in (op, *op.block.enclosing())):
            self.obstacles.append((op.position, " ".join(str(reason).split())))

    def _check(self, op: Op) -> None:
        for value in (*op.operands(), *op.results):
            if not is_list(value):
                classes(value.type)
                if is_mutable(value) and not ndim(value) and self.aliases.is_written(value):
                    raise Unsupported("an array of no axes that is written to")
            elif op.blocks or not isinstance(value.type.element, Numeric):
                raise Unsupported("a list of unknown items")
            elif value.type.is_tape and sum(isinstance(use, Op) for use in self.aliases.uses[value]) > 1:
                raise Unsupported("a tape that is used in several places")
            elif value.type.element.ndim and not value.type.shares_items:
                self._check_list_of_arrays(op, value)
        if op.target is LIST or op.target is REPEAT:
            raise Unsupported("a new list")
        if not op.blocks:
            return check(op)
        arms = [block for block in op.blocks if not (op.target is IF and raises(block))]
        if not arms or not all([self.fits(inner) for block in arms for inner in block.ops]):
            raise Unsupported("")
        return None

    def _check_list_of_arrays(self, op: Op, items: Value) -> None:
        """A stack holds copies, and what is popped stays where it is."""
        if op.target is list.append:
            is_safe = not self.aliases.changes_after(op.args[1], op)
        else:
            is_safe = op.target is list.pop and items.type.is_tape and not self.aliases.is_written(op.result)
        if not is_safe:
            raise Unsupported("this use of a list of arrays")

    def _can_join(self, op: Op) -> bool:
        """Whether `op` can be part of a run. Outside loops, Python's own lists are quicker than conversions."""
        if not self.fits(op):
            return False
        lists = [(each, value) for each in _inside([op]) for value in each.operands() if is_list(value)]
        converted = [value for each, value in lists if not value.type.is_tape and each.target is not list.append]
        if converted and any(outer.is_loop for outer in op.block.enclosing()):  # That would happen on each pass.
            return False
        return not lists or _has_loop([op])

    # Which runs are worth it

    def _planned(self, block: Block) -> list[tuple[list[Op], list[Value], list[Value], Kernel]]:
        plans = []
        for joins, group in itertools.groupby(block.ops, self._can_join):
            ops = list(group)
            if joins and _has_loop(ops):
                # An array's groups are known only now, so a run may yet fail as a whole.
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
            targets = [v for each in _inside([op] if op else []) if (v := effects.written(each))]
            members = [member for v in targets for member in self.aliases.members[self.aliases.class_of(v)]]
            if op and all(member.op in run or effects.base_of(member) for member in members):
                run.append(op)
                continue
            fused = [each for each in run if each.target in CHAINED or each.target in REDUCTIONS]
            if sum(any(map(ndim, each.operands())) for each in fused) >= _SHORTEST_CHAIN:
                yield run
            run = []

    def _plan(self, ops: list[Op]) -> tuple[list[Op], list[Value], list[Value], Kernel] | None:
        inside = _inside(ops)
        blocks = [block for op in inside for block in op.blocks]
        within = {*inside, *blocks}
        used = [v for op in inside for v in op.operands()] + [v for block in blocks for v in values_in(block.yields)]
        inputs = [value for value in dict.fromkeys(used) if (value.op or value.owner) not in within]
        outputs = [v for op in ops for v in op.results if not within.issuperset(self.aliases.uses[v])]
        name = f"{self.function.name}_kernel{f'_{len(self.kernels)}' * bool(self.kernels)}"
        try:
            kernel = Kernel(Function(name, Block(inputs, ops, [tuple(outputs)])).clone())
        except Exception as error:
            if Settings.verifying and not isinstance(error, (Unsupported, SyntaxError)):
                raise
            self._note(next((op for op in inside if op.is_loop), ops[0]), error)
            return None
        self.kernels.append(kernel)
        return ops, inputs, outputs, kernel

    # Calling them

    def _replace(self, plans: list[tuple[list[Op], list[Value], list[Value], Kernel]]) -> None:
        for ops, inputs, outputs, kernel in plans:
            target: Any = kernel
            if not _has_loop(ops):
                target = Chain(kernel)
            elif self.is_repeatable:
                self.needs_wrapping = True
            else:
                target = Restartable(kernel, numpy_version(kernel.function), kernel.written)
            block, layout = ops[0].block, (None,) * len(outputs) or None
            call = Op(target, tuple(inputs), results=outputs, position=ops[0].position, layout=layout, has_effect=True)
            start = block.ops.index(ops[0])
            block.set_ops([*block.ops[:start], call, *block.ops[start + len(ops) :]])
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
