"""`vmap`."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from ..codegen.module import with_users_lines
from ..compiler.cache import program_for
from ..compiler.maps import MapRequest
from ..compiler.nesting import Derived
from ..compiler.undoing import Undone, undoing
from ..dynamic import links
from ..dynamic.interpreter import ambient
from ..errors import Ast2GradError, NotStatic, Position
from ..frontend.lowering import Lowering
from ..frontend.lowering.handlers import handles
from ..optimize.marks import holds_nan
from ..runtime import stacked
from ..support import axes, trees
from ..support.interception import intercepted
from .base import P, Transformed, definition_of
from .options import Distributor, Options, runs_directly
from .taped import followed

Mapped = list[tuple[trees.Path, Any, int]]

# The mesh of the transform around this code. No map compiles under one, since its loop would run whole on each rank.
_enclosing_mesh: contextvars.ContextVar[Distributor | None] = contextvars.ContextVar("enclosing_mesh", default=None)


@contextlib.contextmanager
def maps_on(mesh: Distributor | None) -> Iterator[None]:
    token = _enclosing_mesh.set(mesh)
    try:
        yield
    finally:
        _enclosing_mesh.reset(token)


class Map(Transformed):
    as_a_loop: MapRequest | None = None

    def __init__(self, function: Callable[..., Any], in_axes: axes.Axes, out_axes: axes.Axes, options: Options) -> None:
        super().__init__(function, options, "vmap")
        self.in_axes, self.out_axes = trees.map_leaves(_plain_axis, (in_axes, out_axes))
        if options.mode == "source" and options.mesh is None:
            self.as_a_loop = MapRequest(self.in_axes, self.out_axes)

    @property
    def request(self) -> MapRequest | None:  # type: ignore[override]
        return self.as_a_loop if _enclosing_mesh.get() is None else None

    @intercepted
    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        if mesh := _enclosing_mesh.get() or self.options.mesh:
            return mesh._transforms().vmap(self, mesh, args, kwargs)
        if runs_directly(self.options):
            result = self._by_generated_code(args, kwargs)
        elif self.request and (run := ambient()) and run.level:
            result = links.call(run.level, self, (args, kwargs))
        else:
            result = NotImplemented
        return self._by_loop(args, kwargs) if result is NotImplemented else result

    def unspread(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        """The call as one process makes it."""
        with maps_on(None):
            return Map(self.function, self.in_axes, self.out_axes, replace(self.options, mesh=None))(*args, **kwargs)

    def _by_generated_code(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        found = program_for(self, args, kwargs, is_final=True)
        if found is None or found[0].refusal or not found[0].has_separate_memory(found[1]):
            return NotImplemented
        program, inputs = found
        try:
            if hasty := program.hasty_primal(self.options.backend):
                result = hasty.functions[0](*inputs)
                if not holds_nan(filter(trees.is_floating, trees.leaves(result))):
                    return result
            if isinstance(module := program.primal(self.options.backend), NotStatic):
                return NotImplemented
            run = module.functions[0]
            return (undoing(run, [inputs[k] for k in program.written]) if program.is_speculative else run)(*inputs)
        except Undone:
            return NotImplemented
        except Exception as error:
            with_users_lines(error)
            raise

    def _by_loop(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        mapped = self.mapped_arguments(args, kwargs)
        arrays = {path: followed(np.moveaxis, leaf, axis, 0) if axis else leaf for path, leaf, axis in mapped}
        results = []
        for k in range(len(next(iter(arrays.values())))):
            items = {path: followed(operator.getitem, array, k) for path, array in arrays.items()}
            own, named = axes.replaced((args, kwargs), items, trees.children, trees.with_children)
            result = followed(functools.partial(self.function, **named) if named else self.function, *own)
            results.append(trees.map_numbers(_as_it_is_now, trees.frozen(result)))
        return self.stacked_results(results)

    def mapped_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Mapped:
        mapped = list(axes.matched((self.in_axes, 0), (args, kwargs), trees.children, axes.argument))
        place, remedy = definition_of(self.function), "Give in_axes=None for what the items share."
        if not mapped:
            raise Ast2GradError("vmap has no argument to map", place, "At least one needs an axis in in_axes.")
        for path, leaf, axis in mapped:
            if not isinstance(leaf, np.ndarray) or not -leaf.ndim <= axis < leaf.ndim:
                has = (
                    f"has the shape {np.shape(leaf)}"
                    if isinstance(leaf, np.ndarray) or np.isscalar(leaf)
                    else f"is a {type(leaf).__name__}"
                )
                raise Ast2GradError(f"vmap cannot map axis {axis} of {axes.argument(path)}, which {has}", place, remedy)
            if leaf.shape[axis] != mapped[0][1].shape[mapped[0][2]]:
                both = [
                    f"{axes.argument(own)} has the shape {x.shape} and the axis {k}"
                    for own, x, k in (mapped[0], (path, leaf, axis))
                ]
                raise Ast2GradError(f"the batch sizes of vmap differ: {both[0]}, but {both[1]}", place, remedy)
            if not leaf.shape[axis]:
                raise Ast2GradError(f"vmap has no items: {axes.argument(path)} has the shape {leaf.shape}", place)
        return mapped

    def stacked_results(self, results: Sequence[Any]) -> object:
        place, each = definition_of(self.function), [dict(trees.walk(result)) for result in results]
        own_axes = {
            path: axis for path, _, axis in axes.matched(self.out_axes, results[0], trees.children, axes.result)
        }
        if differing := [k for k, leaves in enumerate(each) if leaves.keys() != each[0].keys()]:
            raise Ast2GradError(
                f"vmap cannot stack the results for items 0 and {differing[0]}, which have other parts", place
            )
        stacks = {}
        for path, first in each[0].items():
            column, name = [leaves[path] for leaves in each], axes.result(path)
            if path not in own_axes:
                require_shared(column, name, place)
            elif not -np.ndim(first) - 1 <= own_axes[path] <= np.ndim(first):
                raise Ast2GradError(
                    f"vmap cannot stack {name}, whose shape is {np.shape(first)}, along axis {own_axes[path]}", place
                )
            else:
                stack = followed(stacked, column, name)
                stacks[path] = followed(np.moveaxis, stack, 0, own_axes[path]) if own_axes[path] else stack
        return axes.replaced(results[0], stacks, trees.children, trees.with_children)


def require_shared(values: Sequence[ArrayLike], name: str, place: Position | None) -> None:
    first = values[0]
    if not all(np.array_equal(first, other, equal_nan=trees.is_floating(first)) for other in values):
        raise Ast2GradError(f"{name} has no axis in out_axes, but differs between the items of vmap", place)


def _plain_axis(axis: object) -> object:
    return int(axis) if isinstance(axis, np.integer) else axis


def _as_it_is_now(number: object) -> object:
    """A later item may write to the array that this one returned."""
    return followed(np.copy, number) if isinstance(number, np.ndarray) else number


@overload
def vmap(
    f: Callable[P, Any], in_axes: axes.Axes = 0, out_axes: axes.Axes = 0, **options: object
) -> Callable[..., Any]: ...
@overload
def vmap(
    f: None = None, in_axes: axes.Axes = 0, out_axes: axes.Axes = 0, **options: object
) -> Callable[[Callable[P, Any]], Callable[..., Any]]: ...
def vmap(
    f: Callable[..., Any] | None = None, in_axes: axes.Axes = 0, out_axes: axes.Axes = 0, **options: object
) -> Any:
    """A function that gives the results of `f` for each slice of its arguments, stacked. It means exactly that loop.

    An axis is an int, None for what the items share, or a nest of those. Keyword arguments are mapped along axis 0.
    With `mesh=`, here or on a transform around it, each rank runs a share of the items.
    """
    if f is None:
        return functools.partial(vmap, in_axes=in_axes, out_axes=out_axes, **options)
    return Map(f, in_axes, out_axes, Options.of(f, options))


@handles(vmap)
def _in_compiled_code(low: Lowering, _: object, f: object, in_axes: object = 0, out_axes: object = 0) -> Derived:
    mesh = _enclosing_mesh.get()
    low.externals.require(f"({low.externals.constant(_enclosing_mesh)}.get() is None) == {mesh is None}")
    if mesh is not None:
        raise NotStatic("it calls vmap, whose items are spread over the ranks")
    return Derived(f, MapRequest(*low.fixed((in_axes, out_axes))))
