"""The functions of `statistics` that compute in exact fractions, or in C."""

import math
import statistics
from collections.abc import Callable
from typing import Any

from ..marks import stop_gradient
from .registry import composite, elementwise
from .samples import at, positive, real, unit


def _exactly(function: Callable[..., Any], args: tuple[Any, ...], estimate: Callable[..., Any]) -> Any:
    """The value of `function(*args)`, or its error, with the derivative of `estimate(*args)`."""
    exact = function(*stop_gradient(args))
    if not isinstance(exact, int | float) and not hasattr(exact, "dtype"):
        return exact  # Fractions and decimals are never differentiated.
    rounded = estimate(*args)
    return exact + (rounded - stop_gradient(rounded)) if math.isfinite(rounded) else rounded


def _average(data: list[Any]) -> Any:
    return sum(data) / len(data)


def _squares(data: list[Any], centre: Any) -> Any:
    centre = _average(data) if centre is None else centre
    return sum((x - centre) ** 2 for x in data)


def _root(x: Any) -> Any:
    """As for a norm, the derivative at zero is zero."""
    return math.sqrt(x) if x else 0.0


_SPREADS = [at(real(4)), at([real(), real(), real()], real())]


@composite(statistics.mean, samples=[at(real(3)), at([real(), 2])])
def _mean(data: Any) -> Any:
    return _exactly(statistics.mean, (list(data),), _average)


@composite(statistics.variance, samples=_SPREADS)
def _variance(data: Any, xbar: Any = None) -> Any:
    return _exactly(statistics.variance, (list(data), xbar), lambda x, c: _squares(x, c) / (len(x) - 1))


@composite(statistics.pvariance, samples=_SPREADS)
def _pvariance(data: Any, mu: Any = None) -> Any:
    return _exactly(statistics.pvariance, (list(data), mu), lambda x, c: _squares(x, c) / len(x))


@composite(statistics.stdev, samples=_SPREADS)
def _stdev(data: Any, xbar: Any = None) -> Any:
    return _exactly(statistics.stdev, (list(data), xbar), lambda x, c: _root(_squares(x, c) / (len(x) - 1)))


@composite(statistics.pstdev, samples=_SPREADS)
def _pstdev(data: Any, mu: Any = None) -> Any:
    return _exactly(statistics.pstdev, (list(data), mu), lambda x, c: _root(_squares(x, c) / len(x)))


def _harmonic(data: list[Any], weights: list[Any] | None) -> Any:
    weights = [1.0] * len(data) if weights is None else weights
    return sum(weights) / sum(w / x for w, x in zip(weights, data)) if all(data) else 0.0


@composite(statistics.harmonic_mean, samples=[at(positive(3)), at(positive(3), positive(3))])
def _harmonic_mean(data: Any, weights: Any = None) -> Any:
    return _exactly(statistics.harmonic_mean, (list(data), None if weights is None else list(weights)), _harmonic)


@composite(statistics.NormalDist.from_samples, samples=[at(real(3))])
def _from_samples(data: Any) -> Any:
    data = list(data)
    return statistics.NormalDist(statistics.mean(data), statistics.stdev(data))


elementwise(
    vars(statistics)["_normal_dist_inv_cdf"],
    p=lambda mu, sigma, out, dout: dout * sigma * math.sqrt(math.tau) * math.exp(((out - mu) / sigma) ** 2 / 2),
    mu=lambda dout: dout,
    sigma=lambda mu, sigma, out, dout: dout * (out - mu) / sigma,
    samples=[at(unit(), real(), positive())],
)
