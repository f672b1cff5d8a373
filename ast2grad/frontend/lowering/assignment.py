"""Assignment to any target: a name, an item, an attribute, or several of them at once."""

from __future__ import annotations

import operator

import gast

from ...errors import NotStatic
from ...ir import inference
from ...ir.nodes import Value, ndim
from ...support import trees
from ..operators import BINARY, Binary
from ..steps import is_temporary
from ..values import Borrowed, Instance, Term, real
from . import arrays, attributes, classes, iteration, lists, subscripts, variables
from .arithmetic import augmented
from .conditionals import INDIRECT, resolved
from .state import Lowering


def assign(low: Lowering, target: gast.AST, value: Term) -> None:
    if isinstance(target, gast.Name):
        if not is_temporary(target.id):
            value = low.storable(value)
            if type(value) is Value and not value.name and (low.is_users or low.is_generated):
                value.name = target.id
        variables.bind(low, target.id, value)
    elif isinstance(target, gast.Subscript):
        owner, index = low.evaluate(target.value), low.evaluate(target.slice)
        low.locate(target)
        resolved(low, lambda _, owner: subscripts.store(low, owner, index, value), owner)
    elif isinstance(target, gast.Attribute):
        resolved(low, lambda _, owner: attributes.assign(low, owner, target.attr, value), low.evaluate(target.value))
    elif isinstance(value, INDIRECT):
        resolved(low, assign, target, value)
    else:
        for part, item in zip(target.elts, _unpacked_for(low, target, value)):
            assign(low, part.value if isinstance(part, gast.Starred) else part, item)


def _unpacked_for(low: Lowering, target: gast.AST, value: Term) -> list[Term]:
    stars = [k for k, part in enumerate(target.elts) if isinstance(part, gast.Starred)]
    if not stars:
        return iteration.unpacked(low, value, len(target.elts))
    items, start = iteration.listed(low, value), stars[0]
    stop = len(items) - (len(target.elts) - start - 1)
    if stop < start:
        raise NotStatic("too few values are unpacked")
    return [*items[:start], lists.new_list(low, target, items[start:stop]), *items[stop:]]


def augmented_assignment(low: Lowering, node: gast.AST) -> None:
    target, function = node.target, BINARY[type(node.op)].function
    if isinstance(target, gast.Attribute):
        _update_attribute(low, node, function)
    elif isinstance(target, gast.Subscript):
        _update_item(low, node, function)
    else:
        old, value = low.evaluate(target), low.evaluate(node.value)
        low.locate(node)
        assign(low, target, _augmented(low, old, function, value))


def _augmented(low: Lowering, old: Term, function: Binary, value: Term) -> Term:
    if isinstance(old, Borrowed) and function is operator.add and not ndim(value):
        low.call(attributes.attribute(low, old, "extend"), (value,), {})
        return old
    return resolved(low, augmented, old, function, value)


def _update_item(low: Lowering, node: gast.AST, function: Binary) -> None:
    owner, index = low.evaluate(node.target.value), low.evaluate(node.target.slice)
    low.locate(node.target)
    owner = low.outside.copy_of(owner) if isinstance(owner, Borrowed) else owner
    index = arrays.index(low, index) if ndim(owner) else index
    mark, old = len(low.block.ops), subscripts.subscript(low, owner, index)
    value = low.evaluate(node.value)
    low.locate(node)
    # The element is read before the right-hand side runs, which matters only if that writes to something.
    is_quiet = not any(op.blocks or not op.results for op in low.block.ops[mark:])
    if ndim(owner) and inference.is_basic(index) and (ndim(old) or is_quiet):
        if old is not owner and type(old) is Value and old.op:
            old.op.is_users = False  # The update makes the same check on the index.
        arrays.update(low, owner, index, function, value)
        return
    new = _augmented(low, old, function, value)
    if new is not old or not isinstance(owner, (list, dict)):
        subscripts.store(low, owner, index, new)


def _update_attribute(low: Lowering, node: gast.AST, function: Binary) -> None:
    owner, name = low.evaluate(node.target.value), node.target.attr
    old, value = attributes.attribute(low, owner, name), low.evaluate(node.value)
    low.locate(node)
    new = _augmented(low, old, function, value)
    held = owner.fields if isinstance(owner, Instance) else trees.attributes(real(owner))
    is_unchanged = new is old and name in held and attributes.attribute(low, owner, name) is old
    if not is_unchanged or not classes.class_of(owner) or classes.defines(owner, "__setattr__"):
        attributes.assign(low, owner, name, new)
