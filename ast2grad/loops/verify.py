"""Checking that a procedure is well formed. One that is not could print as code that reads the wrong memory."""

from __future__ import annotations

from .expressions import ADDRESS, BOOL, INT, OPERATORS, Apply, Expr, Var, parts
from .statements import Bind, Block, Check, Definition, For, If, Let, Load, Procedure, Statement, Store, held_as


class Malformed(Exception):
    """A fault of the compiler's."""


def verify(procedure: Procedure) -> None:
    exprs: list[Expr] = list(procedure.results)
    scope = _verify_block(procedure.body, set(procedure.params), set(procedure.params), exprs)
    _require(all(result.free <= scope for result in procedure.results), "a result is not defined")
    for expr in parts(exprs):
        if isinstance(expr, Apply):
            count, kinds = OPERATORS[expr.operator]
            alike = expr.operands[expr.operator in ("select", "advance") :]
            _require(len(expr.operands) == count and alike[-1].dtype.kind in kinds, f"misuse of {expr.operator}")
            _require(len({each.dtype for each in alike}) == 1, f"the operands of {expr.operator} differ in type")
        else:
            _require(all(factor.dtype == INT for factor in expr.operands), "a polynomial of other than integers")


def _verify_block(block: Block, scope: set[Var], defined: set[Var], exprs: list[Expr]) -> set[Var]:
    for statement in block:
        what = type(statement).__name__
        exprs += statement.inputs()
        for expr in statement.inputs():
            _require(expr.free <= scope, f"{what} uses {[each.name for each in expr.free - scope]} out of scope")
        _require(_is_well_typed(statement), f"{what} has operands of the wrong types")
        indices = [statement.index] if isinstance(statement, For) else []
        _require(defined.isdisjoint([*statement.outputs(), *indices]), f"{what} defines a variable again")
        defined.update(statement.outputs(), indices)
        for inner in statement.blocks():
            _verify_block(inner, scope.union(indices), defined, exprs)
        scope.update(statement.outputs())
    return scope


def _is_well_typed(statement: Statement) -> bool:
    match statement:
        case Let(var, value):
            return var.dtype == value.dtype
        case Load() | Store():
            buffer, subscripts = statement.place
            number = statement.var if isinstance(statement, Load) else statement.value
            is_whole = len(subscripts) == len(buffer.shape) and all(at.dtype == INT for at in subscripts)
            return is_whole and number.dtype == held_as(buffer.element)
        case Check() | If():
            return all(expr.dtype == BOOL for expr in statement.inputs())
        case For(index):
            return index.count.dtype == INT
        case Definition(buffer):
            is_placed = not isinstance(statement, Bind) or statement.address.dtype == ADDRESS
            return is_placed and all(expr.dtype == INT for expr in buffer.layout)
    return True


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise Malformed(fault)
