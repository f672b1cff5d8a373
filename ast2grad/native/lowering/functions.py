"""Lowering a kernel, and the routines that it calls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...ir.nodes import LIST, Block, Callee, Function, Op, Role, Value, is_list, ndim
from ...ir.types import Type
from ...loops.expressions import ADDRESS, INT, ZERO, DType, Expr, Var, cast
from ...loops.statements import Allocate, Bind, Buffer, Place, Procedure, Store
from ...support import trees
from ..callbacks import Callback
from ..signals import Assumption, Unsupported
from .code import Wrong
from .crossing import sent, words_for
from .routines import (
    FIRST_ADDRESS,
    TABLE_WORDS,
    callee_of,
    count_call,
    from_words,
    in_arena,
    new_record,
    read_record,
    word_of,
    words_as,
)
from .translator import Layout, Translator, refusal
from .values import Lowered, Stored, list_type
from .variables import NotDense


@dataclass
class Translation:
    """The procedure takes the words of each argument, and then `addresses`.

    It gives those of each result, and then those of each list argument. `written` numbers the arrays that it writes to.
    """

    procedure: Procedure
    routines: list[Procedure]
    addresses: list[int]
    slot_count: int
    callbacks: list[Callback]
    written: dict[int, Buffer]
    lists: dict[int, int]  # The first of the two slots of each list argument.


def translate(function: Function, layouts: Sequence[Layout], assumed: frozenset[Assumption]) -> Translation:
    strided: set[Value] = set()
    while True:
        try:
            return _Kernel(function.body, assumed, strided).function(function, layouts)
        except NotDense as error:
            strided.update(error.args)
        except Wrong as error:
            assumed -= {error.assumption}


class _Kernel(Translator):
    def function(self, function: Function, layouts: Sequence[Layout]) -> Translation:
        body = function.body
        params = self.parameters(body.params, layouts)
        written = {k: self.stored(param).buffer for k, param in enumerate(body.params) if param in self.written}
        lists = {k: self.listed(param).data.slot for k, param in enumerate(body.params) if is_list(param)}
        self._keep_what_calls_refer_to(body)
        self.block(body)
        results = [
            word for value in (*body.yields[0], *(body.params[k] for k in lists)) for word in sent(self, value)[0]
        ]
        self._lower_routines()
        procedure = Procedure(function.name, [*params, *self.addresses.values()], self.code.blocks[0], results)
        return Translation(
            procedure, self.routines.procedures, list(self.addresses), self.slot_count, self.callbacks, written, lists
        )

    def _keep_what_calls_refer_to(self, body: Block) -> None:
        popped: set[Value] = set()
        for op in body.walk():
            if op.target is list.pop and op.args[0].type.is_tape:
                popped.add(self.group(op.result))
            if popped.intersection(groups := list(map(self.group, _referred_to_by(op)))):
                raise Unsupported("a recursive function that is given an array from a tape")
            self.referred.update(groups)

    def _lower_routines(self) -> None:
        routines = self.routines
        while len(routines.procedures) < len(routines.names):
            (callee, kinds), name = list(routines.names.items())[len(routines.procedures)]
            routine = _Routine(self, callee)
            routines.procedures.append(routine.procedure(name, kinds))
            self.slot_count = routine.slot_count
        if routines.names:
            words = [*[ZERO] * FIRST_ADDRESS, *(cast(address, INT) for address in self.addresses.values())]
            stores = [Store(word_of(routines.table, k), word) for k, word in enumerate(words[:TABLE_WORDS])]
            self.code.blocks[0][:0] = [Allocate(routines.table), *stores]


def _referred_to_by(op: Op) -> list[Value]:
    callee = callee_of(op)
    return list(filter(ndim, op.args)) if callee and callee.role is Role.FORWARD else []


class _Routine(Translator):
    """Its arrays may overlap, and have any strides."""

    def __init__(self, kernel: _Kernel, callee: Callee) -> None:
        self.definition = callee.routine.definitions[callee]
        self.body = body = self.definition.body
        super().__init__(body, kernel.assumed - {Assumption.SEPARATE}, kernel.strided)
        self.addresses, self.slot_count = kernel.addresses, kernel.slot_count
        self.routines.names, self.table = kernel.routines.names, self.routines.table
        self.heads: dict[Value, Place] = {}  # The cell with the last record of each tape.
        is_forward = callee.role is Role.FORWARD
        self.result = body.yields[0][0] if is_forward else body.yields[0]
        self.saved: Sequence[Value] | None = body.yields[0][1] if is_forward else None
        ops = list(body.walk())
        kept = [*(self.saved or ()), *(op.args[1] for op in ops if op.target is list.append)]
        self.referred.update(map(self.group, (*filter(ndim, kept), *(x for op in ops for x in _referred_to_by(op)))))
        self.group.unite(
            [*filter(ndim, body.params), *(op.result for op in ops if _pops_an_array(op, self.definition))]
        )
        for groups in (self.changing, self.referred, self.returned):
            groups.update(list(map(self.group, groups)))

    def procedure(self, name: str, kinds: Sequence[Type]) -> Procedure:
        params, count = [Var("calls_at", ADDRESS)], self.definition.saved
        self.code.add(Bind(self.table, params[0]))
        self.table.holds_addresses = True
        count_call(self, self.table)
        if count is not None:
            params += Var("saved", INT), Var("unused", ADDRESS)
            self._restore(params[1], self.body.params[:count])
        given = self.body.params[count or 0 :]
        params += self.parameters(given, [Layout(0, (None,) * ndim(x)) for x in given if ndim(x)])
        self.block(self.body)
        leaves = list(trees.leaves(self.result))
        outside = {self.group(param) for param in self.body.params if ndim(param)}
        for leaf in leaves:  # The caller takes each array for a new one.
            if ndim(leaf) and self.group(leaf) in outside:
                self.values[leaf] = self.copy(self.array(leaf), leaf)
        results = [word for leaf, kind in zip(leaves, kinds) for word in words_as(self, leaf, Value(kind))]
        if self.saved is not None:
            words = [word for x in self.saved for word in self._words(x)]
            results += new_record(self, self.table, words), cast(ZERO, ADDRESS)
        return Procedure(name, params, self.code.blocks[0], results, is_recursive=True)

    def _words(self, value: Value) -> list[Expr]:
        return [self.code.load(self.heads[value])] if value in self.heads else sent(self, self._not_a_list(value))[0]

    def _not_a_list(self, value: Value) -> Value:
        if is_list(value):
            raise Unsupported("a recursive function that saves a list")
        return value

    def _restore(self, start: Expr, values: Sequence[Value]) -> None:
        fields = [
            [Var(x.name, INT)] if is_list(x) and x.type.is_tape else words_for(self._not_a_list(x)) for x in values
        ]
        words = iter(read_record(self, start, [word for each in fields for word in each]))
        for value, each in zip(values, fields):
            own = [next(words) for _ in each]
            if is_list(value):
                self._start_tape(value, own[0])
            else:
                self.values[value] = from_words(self, value, own, self.group(value))

    def _start_tape(self, tape: Value, head: Expr) -> None:
        self.heads[tape] = cell = self.code.cell(tape.name, INT, head)
        cell.buffer.holds_addresses = True

    def operation(self, op: Op) -> Sequence[Lowered]:
        code, tape = self.code, next((x for x in (*op.args[:1], *op.results) if is_list(x) and x.type.is_tape), None)
        if tape is None:
            if why := refusal(op):
                raise Unsupported(why)
            return super().operation(op)
        item = Value(list_type(tape).element or tape.type, op.results[0].name if op.results else "")
        if op.target is LIST:
            self._start_tape(tape, ZERO)
        elif op.target is list.copy:
            self.heads[op.result] = self.heads[tape]
        elif op.target is list.append:
            words = [code.load(self.heads[tape]), *words_as(self, op.args[1], item)]
            code.store(self.heads[tape], new_record(self, self.table, words))
        else:
            earlier, *words = read_record(self, code.load(self.heads[tape]), [Var("earlier", INT), *words_for(item)])
            code.store(self.heads[tape], earlier)
            return [from_words(self, item, words, self.group(op.result))]
        return ()

    def address(self, address: int, name: str) -> Expr:
        super().address(address, name)
        if (place := FIRST_ADDRESS + list(self.addresses).index(address)) >= TABLE_WORDS:
            raise Unsupported("a recursive function that calls so many of NumPy's")
        return cast(self.code.load(word_of(self.table, place), name), ADDRESS)

    def lasting(self, shape: Sequence[Expr], dtype: DType, name: str, group: Value) -> Stored | None:
        buffer = Buffer(name, dtype, shape, group)
        self.code.add(Bind(buffer, cast(in_arena(self, self.table, buffer.byte_count), ADDRESS)))
        return Stored.of(buffer)


def _pops_an_array(op: Op, definition: Function) -> bool:
    return definition.saved is not None and op.target is list.pop and bool(ndim(op.result))
