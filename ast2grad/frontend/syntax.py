"""Making syntax nodes."""

from __future__ import annotations

from collections.abc import Callable

import gast

_CONSTRUCTS = {
    "Set": "a set",
    "SetComp": "a set comprehension",
    "ClassDef": "a class statement",
    "TryStar": "except*",
    "TemplateStr": "a template string",
}
_PLACE = ("lineno", "col_offset", "end_lineno", "end_col_offset")


def name(identifier: str, context: type = gast.Load) -> gast.AST:
    return gast.Name(identifier, context(), None, None)


def constant(value: object) -> gast.AST:
    return gast.Constant(value, None)


def assign(target: gast.AST, value: gast.AST) -> gast.AST:
    return gast.Assign([target], value, None)


def function_def(label: str, parameters: gast.AST, body: list[gast.AST]) -> gast.AST:
    definition = gast.FunctionDef(name=label, args=parameters, body=body, decorator_list=[], type_params=[])
    definition.returns = definition.type_comment = None
    return definition


def located(node: gast.AST, like: gast.AST) -> gast.AST:
    """`node`, in which each new part has been given the place of `like`."""
    pending = [node]
    for part in pending:
        is_new = getattr(part, "lineno", None) is None
        if is_new and "lineno" in part._attributes:
            vars(part).update({key: getattr(like, key) for key in _PLACE})
        if is_new or part is node or not isinstance(part, gast.stmt):
            pending += gast.iter_child_nodes(part)
    return node


def cloned(node: gast.AST, is_left_empty: Callable[[list[gast.AST]], bool] = lambda _: False) -> gast.AST:
    """A copy of a syntax tree or a list of them, several times as quick as `copy.deepcopy`."""
    if type(node) is list:
        return [] if is_left_empty(node) else [cloned(item, is_left_empty) for item in node]
    if not isinstance(node, gast.AST):
        return node
    twin = node.__new__(type(node))
    vars(twin).update({key: cloned(value, is_left_empty) for key, value in vars(node).items()})
    return twin


def construct(node: gast.AST) -> str:
    """What a user would call a piece of syntax."""
    return _CONSTRUCTS.get(type(node).__name__, "syntax that the compiler leaves to the interpreter")
