"""A list of like objects from outside, read column by column, so that a loop over it can stay one loop.

`shots[i].data` becomes item `i` of an input that the guard gathers: `[shot.data for shot in shots]`. The guard says
what all the items are like, and not how many there are.
"""

from __future__ import annotations

from ...errors import NotStatic
from ...ir import types
from ...ir.nodes import Value
from ...support import trees
from ..externals import is_plain_object
from ..values import External, Row, Term
from . import lists
from .state import Lowering


def item_of(low: Lowering, column: External, index: Value) -> Term:
    externals, items = low.externals, column.value
    externals.gathered.add(externals.argument_holding(column))
    if not items:
        raise NotStatic("an empty list is looped over")
    first, cls = items[0], type(items[0])
    if types.of(first):
        item = lists.item(low, externals.list_input(column), index)
        item.name = column.hint if column.hint.isascii() and column.hint.isidentifier() else ""
        return item
    if not trees.is_number(first) and all(item is first for item in items):
        externals.require(f"all(item is {column.name}[0] for item in {column.name})")
        return externals.read(f"{column.name}[0]", first, column.hint)
    if set(map(type, items)) != {cls}:
        raise NotStatic("a list holds objects of several classes")
    externals.require(f"set(map(type, {column.name})) == {externals.constant({cls})}")
    if cls not in (tuple, dict):
        if not is_plain_object(first):
            raise NotStatic(f"a loop runs over a list of {cls.__name__}s")
        return Row(column, index, cls, low.block)
    keys, listing = (list(first), "list") if cls is dict else (len(first), "len")
    if not externals.decides(
        f"all({listing}(item) == {externals.constant(keys)} for item in {column.name})",
        all((list(item) if cls is dict else len(item)) == keys for item in items),
    ):
        raise NotStatic(f"a list holds {cls.__name__}s of several shapes")

    def part(key: Term) -> Term:
        hint = key if isinstance(key, str) else f"{column.hint}_{key}"
        parts = externals.column(f"item[{externals.constant(key)}]", column, [item[key] for item in items], hint)
        return item_of(low, parts, index)

    return externals.held({key: part(key) for key in first}) if cls is dict else tuple(map(part, range(len(first))))


def holds(low: Lowering, row: Row, name: str) -> bool:
    """Whether each of the objects has an attribute of its own by this name, and not just their class."""
    held = {name in trees.attributes(item) for item in row.column.value}
    if len(held) > 1 or (True in held and isinstance(getattr(row.cls, name, None), property)):
        raise NotStatic(f"the attribute {name} differs in kind from one item of a list to the next")
    if False in held:
        low.externals.require(f"not any({name!r} in getattr(item, '__dict__', ()) for item in {row.column.name})")
    return True in held


def attribute_of(low: Lowering, row: Row, name: str) -> Term:
    values = [getattr(item, name) for item in row.column.value]
    column = low.externals.column(f"getattr(item, {name!r})", row.column, values, name)
    # Outside any inner loop, which then has no list to keep it from being machine code.
    with low.inside(row.block if row.block in low.around else low.block):
        return item_of(low, column, row.index)
