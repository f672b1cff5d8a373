"""Densities, distribution functions and quantiles of the families in `families`, frozen or not.

SciPy packs the valid points into a vector. Here an invalid one becomes NaN, which passes through any formula quietly,
and the answer for it is filled in afterwards. So shapes stay static, and checks on constants fold away.
"""

from typing import Any

import numpy as np
from scipy import stats

from ..registry import Composite, composite, register, without_record
from ..samples import at, positive, real, unit
from . import families
from .families import Family

_HOMES = ("scipy.stats._continuous_distns", "scipy.stats._discrete_distns")
_METHODS = {"logpmf": "logpdf", "pmf": "pdf"}


def _has_formula(distribution: Any, method: str) -> bool:
    if distribution.__module__ not in _HOMES or distribution.name not in families.NAMES:
        return False
    family = getattr(families, distribution.name)
    if method in ("ppf", "isf"):
        return family.ppf is not None
    return method in ("pdf", "logpdf") or not (family.cdf is None and family.logcdf is None and family.logsf is None)


def _parameters(names: tuple[str, ...], args: Any, options: Any) -> list[Any]:
    """The values of the shapes, `loc` and `scale`, in double precision."""
    if len(args) > len(names) or any([name not in names[len(args) :] for name in options]):
        raise TypeError("the distribution does not take these arguments")
    values = list(args)
    for name in names[len(args) :]:
        if name not in options and name not in ("loc", "scale"):
            raise TypeError(f"the distribution lacks its shape {name}")
        values.append(options.get(name, 1.0 if name == "scale" else 0.0))
    return [float(x) if _is_number(x) else np.asarray(x, float) for x in values]


def _is_number(x: Any) -> bool:
    return isinstance(x, (int, float, np.number))


def _where(condition: Any, a: Any, b: Any) -> Any:
    """For scalars it is a branch, which is faster, and which the compiler drops if the condition is constant."""
    if np.ndim(condition) + np.ndim(a) + np.ndim(b) == 0:
        return a if condition else b
    return np.where(condition, a, b)


def _evaluate(distribution: Any, method: str, x: Any, args: Any, options: Any) -> Any:
    family, is_count = getattr(families, distribution.name), isinstance(distribution, stats.rv_discrete)
    names = tuple(distribution.shapes.split(", ")) if distribution.shapes else ()
    values = _parameters((*names, "loc") if is_count else (*names, "loc", "scale"), args, options)
    shapes, loc, scale = values[: len(names)], values[len(names)], 1.0 if is_count else values[-1]
    scale = _where(scale > 0.0, scale, np.nan)
    if shapes:
        is_valid = family.admits(*shapes)
        shapes, scale = [_where(is_valid, shape, np.nan) for shape in shapes], _where(is_valid, scale, np.nan)
    x = np.float64(x) if _is_number(x) else np.asarray(x, float)
    if method == "logpdf":
        return _density(family, method, (x - loc) / scale, shapes, is_count) - np.log(scale)
    if method in ("ppf", "isf"):
        result = _quantile(family, method, x, shapes) * scale + loc
    elif method == "pdf":
        result = _density(family, method, (x - loc) / scale, shapes, is_count) / scale
    else:
        z = (x - loc) / scale
        result = _probability(family, method, np.floor(z) if is_count else z, shapes, is_count)
    return result if np.ndim(result) else np.float64(result)


def _density(family: Family, method: str, z: Any, shapes: list[Any], is_count: bool) -> Any:
    low, high = (None, None) if family.support is None else family.support(*shapes)
    if low is None:
        return _density_inside(family, method, z, shapes)
    if family.is_open:
        is_outside = (z <= low) | (z >= (np.inf if high is None else high))
    else:
        is_outside = z < low if high is None else (z < low) | (z > high)
    if is_count:
        whole = np.floor(z)
        is_outside, z = is_outside | (whole < z), whole
    inside = _density_inside(family, method, _where(is_outside, np.nan, z), shapes)
    return _where(is_outside, 0.0 if method == "pdf" else -np.inf, inside)


def _density_inside(family: Family, method: str, z: Any, shapes: list[Any]) -> Any:
    if method == "logpdf":
        return family.logpdf(z, *shapes)
    return np.exp(family.logpdf(z, *shapes)) if family.pdf is None else family.pdf(z, *shapes)


def _ends(family: Family, shapes: list[Any]) -> Any:
    low, high = (None, None) if family.support is None else family.support(*shapes)
    return -np.inf if low is None else low, np.inf if high is None else high


def _probability(family: Family, method: str, z: Any, shapes: list[Any], is_count: bool) -> Any:
    if family.support is None:
        return _tail(family, method, z, shapes)
    low, high = _ends(family, shapes)
    is_below, is_above = z < low if is_count else z <= low, z >= high
    inside = _tail(family, method, _where(is_below | is_above, np.nan, z), shapes)
    none, whole = (-np.inf, 0.0) if method.startswith("log") else (0.0, 1.0)
    below, above = (none, whole) if method.endswith("cdf") else (whole, none)
    return _where(is_below, below, _where(is_above, above, inside))


def _tail(family: Any, method: str, z: Any, shapes: list[Any]) -> Any:
    """`cdf`, `sf` or the logarithm of either, from whichever formulas the family has."""
    if getattr(family, method) is not None:
        return getattr(family, method)(z, *shapes)
    own, other = ("cdf", "sf") if method.endswith("cdf") else ("sf", "cdf")
    if method == own:
        if getattr(family, "log" + own) is not None:
            return np.exp(getattr(family, "log" + own)(z, *shapes))
        return -np.expm1(getattr(family, "log" + other)(z, *shapes))
    near, far = _tail(family, own, z, shapes), _tail(family, other, z, shapes)
    with np.errstate(divide="ignore"):
        return np.where(near < 0.5, np.log(near), np.log1p(-far))


def _quantile(family: Any, method: str, q: Any, shapes: list[Any]) -> Any:
    low, high = _ends(family, shapes)
    first, last = (low, high) if method == "ppf" else (high, low)
    inside = getattr(family, method)(_where((q > 0.0) & (q < 1.0), q, np.nan), *shapes)
    return _where(q == 0.0, first, _where(q == 1.0, last, inside))


def _register(base: Any, name: str, *samples: Any) -> None:
    as_written, method = without_record(getattr(base, name)), _METHODS.get(name, name)

    @composite(getattr(base, name), samples=samples)
    def call(self: Any, /, *args: Any, **options: Any) -> Any:
        is_complex = any([np.iscomplexobj(value) for value in (*args, *options.values())])
        if not args or is_complex or not _has_formula(self, method):
            return as_written(self, *args, **options)
        return _evaluate(self, method, args[0], args[1:], options)


for _name in ("logpdf", "pdf", "cdf", "sf", "logcdf", "logsf", "ppf", "isf"):
    _register(stats.rv_continuous, _name, at(stats.lognorm, unit(2), positive(), real(high=0), scale=positive(2)))
for _name in ("logpmf", "pmf", "cdf", "sf", "logcdf", "logsf"):
    _register(stats.rv_discrete, _name, at(stats.geom, np.array([1, 3]), unit(2)))

# Freezing. SciPy makes a new distribution each time, with generated code, only so that it can have a seed of its own.

_freeze_as_written = without_record(stats.rv_continuous.freeze)


class _Frozen:
    """Shares its distribution until it is given a seed."""

    def __init__(self, dist: Any, args: Any, kwds: Any) -> None:
        self.dist, self.args, self.kwds = dist, args, kwds

    def _unshared(self) -> Any:
        return _freeze_as_written(self.dist, *self.args, **self.kwds)

    @property
    def a(self) -> Any:
        return self._unshared().a

    @property
    def b(self) -> Any:
        return self._unshared().b

    @property
    def random_state(self) -> Any:
        return self.dist.random_state

    @random_state.setter
    def random_state(self, seed: Any) -> None:
        self.dist = self._unshared().dist
        self.dist.random_state = seed


class FrozenContinuous(_Frozen, type(stats.norm())):  # type: ignore[misc]
    pass


class FrozenDiscrete(_Frozen, type(stats.poisson(1.0))):  # type: ignore[misc]
    pass


def _freeze(self: Any, /, *args: Any, **kwds: Any) -> Any:
    if not _has_formula(self, "pdf"):
        return _freeze_as_written(self, *args, **kwds)
    return (FrozenDiscrete if isinstance(self, stats.rv_discrete) else FrozenContinuous)(self, args, kwds)


register(stats.rv_continuous.freeze, Composite(_freeze, internal=True))
