"""Root finders from `scipy.optimize`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from ..marks import stop_gradient
from ..rules.callbacks import apart, as_inexact, as_reals, entry, from_reals, frozen, part, reported
from ..rules.registry import Composite, composite, register, without_record
from ..rules.samples import at, positive
from ..rules.scipy.implicit import as_tuple
from .calls import called, plain
from .examination import RootExaminer
from .roots import as_root

Function = Callable[..., Any]

_SLACK = 1e-3  # Unless the user has chosen a loose tolerance. This catches a pole or a step that is taken for a root.
_OF_A_SCALAR = {"converged": True, "iterations": 0, "function_calls": 0, "flag": ""}


@apart
def _examiner(has_converged: bool, tolerances: Sequence[float]) -> RootExaminer:
    loosest = max([each for each in tolerances if each < 1], default=0.0)
    return RootExaminer(min(max(_SLACK, 100 * loosest), 0.3), 2 * loosest, has_converged)


def _tolerances(rest: Sequence[object], options: Mapping[str, Any]) -> tuple[float, ...]:
    """Those among a call's arguments."""
    named = {**options, **(options.get("options") or {})}
    given = [*rest, *[named[name] for name in named if name.endswith("tol")]]
    return tuple([each for each in given if isinstance(each, float)])


def _root_of(residual: Function, found: Any, tolerances: Sequence[float], has_converged: bool = True) -> Any:
    """`found`, a number or array, with its derivatives."""

    def flat_residual(x: np.ndarray) -> np.ndarray:
        return as_reals(np.asarray(residual(from_reals(x.copy(), found))))

    return from_reals(as_root(flat_residual, as_reals(found), _examiner(has_converged, tolerances))[0], found)


def _cubic(x: Any, p: Any, q: Any) -> Any:
    return x**3 + p * x - q


def _bracketing(solver: Function, options_before_report: int, number: type[float]) -> None:
    @composite(solver, samples=[at(_cubic, 0.0, 3.0, (positive(), positive()), xtol=1e-15)])
    def find(f: Function, a: float, b: float, args: Any = (), *rest: object, **options: object) -> Any:
        args = as_tuple(args)
        has_report = rest[options_before_report] if len(rest) > options_before_report else options.get("full_output")
        outcome = called(solver, plain(f, args, 0.0), a, b, (), *rest, **options)
        found = entry(outcome, 0 if has_report else None, 0.0)
        has_converged = entry(part(outcome, 1), "converged", True) if has_report else True
        root = number(_root_of(lambda x: f(float(x), *args), found, _tolerances(rest, options), has_converged))
        return (root, reported(part(outcome, 1), root, {"root": root}, _OF_A_SCALAR)) if has_report else root


for _solver in (optimize.brentq, optimize.brenth, optimize.bisect, optimize.ridder):
    _bracketing(_solver, 3, float)
_bracketing(optimize.toms748, 4, np.float64)


@composite(optimize.fsolve, samples=[at(_cubic, [1.0, 1.0], (positive(2), positive()), xtol=1e-13)])
def _fsolve(
    func: Function,
    x0: ArrayLike,
    args: Any = (),
    fprime: Function | None = None,
    full_output: int = 0,
    *rest: object,
    **options: object,
) -> Any:
    args, like = as_tuple(args), as_reals(np.array(x0, float))
    functions = plain(func, args, like), stop_gradient(x0), (), plain(fprime, args, like)
    outcome = called(optimize.fsolve, *functions, full_output, *rest, **options)
    if not full_output:
        return _root_of(lambda x: func(x, *args), entry(outcome, None, like), _tolerances(rest, options))
    status = entry(outcome, 2, 0)
    root = _root_of(lambda x: func(x, *args), entry(outcome, 0, like), _tolerances(rest, options), status == 1)
    return root, reported(part(outcome, 1), root, {}, {"nfev": 0, "fvec": like}), status, entry(outcome, 3, "")


def _root(
    fun: Function,
    x0: ArrayLike,
    args: Any = (),
    method: str = "hybr",
    jac: Function | str | bool | None = None,
    *rest: object,
    **options: object,
) -> Any:
    args, like = as_tuple(args), as_inexact(x0)
    like = np.ravel(like) if method.lower() in ("hybr", "lm") else like
    functions = plain(fun, args, like), stop_gradient(x0), (), method, plain(jac, args, like)
    result = called(optimize.root, *functions, *rest, **options)

    def residual(x: Any) -> Any:
        return fun(x, *args)[0] if not callable(jac) and jac else fun(x, *args)

    x = np.asarray(
        _root_of(residual, entry(result, "x", like), _tolerances(rest, options), entry(result, "success", True))
    )
    facts = {"success": True, "status": 0, "message": "", "nfev": 0, "fun": np.ravel(like)}
    return reported(result, x, {"x": x}, facts)


register(optimize.root, Composite(_root, internal=True))


# These are Python throughout. Their iterations are followed if the function does not compile, or changes the type.

_followed_newton = without_record(optimize.newton)
_followed_fixed_point = without_record(optimize.fixed_point)
_followed_root_scalar = without_record(optimize.root_scalar)


def _keeps_type(function: Function, args: Any, like: Any) -> bool:
    def checked(x: Any) -> Any:
        value = function(x, *args)
        if np.ndim(value) != np.ndim(like) or np.iscomplexobj(value) != np.iscomplexobj(like):
            raise TypeError("the root would not be of the type of the guess")
        return value

    return frozen(checked, like) is not None


def _newton(
    func: Function, x0: ArrayLike, fprime: Function | None = None, args: Any = (), *rest: object, **options: object
) -> Any:
    like = as_inexact(x0)[()]
    if len(rest) > 2 or options.get("full_output") or not _keeps_type(func, args, like):
        return _followed_newton(func, x0, fprime, args, *rest, **options)
    options = {name: plain(option, args, like) for name, option in options.items()}
    outcome = called(optimize.newton, plain(func, args, like), x0, plain(fprime, args, like), (), *rest, **options)
    return _root_of(lambda x: func(x, *args), entry(outcome, None, like), _tolerances(rest, options))


def _fixed_point(func: Function, x0: ArrayLike, args: Any = (), *rest: object, **options: object) -> Any:
    like = as_inexact(x0)[()]
    if not _keeps_type(func, args, like):
        return _followed_fixed_point(func, x0, args, *rest, **options)
    outcome = called(optimize.fixed_point, plain(func, args, like), x0, (), *rest, **options)
    return np.asarray(_root_of(lambda x: func(x, *args) - x, entry(outcome, None, like), _tolerances(rest, options)))


def _root_scalar(f: Function, args: Any = (), *rest: object, **options: Any) -> Any:
    args, like = as_tuple(args), as_inexact(0.0 if options.get("x0") is None else options["x0"])[()]
    if rest or options.get("fprime") is True or options.get("fprime2") is True or not _keeps_type(f, args, like):
        return _followed_root_scalar(f, args, *rest, **options)
    options = {name: plain(option, args, like) for name, option in options.items()}
    result = called(optimize.root_scalar, plain(f, args, like), (), **options)
    root = _root_of(
        lambda x: f(x, *args), entry(result, "root", like), _tolerances(rest, options), entry(result, "converged", True)
    )
    return reported(result, root, {"root": root}, _OF_A_SCALAR)


register(optimize.newton, Composite(_newton, internal=True))
register(optimize.fixed_point, Composite(_fixed_point, internal=True))
register(optimize.root_scalar, Composite(_root_scalar, internal=True))
