"""Using the value that was last stored in a place, or loaded from it, instead of loading it again.

With `dead`, this is what turns an array into scalars: once no load of it is left, its stores and its memory go.
"""

from __future__ import annotations

from collections.abc import Iterable

from ..dependence import Access, are_apart, own_accesses
from ..expressions import Const, Expr, Var, substituted
from ..statements import Block, Let, Load, Place, Procedure, Statement, Store, combined, walk

Known = dict[object, dict[Place, Expr]]  # By region.


def forward_values(procedure: Procedure) -> None:
    forwarder = _Forwarder()
    forwarder.block(procedure.body, {}, {})
    procedure.results = list(map(forwarder.replaced, procedure.results))


class _Forwarder:
    def __init__(self) -> None:
        self._values: dict[Var, Expr] = {}
        self._done: dict[Expr, Expr] = {}

    def replaced(self, expr: Expr) -> Expr:
        return substituted(expr, self._values, self._done)

    def block(self, block: Block, known: Known, names: dict[Expr, Var]) -> None:
        kept: Block = []
        unread: dict[Place, Store] = {}
        overwritten: set[Statement] = set()
        for statement in block:
            statement.rewrite(self.replaced)
            if isinstance(statement, Let):
                if (found := self._named(statement.value, statement.var, names, kept)) is not statement.var:
                    self._values[statement.var] = found
                continue
            if isinstance(statement, (Load, Store)):
                place = statement.place
                held = known.setdefault(place.buffer.region, {})
            if isinstance(statement, Load) and place in held:
                self._values[statement.var] = held[place]
                continue
            if isinstance(statement, Store) and statement.operator and place in held:
                statement = Store(place, combined(statement.operator, held[place], statement.value))
            accesses = [access for each in walk([statement]) for access in own_accesses(each)]
            is_nest = bool(statement.blocks())
            _forget(known, accesses, is_nest)
            for inner in statement.blocks():
                self.block(inner, {region: dict(places) for region, places in known.items()}, dict(names))
            if accesses and not (isinstance(statement, Store) and not statement.operator):
                reads = {access.buffer.region for access in accesses}
                unread = {place: store for place, store in unread.items() if place.buffer.region not in reads}
            if isinstance(statement, Load):
                held[place] = statement.var
            elif isinstance(statement, Store) and not statement.operator:
                variable = Var(place.buffer.name, statement.value.dtype)
                held[place] = statement.value = self._named(statement.value, variable, names, kept)
                overwritten.update([unread[place]] if place in unread else [])
                unread[place] = statement
            kept.append(statement)
        block[:] = [statement for statement in kept if statement not in overwritten]

    def _named(self, value: Expr, variable: Var, names: dict[Expr, Var], block: Block) -> Expr:
        if isinstance(value, Const) or (isinstance(value, Var) and variable.least is None):
            return value
        if value not in names:
            names[value] = variable
            block.append(Let(variable, value))
        return names[value]


def _forget(known: Known, accesses: Iterable[Access], is_nest: bool) -> None:
    for access in accesses:
        if access.is_write and (held := known.get(access.buffer.region)):
            written = access._replace(subscripts=None) if is_nest else access
            for place in [place for place in held if not are_apart(Access(*place, False), written, set())]:
                del held[place]
