"""The density of `scipy.stats.multivariate_normal`, frozen or not. With a singular covariance, SciPy's is followed."""

import math
from typing import Any

import numpy as np
from scipy import stats

from ...marks import stop_gradient
from ..constants import decided
from ..matrices import regular
from ..registry import Composite, composite, register, without_record
from ..samples import at, positive, real
from .solves import checked, triangular_solve

_LOG_2PI = math.log(2.0 * math.pi)
_TOLERANCE = 1e6 * float(np.finfo(float).eps)  # SciPy takes an eigenvalue this much below the largest for zero.
_FROZEN = type(stats.multivariate_normal())
_as_written = without_record(type(stats.multivariate_normal).logpdf)
_frozen_as_written = without_record(_FROZEN.logpdf)


def _points(x: Any, dimension: Any) -> Any:
    """With the coordinates along the last axis. In one dimension, a vector is a list of points."""
    x = np.asarray(x, float)
    if x.ndim == 0:
        return x[None]
    return x[:, None] if x.ndim == 1 and decided(dimension == 1) else x


def _log_density(squares: Any, dimension: Any, log_determinant: Any) -> Any:
    """Without axes of length one, as SciPy gives it."""
    density = np.squeeze(-0.5 * (dimension * _LOG_2PI + log_determinant + squares))
    return density if np.ndim(density) else np.float64(density)


def _require_regular(spectrum: Any) -> None:
    least, tolerance = np.min(spectrum), _TOLERANCE * np.max(np.abs(spectrum))
    if least < -tolerance:
        raise ValueError("The input matrix must be symmetric positive semidefinite.")
    if least <= tolerance:
        raise np.linalg.LinAlgError(
            "When `allow_singular is False`, the input matrix must be symmetric positive definite."
        )


def _is_singular(cov: np.ndarray) -> bool:
    spectrum = np.linalg.eigvalsh(cov) if cov.ndim == 2 else cov
    return bool(np.min(spectrum) <= _TOLERANCE * np.max(np.abs(spectrum)))


_SAMPLES = [
    at(real(3), real(3), regular(3, 3)),
    at(real(2, 1, 2), cov=regular(2, 2)),
    at(real(3, 2), [real(), 1], positive(2)),
    at(real(3), real(), positive()),
]


@composite(stats.multivariate_normal.logpdf, samples=_SAMPLES)
def _logpdf(x: Any, mean: Any = None, cov: Any = 1, allow_singular: Any = False) -> Any:
    if cov is None or isinstance(cov, stats.Covariance) or np.ndim(mean) > 1 or np.ndim(cov) > 2:
        return _as_written(stats.multivariate_normal, x, mean, cov, allow_singular)
    if allow_singular and _is_singular(checked(np.asarray(stop_gradient(cov), float), True)):
        return _as_written(stats.multivariate_normal, x, mean, cov, allow_singular)
    cov = checked(np.asarray(cov, float), True)
    mean = np.zeros(len(cov) if cov.ndim == 2 else 1) if mean is None else np.atleast_1d(np.asarray(mean, float))
    dimension = len(mean)
    if cov.shape != (dimension,) * cov.ndim:
        raise ValueError("the covariance and the mean must have the same dimension")
    points = _points(x, dimension)
    gaps = points - mean
    if cov.ndim < 2:
        _require_regular(cov)
        log_determinant = np.sum(np.log(cov)) if cov.ndim else dimension * np.log(cov)
        return _log_density(np.sum(gaps**2 / cov, axis=-1), dimension, log_determinant)
    _require_regular(np.linalg.eigvalsh(stop_gradient(cov)))
    factor = np.linalg.cholesky(cov)
    if gaps.ndim == 1:
        squares = np.sum(triangular_solve(factor, gaps, True, False) ** 2)
    else:
        whitened = triangular_solve(factor, np.reshape(gaps, (-1, dimension)).T, True, False)
        squares = np.reshape(np.sum(whitened**2, axis=0), points.shape[:-1])
    return _log_density(squares, dimension, 2.0 * np.sum(np.log(np.diagonal(factor))))


@composite(stats.multivariate_normal.pdf, samples=_SAMPLES[:1])
def _pdf(x: Any, mean: Any = None, cov: Any = 1, allow_singular: Any = False) -> Any:
    return np.exp(_logpdf(x, mean, cov, allow_singular))


def _frozen_logpdf(self: Any, x: Any) -> Any:
    if self.allow_singular:
        return _frozen_as_written(self, x)
    dimension = len(self.mean)
    whitened = self.cov_object.whiten(_points(x, dimension) - self.mean)
    return _log_density(np.sum(whitened**2, axis=-1), dimension, self.cov_object.log_pdet)


register(_FROZEN.logpdf, Composite(_frozen_logpdf, internal=True))
