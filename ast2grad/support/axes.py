"""Which axis `vmap` maps for each leaf of its arguments and results."""

from collections.abc import Callable, Iterator
from typing import Any

from ..errors import Ast2GradError
from . import trees

Axes = Any  # An int, None for what is shared, or a nest of those that follows the tree as far as it goes.


def matched(
    axes: Axes, tree: object, split: trees.Split, name: Callable[[trees.Path], str], path: trees.Path = ()
) -> Iterator[tuple[trees.Path, Any, int]]:
    """Each leaf that is mapped, with its path and its axis."""
    if axes is None or tree is None:
        return
    items = split(tree)
    if isinstance(axes, int) and not isinstance(axes, bool):
        if items is None:
            yield path, tree, axes
        own = dict.fromkeys(items or (), axes)
    elif (own := trees.children(axes)) is None:  # type: ignore[assignment]
        raise Ast2GradError(f"an axis of vmap must be an int or None, or a nest of those, not {axes!r}")
    elif items is None or own.keys() != items.keys():
        has = "is no container" if items is None else f"has the items {list(items)}"
        raise Ast2GradError(f"vmap has the axes {axes!r} for {name(path)}, which {has}")
    for key, item in (items or {}).items():
        yield from matched(own[key], item, split, name, (*path, key))


def result(path: trees.Path) -> str:
    return "the result" + trees.subscripts(path)


def argument(path: trees.Path) -> str:
    """The name of a leaf of `(args, kwargs)`."""
    if len(path) < 2:
        return "the positional arguments"
    return f"argument {path[1]!r}" + trees.subscripts(path[2:])


def replaced(
    tree: object,
    leaves: dict[trees.Path, Any],
    split: trees.Split,
    rebuild: Callable[[Any, dict[Any, Any]], object],
    path: trees.Path = (),
) -> Any:
    """`tree` with other leaves at some paths. The parts that have none of those are shared."""
    if path in leaves:
        return leaves[path]
    if not any(each[: len(path)] == path for each in leaves):
        return tree
    items = split(tree) or {}
    return rebuild(tree, {key: replaced(item, leaves, split, rebuild, (*path, key)) for key, item in items.items()})
