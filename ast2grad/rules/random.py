"""Random draws as functions of their parameters, for a fixed state of the generator.

Each makes the standard draw that NumPy would make, once, and then moves and stretches it. The functions of
`np.random` are methods of one `RandomState`, so these records cover them too.
"""

import functools
from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from ..marks import stop_gradient
from .matrices import regular
from .registry import composite, constant
from .results import rank_of
from .samples import Made, Sample, at, positive, real


def _method(name: str, *samples: Sample, writes: bool = False, kinds: Any = (Generator, RandomState)) -> Any:
    def decorate(implementation: Any) -> Any:
        for kind in kinds:
            rng = Made(functools.partial(np.random.default_rng if kind is Generator else kind, 0))
            own = [at(rng, *sample.args, **sample.kwargs) for sample in samples]
            composite(getattr(kind, name), samples=own, writes=writes)(implementation)
        return implementation

    return decorate


def _fitting(size: Any, *shapes: Any) -> tuple[int, ...]:
    shape, wanted = np.broadcast_shapes(*shapes), tuple(int(n) for n in np.ravel(size))
    if np.broadcast_shapes(shape, wanted) != wanted:
        raise ValueError(f"parameters of shape {shape} do not fit a draw of size {wanted}")
    return wanted


constant(_fitting, typed_as=lambda size, *shapes: (1,) * rank_of(size))


def _size(size: Any, *parameters: Any) -> Any:
    """The shape of a draw, or None for a single Python float."""
    shapes = [np.shape(parameter) for parameter in parameters if np.ndim(parameter) > 0]
    if size is not None:
        return _fitting(size, *shapes) if shapes else size
    if len(shapes) == 0:
        return None
    return shapes[0] if len(shapes) == 1 else np.broadcast_shapes(*shapes)


def _double(x: Any) -> Any:
    return float(x) if np.ndim(x) == 0 else np.asarray(x, float)


def _spread(scale: Any) -> Any:
    scale = _double(scale)
    is_negative = np.any(scale < 0) if np.ndim(scale) else scale < 0
    if is_negative:
        raise ValueError("scale < 0")
    return scale


_PLACED = [at(real(), positive()), at(real(3), positive(2, 1)), at(scale=positive(2), size=(3, 2))]
_SCALED = [at(positive()), at(positive(2), (3, 2))]


def _location_and_scale(name: str) -> None:
    @_method(name, *_PLACED)
    def draw(self: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return _double(loc) + _spread(scale) * getattr(self, name)(size=_size(size, loc, scale))


def _scale_only(name: str) -> None:
    @_method(name, *_SCALED)
    def draw(self: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return _spread(scale) * getattr(self, name)(size=_size(size, scale))


for _name in ("normal", "laplace", "logistic", "gumbel"):
    _location_and_scale(_name)
for _name in ("exponential", "rayleigh"):
    _scale_only(_name)


def _as_drawn(x: Any) -> Any:
    return x if isinstance(x, np.ndarray) else float(x)


@_method("uniform", at(real(), 2.0), at(-2.0, real(3)), at(high=positive(), size=2))
def _uniform(self: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    width = _double(high) - _double(low)
    if isinstance(self, Generator) and np.any(width < 0):
        raise ValueError("high - low < 0")
    return _double(low) + width * self.random(_size(size, low, high))


@_method("lognormal", at(real(), positive()), at(real(3), sigma=positive(), size=(2, 3)))
def _lognormal(self: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return _as_drawn(np.exp(self.normal(mean, sigma, size)))


@_method("gamma", at(2.5, positive()), at([0.5, 3.0], positive(2), (3, 2)))
def _gamma(self: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    # The shape steers a rejection loop, so it has no derivative: `standard_gamma` is refused.
    return _spread(scale) * self.standard_gamma(shape, _size(size, shape, scale))


@_method("weibull", *_SCALED)
def _weibull(self: Any, a: Any, size: Any = None) -> Any:
    return self.standard_exponential(_size(size, a)) ** (1.0 / _spread(a))


@_method("pareto", *_SCALED)
def _pareto(self: Any, a: Any, size: Any = None) -> Any:
    return _as_drawn(np.expm1(self.standard_exponential(_size(size, a)) / _spread(a)))


@_method("triangular", at(real(low=-3, high=-2), real(5), real(low=2, high=3)))
def _triangular(self: Any, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
    left, mode, right = _double(left), _double(mode), _double(right)
    if np.any((left > mode) | (mode > right) | (left == right)):
        raise ValueError("a triangular distribution needs left <= mode <= right and left < right")
    u, width = self.random(_size(size, left, mode, right)), right - left
    rising, falling = left + np.sqrt(u * (mode - left) * width), right - np.sqrt((1.0 - u) * (right - mode) * width)
    return _as_drawn(np.where(u <= (mode - left) / width, rising, falling)[()])


@_method(
    "multivariate_normal",
    *[at(real(2), regular(2, 2), 3, "ignore", method=method) for method in ("svd", "eigh", "cholesky")],
    kinds=[Generator],
)
@_method("multivariate_normal", at(real(2), regular(2, 2), check_valid="ignore"), kinds=[RandomState])
def _multivariate_normal(
    self: Any, mean: Any, cov: Any, size: Any = None, check_valid: Any = "warn", tol: Any = 1e-8, **options: Any
) -> Any:
    mean, cov, method = np.asarray(mean, float), np.asarray(cov, float), options.get("method", "svd")
    # An empty draw makes NumPy's own checks and leaves the state as it is.
    self.multivariate_normal(stop_gradient(mean), stop_gradient(cov), 0, check_valid, tol, **options)
    if method == "cholesky":
        factor = np.linalg.cholesky(cov).T
    elif method == "eigh":
        values, vectors = np.linalg.eigh(cov)
        factor = (vectors * np.sqrt(np.abs(values))).T
    else:
        u, s, vh = np.linalg.svd(cov)
        factor = np.sqrt(s)[:, None] * (u.T if isinstance(self, Generator) else vh)
    return mean + self.standard_normal((() if size is None else _fitting(size)) + np.shape(mean)) @ factor


# Rearrangements draw positions, which uses the generator just as moving the elements would.


@_method("permutation", at(real(2, 4), axis=1), kinds=[Generator])
@_method("permutation", at(real(5)), at(real(4, 2)), kinds=[RandomState])
def _permutation(self: Any, x: Any, axis: Any = 0) -> Any:
    if isinstance(x, (int, np.integer)):
        return self.permutation(stop_gradient(x))
    return np.take(x, self.permutation(np.shape(x)[axis]), axis)


@_method("shuffle", at(real(5)), at(real(4, 2)), writes=True)
def _shuffle(self: Any, x: Any, axis: Any = 0) -> None:
    if isinstance(x, np.ndarray):
        x[...] = _permutation(self, x, axis)
    else:
        for i, item in enumerate([x[j] for j in self.permutation(len(x))]):
            x[i] = item


@_method("permuted", at(real(2, 3)), at(real(2, 3), axis=1), kinds=[Generator])
def _permuted(self: Any, x: Any, *, axis: Any = None) -> Any:
    positions = np.empty_like(x, np.intp)  # The draw depends on the layout.
    positions[...] = np.arange(np.size(x)).reshape(np.shape(x))
    return np.ravel(x)[self.permuted(positions, axis=axis)]


@_method("choice", at(real(2, 4), 3, False, axis=1, shuffle=False), at(real(3, 2)), kinds=[Generator])
@_method("choice", at(real(4)), at(real(3), (2, 2), p=[0.2, 0.3, 0.5]), kinds=[RandomState])
def _choice(self: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None, axis: Any = 0, **rest: Any) -> Any:
    count = stop_gradient(a) if np.ndim(a) == 0 else np.shape(a)[axis]
    positions = self.choice(count, size, replace, stop_gradient(p), **rest)
    return positions if np.ndim(a) == 0 else np.take(a, positions, axis)
