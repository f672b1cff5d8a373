"""`implicit`: derivatives for a user's own solver, from the equation that it solves."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from ..analysis import effects
from ..analysis.aliases import Aliases
from ..dynamic.handlers import handles
from ..dynamic.interpreter import Interpreter
from ..errors import NotStatic, RuleError
from ..frontend.lowering import Args, Kwargs, Lowering
from ..frontend.lowering import handlers as lowering
from ..frontend.lowering.inlining import inline
from ..frontend.values import Term
from ..ir.nodes import Block, Value, free_values, is_mutable
from ..marks import stop_gradient
from ..rules.callbacks import apart, as_reals, count_of_reals, from_reals
from ..rules.registry import Composite, register
from ..support.interception import intercepted
from .examination import RootExaminer
from .linear import LinearSolver
from .roots import as_root

F = TypeVar("F", bound=Callable[..., Any])
Function = Callable[..., Any]

_SLACK = 1e-3


def implicit(residual: Function, solve: LinearSolver | None = None) -> Callable[[F], F]:
    """Decorates a solver, `x = solver(*args)`, for which `residual(x, *args)` is zero.

    Its derivatives, of any order, come from `residual` by the implicit function theorem. Its body is never
    differentiated, and may be compiled code. `x` may be a number, an array, or a tuple, list or dict of those.
    `solve(operator, b)` replaces the linear solver; `operator` is a SciPy `LinearOperator`.
    """
    if not callable(residual) or not (solve is None or callable(solve)):
        raise RuleError("implicit needs a residual that is callable, and a solve that is callable or None")

    examiner = _examiner(solve)

    def decorate(solver: F) -> F:
        @functools.wraps(solver)
        def with_derivatives(*args: Any, **kwargs: Any) -> Any:
            return solution(solver, residual, examiner, args, kwargs)

        return cast(F, with_derivatives)

    return decorate


def _inside_compiled_code(residual: Function, solve: None = None) -> Function:
    return lambda solver: lambda *args, **kwargs: solution(solver, residual, _examiner(solve), args, kwargs)


lowering.handles(implicit)(lambda low, _, *args, **kwargs: inline(low, _inside_compiled_code, args, kwargs))


@apart
def _examiner(solve: LinearSolver | None) -> RootExaminer:
    return RootExaminer(_SLACK, solve=solve)


@intercepted
def solution(solver: Function, residual: Function, examiner: RootExaminer, args: Args, kwargs: Kwargs) -> Any:
    return solver(*args, **kwargs)


def _solution(solver: Function, residual: Function, examiner: RootExaminer, args: Args, kwargs: Kwargs) -> Any:
    found = _undifferentiated(solver, args, kwargs)

    def flat_residual(x: np.ndarray) -> np.ndarray:
        return _flattened(residual(_shaped(x.copy(), 0, found)[0], *args, **kwargs))

    return _shaped(as_root(flat_residual, _flattened(found), examiner)[0], 0, found)[0]


register(solution, Composite(_solution, internal=True))


def _undifferentiated(solver: Function, args: Args, kwargs: Kwargs) -> Any:
    return stop_gradient(solver(*args, **kwargs))


@lowering.handles(_undifferentiated)
def _leaving_nothing_behind(low: Lowering, function: Function, *args: Term) -> Term:
    """What the body stored elsewhere would get the derivative of its iterations. The interpreter refuses that."""
    with low.inside(Block()) as block, low.heap.unchanged():
        result = inline(low, function, args, {})
    written = [array for op in block.walk() if (array := effects.written(op)) is not None]
    low.checks.append(functools.partial(_require_own, written, free_values([block])))
    for op in block.ops:
        low.append(op)
    return result


def _require_own(written: list[Value], given: list[Value], aliases: Aliases) -> None:
    outside = {aliases.class_of(value) for value in given if is_mutable(value)}
    if any(aliases.class_of(array) in outside for array in written):
        raise NotStatic("a solver with implicit derivatives writes to an array from outside it")


@handles(_undifferentiated)
def _as_it_is(run: Interpreter, _: object, solver: Function, args: Args, kwargs: Kwargs) -> Any:
    """Nothing of the call is recorded. Whatever else it leaves behind has no derivative."""
    return stop_gradient(run.unfollowed(solver, args, kwargs))


def _flattened(tree: Any) -> np.ndarray:
    if isinstance(tree, (tuple, list, dict)):
        return np.concatenate([_flattened(item) for item in (tree.values() if isinstance(tree, dict) else tree)])
    return as_reals(tree)


def _shaped(reals: np.ndarray, start: int, like: Any) -> tuple[Any, int]:
    """The numbers from `start` on, as a tree of the same types as `like`, and where they end."""
    if isinstance(like, (tuple, list, dict)):
        items = []
        for part in like.values() if isinstance(like, dict) else like:
            item, start = _shaped(reals, start, part)
            items.append(item)
        if isinstance(like, dict):
            return dict(zip(like, items)), start
        return (type(like)(*items) if hasattr(like, "_fields") else type(like)(items)), start
    stop = start + count_of_reals(like)
    numbers = from_reals(reals[start:stop], like)
    if isinstance(like, np.ndarray):
        return np.array(numbers, np.result_type(like.dtype, 1.0)), stop
    return (float(numbers) if isinstance(like, int) else type(like)(numbers)), stop
