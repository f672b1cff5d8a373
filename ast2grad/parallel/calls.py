"""What each transform does when it is given a mesh."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from ..compiler.nesting import Request
from ..dynamic import cotangents, memory
from ..errors import NotStatic, UnsupportedError
from ..ir.nodes import is_list
from ..runtime import adjoint_dtype
from ..support import trees
from ..support.interception import intercepted
from ..transforms import forward
from ..transforms.base import definition_of
from ..transforms.named import Params, without_cycles
from ..transforms.options import Argnums, Options, arranged
from ..transforms.reverse import Gradient
from .arrays import Sharded, map_sharded, sharded_in
from .channel import channel_of
from .claims import claims_on_tree
from .errors import LayoutError
from .maps import vmap as vmap
from .programs import Call, Match, RankGradient, RankTangent
from .runs import Gathered, Split, Whole, as_derivative, begin, forward_pass, generated, own

Arguments = tuple[tuple[int, ...], tuple[Any, ...], dict[str, Any]]  # The chosen positions, then the call's own.

_ANY_OUTPUT = Request("all", with_value=True, sum_outputs=True)


def gradient(df: Gradient, arguments: Arguments) -> Any:
    call = Call(df.function, df.wanted, df.options, *arguments, df.params)
    with channel_of(call.mesh).together():
        run = forward_pass(call, is_kept=False)
        return call.request.with_result(run.result, arranged(df.argnums, *run.pull()))


def compiled(df: Gradient, arguments: Arguments) -> RankGradient | NotStatic:
    """What this rank would run for `gradient`. The other ranks need not ask too."""
    call = Call(df.function, df.wanted, df.options, *arguments, df.params)
    match = call.match()
    return match.on(call.place, RankGradient) if isinstance(match, Match) else match


def vjp(
    function: Callable[..., Any],
    options: Options,
    arguments: Arguments,
    argnums: Argnums = "all",
    has_aux: bool = False,
    params: Params = None,
) -> tuple[Any, ...]:
    chosen, args, kwargs = arguments
    request = Request("all", with_value=True, has_aux=has_aux, sum_outputs=True)
    function = functools.partial(function, **kwargs) if kwargs else function
    with channel_of(options.mesh).together():
        run = forward_pass(Call(function, request, options, chosen, args, {}, params), is_kept=True)
    out, *aux = run.result if has_aux else (run.result,)
    return out, Pullback(run, trees.frozen(out), argnums), *aux


def value(function: Callable[..., Any], options: Options, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with channel_of(options.mesh).together():
        return forward_pass(Call(function, _ANY_OUTPUT, options, (), args, kwargs), is_kept=False).result


class Pullback:
    """Maps a cotangent of the whole output, which every rank gives, to those of the arguments."""

    def __init__(self, run: Split | Whole, out: object, argnums: Argnums) -> None:
        self._run, self._out, self._argnums = run, out, argnums

    @intercepted
    def __call__(self, d_out: object) -> Any:
        call = self._run.call
        with (channel := channel_of(call.mesh)).together():
            d_out = map_sharded(lambda x: own(call, x).gather(), d_out)
            channel.agree(claims_on_tree(call.mesh, "d_out", d_out), call.position)
            given = {path: d for path, _, d in cotangents.matched(self._out, d_out, "the cotangent d_out")}
            seeds = trees.mirror(self._out, lambda path, _: given.get(path))
            return arranged(None if self._argnums is None else "all", *self._run.pull(seeds))


class Recorded:
    """Stands in for a tape, from which a Jacobian takes a row at a time. The rows are whole."""

    has_custom_steps = True  # It cannot be transposed.
    outer = None

    def __init__(self, function: Callable[..., Any], options: Options, arguments: Arguments) -> None:
        out, self._pullback = vjp(function, options, arguments)
        self.tape, self._position = self, definition_of(function)
        self.result = trees.map_numbers(_distinct, out)
        self._zeros = map_sharded(Sharded.gather, self._pullback(None))
        self.variables = [leaf for _, leaf in trees.walk(self._zeros) if trees.is_number(leaf)]

    def pull_variables(self, seeds: list[tuple[Any, Any]]) -> list[Any]:
        given = {id(leaf): d for leaf, d in seeds}
        pulled = self._pullback(trees.mirror(self.result, lambda _, leaf: given.get(id(leaf))))
        return [leaf for _, leaf in trees.walk(map_sharded(Sharded.gather, pulled)) if trees.is_number(leaf)]

    def by_argument(self, by_variable: list[Any]) -> Any:
        remaining = iter(by_variable)
        return trees.mirror(self._zeros, lambda _, leaf: next(remaining) if trees.is_number(leaf) else None)

    def release_all(self) -> NoReturn:
        """Only `linearize` asks for this. Its forward products would need the transpose."""
        remedy = "Use jvp and vjp, which take mesh=."
        raise UnsupportedError("linearize does not work on a mesh", self._position, remedy)

    def close(self) -> None:
        del self._pullback


def _distinct(leaf: object) -> object:
    """A leaf's identity tells its place. It keeps its type, since it may be a part of `aux`."""
    return memory.Whole(leaf) if type(leaf) is int else trees.copy_number(leaf)


def jvp(function: Callable[..., Any], options: Options, args: Sequence[Any], tangents: Sequence[Any]) -> Any:
    chosen = tuple(i for i, tangent in enumerate(tangents) if tangent is not None)
    call = Call(function, _ANY_OUTPUT, options, chosen, tuple(args), {})
    with channel_of(call.mesh).together():
        found = begin(call, RankTangent, claims_on_tree(call.mesh, "tangents", tangents))
        if isinstance(found, NotStatic):
            whole = Gathered(call, found)
            tangents = map_sharded(lambda x: own(call, x).gather(), tangents)
            with whole.running():
                outcome = forward.jvp(function, whole.args, tangents, **vars(whole.options))
            return whole.agreed("the result", outcome)
        program, inputs = found
        given = _pieces_of_tangents(call, tangents)

        def tangent(k: int, i: int, *keys: Hashable) -> object:
            param, path = program.params[k], (i, *without_cycles(args[i], list(keys)))
            if is_list(param):
                return [as_derivative(given.get((*path, j)), x, ()) for j, x in enumerate(inputs[k])]
            return as_derivative(given.get(path), param, np.shape(inputs[k]))

        out, ds = generated(program.function, *inputs, *[tangent(k, *origin) for k, origin in program.origins.items()])
        by_leaf = dict(zip(program.outputs, ds))
        leaves = [_like(by_leaf[k], leaf) if k in by_leaf else None for k, leaf in enumerate(trees.leaves(out))]
        return out, trees.with_leaves(out, leaves)


def _like(d: ArrayLike, value: object) -> np.ndarray | np.generic | complex:
    fresh = np.array(d, adjoint_dtype(value))
    return fresh if isinstance(value, np.ndarray) else fresh.item() if type(value) in (float, complex) else fresh[()]


def _pieces_of_tangents(call: Call, tangents: Sequence[Any]) -> dict[trees.Path, Any]:
    """By the keys that lead to each variable. A Sharded one's tangent is whole, or else in the same pieces."""
    pieces = {}
    for i in call.chosen:
        arrays, cut = dict(sharded_in(call.args[i])), dict(sharded_in(tangents[i]))
        blanks = map_sharded(lambda x: x._blank, (call.args[i], tangents[i]))
        for path, _, d in cotangents.matched(*blanks, f"tangents[{i}]"):  # type: ignore[call-arg]
            if path in cut and (path not in arrays or own(call, cut[path])._bounds != arrays[path]._bounds):
                raise LayoutError(f"tangents[{i}] is Sharded, but not in the pieces of its argument", call.position)
            pieces[i, *path] = cut[path].local if path in cut else arrays[path]._piece_of(d) if path in arrays else d
    return pieces
