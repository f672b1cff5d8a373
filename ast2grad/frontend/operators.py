"""Python's operators: their syntax nodes, symbols, functions and special methods."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import gast

Binary = Callable[..., object]


class Operator(NamedTuple):
    node: str
    symbol: str
    function: Callable[..., Any]
    method: str
    reflected: str = ""
    in_place: Callable[..., Any] | None = None


def _table(*operators: Operator) -> dict[type, Operator]:
    return {getattr(gast, each.node): each for each in operators}


def _binary(node: str, symbol: str, name: str) -> Operator:
    function, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"i{name}")
    return Operator(node, symbol, function, f"__{name}__", f"__r{name}__", in_place)


BINARY = _table(
    _binary("Add", "+", "add"),
    _binary("Sub", "-", "sub"),
    _binary("Mult", "*", "mul"),
    _binary("Div", "/", "truediv"),
    _binary("FloorDiv", "//", "floordiv"),
    _binary("Mod", "%", "mod"),
    _binary("Pow", "**", "pow"),
    _binary("MatMult", "@", "matmul"),
    _binary("BitAnd", "&", "and"),
    _binary("BitOr", "|", "or"),
    _binary("BitXor", "^", "xor"),
    _binary("LShift", "<<", "lshift"),
    _binary("RShift", ">>", "rshift"),
)
COMPARISONS = _table(
    Operator("Lt", "<", operator.lt, "__lt__", "__gt__"),
    Operator("LtE", "<=", operator.le, "__le__", "__ge__"),
    Operator("Gt", ">", operator.gt, "__gt__", "__lt__"),
    Operator("GtE", ">=", operator.ge, "__ge__", "__le__"),
    Operator("Eq", "==", operator.eq, "__eq__", "__eq__"),
    Operator("NotEq", "!=", operator.ne, "__ne__", "__ne__"),
)
UNARY = _table(
    Operator("USub", "-", operator.neg, "__neg__"),
    Operator("UAdd", "+", operator.pos, "__pos__"),
    Operator("Invert", "~", operator.invert, "__invert__"),
    Operator("Not", "not", operator.not_, "__bool__"),
)
