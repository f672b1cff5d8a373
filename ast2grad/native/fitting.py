"""Which operations can be in a kernel, and why the others cannot."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence

from ..analysis.aliases import Aliases, kept_by
from ..errors import Position
from ..ir.nodes import FOR, IF, LIST, Block, Op, Role, Value, is_list, is_mutable, made_by, ndim, values_in
from ..ir.types import ListOf, Numeric
from ..support import trees
from .callbacks import can_be_called_back
from .groups import inside, outermost
from .lowering import callee_of, raises, refusal
from .lowering.writer import NEW_LISTS
from .messages import crossing
from .results import Results
from .signals import Unsupported, require_expected
from .tags import classes
from .undoing import Once

_CALLBACK_COST = 6  # In calls of NumPy on small arrays, of which an operation on numbers is a tenth.
_PASSES = 20  # A guess, for an inner loop.


def called_back(block: Block) -> list[tuple[Position, str]]:
    """The operations that Python would make for a kernel, by their places and names."""
    arms = [block, *(x for op in block.walk() for x in op.blocks)]
    ops = [op for arm in arms if not any(map(raises, _around(arm))) for op in arm.ops if not op.blocks]
    named = [(op, "a call with an effect" if type(op.target) is Once else refusal(op)) for op in ops]
    return [(op.position or Position("", "", 0), name) for op, name in named if name]


def _around(block: Block) -> list[Block]:
    return [block, *(op.block for op in block.enclosing() if op.block)]


def gain(block: Block) -> float:
    """About how much quicker than NumPy a kernel would run a block. A branch with a callback is taken to be rare."""
    total = 0.0
    for op in block.ops:
        if op.blocks:
            gains = [gain(inner) for inner in op.blocks if not raises(inner)]
            total += gains[0] * _passes(op) if op.is_loop else max(0, *gains)
        else:
            total += _PASSES * bool(callee_of(op))
            total += -_CALLBACK_COST if refusal(op) else 1 if any(map(ndim, op.operands())) else 0.1
    return total


def _passes(loop: Op) -> int:
    is_known = loop.target is FOR and all(type(each) is int for each in loop.header) and loop.header[2]
    return len(range(*loop.header)) if is_known else _PASSES


def has_loop(ops: Sequence[Op]) -> bool:
    return any(op.is_loop or callee_of(op) for op in inside(ops))


class Fitting:
    def __init__(self, body: Block, returned: object, gradients: object = ()) -> None:
        self._gradients = set(values_in(gradients))
        self.aliases = Aliases(body)
        self.results = Results(self.aliases, returned)
        self._returned = set(values_in(returned))
        self.obstacles: list[tuple[Position, str]] = []
        self._fits: dict[Op, bool] = {}
        # Kernels lay new arrays out in C's order, which need not be NumPy's choice.
        calls = [(op.args, op.kwargs) for op in body.walk() if any(map(is_mutable, op.results))]
        options = [x.upper() for x in trees.leaves(calls) if type(x) is str]
        self.depends_on_layout = "K" in options or "A" in options
        self._adopt_tapes([op for op in body.walk() if op.target is LIST and self._is_used_as_tape(op)])

    def _adopt_tapes(self, lists: list[Op]) -> None:
        """Only for those that a kernel can empty: Python pops a stack far more slowly than a list."""
        kinds = [made.result.type for made in lists]
        for made, kind in zip(lists, kinds):
            made.result.type = ListOf(kind.element, is_tape=True)
        if not all(self.fits(self._last_use(made)) for made in lists):
            for made, kind in zip(lists, kinds):
                made.result.type = kind
            self._fits.clear()

    def _is_used_as_tape(self, made: Op) -> bool:
        """Whether a list of arrays is filled and then emptied, as the tapes of an inner derivative are."""
        kind, uses = made.result.type, self.aliases.uses[made.result]
        if made.args or kind.is_tape or not getattr(kind.element, "ndim", 0):
            return False
        if [getattr(use, "target", None) for use in uses] != [list.append, list.pop]:
            return False
        return len({outermost(use, made.block) for use in uses}) == 2

    def fits(self, op: Op) -> bool:
        if op not in self._fits:
            try:
                self._check(op)
                self._fits[op] = True
            except Exception as reason:
                require_expected(reason)
                self._fits[op] = False
                self.note(op, reason)
        return self._fits[op]

    def note(self, op: Op, reason: Exception) -> None:
        if str(reason) and op.position and any(each.is_loop for each in (op, *op.block.enclosing())):
            self.obstacles.append((op.position, " ".join(str(reason).split())))

    def _check(self, op: Op) -> None:
        if op in self.results.left_to_numpy:
            raise Unsupported(self.results.left_to_numpy[op])
        for value in (*op.operands(), *op.results):
            if not is_list(value):
                crossing(value.type)
                if is_mutable(value) and not ndim(value) and self.aliases.is_written(value):
                    raise Unsupported("an array of no axes that is written to")
            elif op.blocks or not (isinstance(value.type.element, Numeric) or self._is_own_tape(value)):
                raise Unsupported("a list of unknown items")
            elif value.type.is_tape and self._is_used_twice(value):
                raise Unsupported("a tape that is used in several places")
            elif getattr(value.type.element, "ndim", 0) and not value.type.shares_items:
                self._check_list_of_arrays(op, value)
        if op.target in NEW_LISTS and not (self._stays_here(op.result) or self._may_be_returned(op.result)):
            raise Unsupported("a new list")
        if (callee := callee_of(op)) and callee.role in (Role.FORWARD, Role.BACKWARD) and not self._gradients:
            raise Unsupported("a recursive function in a gradient that is not one kernel")
        if not op.blocks:
            if (why := refusal(op)) and not can_be_called_back(op):
                raise Unsupported(why)
            return
        arms = [block for block in op.blocks if not (op.target is IF and raises(block))]
        if not arms or not all([self.fits(inner) for block in arms for inner in block.ops]):
            raise Unsupported("")
        for result in op.results:
            classes(result.type)
        if op.is_loop:
            self._check_loop(op)

    def _check_loop(self, loop: Op) -> None:
        body = loop.blocks[0]
        if gain(body) < 0:
            for position, why in called_back(body):
                self.obstacles.append((position, why))
            raise Unsupported("")

    def _stays_here(self, items: Value) -> bool:
        """Whether a list is made by this function, and not returned."""
        return bool(made_by(items, *NEW_LISTS)) and all(isinstance(use, Op) for use in self.aliases.uses[items])

    def _may_be_returned(self, items: Value) -> bool:
        """Whether it is a list of gradients, which nobody else knows by its identity."""
        is_returned = self.aliases.uses[items][-1] is items.block and items in self._gradients
        return is_returned and bool(made_by(items, *NEW_LISTS))

    def _is_own_tape(self, items: Value) -> bool:
        """Only then can it hold objects, whose keys last for one call."""
        return items.type.is_mirrored and self._stays_here(items)

    def _is_used_twice(self, tape: Value) -> bool:
        targets = [use.target for use in self.aliases.uses[tape] if isinstance(use, Op)]
        return len(set(targets)) < len(targets) or not set(targets) <= {list.append, list.pop}

    def _check_list_of_arrays(self, op: Op, items: Value) -> None:
        """A stack holds copies, so nothing may be written to while it is both in the list and outside it."""
        is_taken = op.target is operator.getitem or (op.target is list.pop and items.type.is_tape)
        is_stale = any(self.aliases.changes_after(item, op) for item in kept_by(op))
        # A list that is changed comes back with copies of all its items, which its owner could tell from their own.
        is_callers = items in self._returned or not made_by(items, *NEW_LISTS)
        is_rewritten = is_callers and op.is_users and op.target in (operator.setitem, list.pop)
        if is_stale or is_rewritten or (is_taken and self.aliases.is_written(op.result)):
            raise Unsupported("this use of a list of arrays")

    def can_join(self, op: Op) -> bool:
        """Whether `op` can be part of a run. Outside loops, Python's own lists are quicker than conversions."""
        if not self.fits(op):
            return False
        lists = [(each, value) for each in inside([op]) for value in each.operands() if is_list(value)]
        converted = [value for each, value in lists if not value.type.is_tape and each.target is not list.append]
        if converted and any(outer.is_loop for outer in op.block.enclosing()):  # That would happen on each pass.
            return False
        return all(self._stays_here(value) for _, value in lists) or has_loop([op])

    def runs(self, block: Block) -> list[tuple[bool, list[Op]]]:
        """The stretches of a block, and whether each can be a kernel. One cannot make a list for others to use."""
        joining = set(filter(self.can_join, block.ops))
        while True:
            runs = [(joins, list(ops)) for joins, ops in itertools.groupby(block.ops, joining.__contains__)]
            made = [(op, ops) for joins, ops in runs if joins for op in ops if op.target in NEW_LISTS]
            shared = [op for op, ops in made if self._last_use(op) not in ops]
            if not shared:
                return runs
            joining.difference_update(shared)

    def _last_use(self, made: Op) -> Op:
        return outermost([made, *self.aliases.uses[made.result]][-1], made.block) or made
