"""Draws, covariances and kernel estimates in `scipy.stats`. What has no record is Python, and is followed."""

from typing import Any

import numpy as np
from scipy import special, stats
from scipy.stats._multivariate import _PSD

from ...marks import stop_gradient
from ..matrices import hermitian_from
from ..registry import Composite, register, unsupported, without_record
from . import multivariate, univariate  # noqa: F401


def _draw_with_shapes(distribution: Any, shapes: Any, size: Any, random_state: Any) -> Any:
    return distribution.rvs(*shapes, size=size, random_state=random_state)


def _rvs(self: Any, *args: Any, discrete: Any = None, random_state: Any = None, **options: Any) -> Any:
    # SciPy reads these arguments with generated code, which has no source to follow.
    if discrete:
        return self.rvs(*stop_gradient(args), random_state=random_state, **stop_gradient(options))
    _, _, plain_scale, size = self._parse_args_rvs(*stop_gradient(args), **stop_gradient(options))
    if np.any(plain_scale < 0):
        raise ValueError("the scale of a distribution must not be negative")
    shapes, loc, scale = self._parse_args(
        *args[: self.numargs + 2], **{k: x for k, x in options.items() if k != "size"}
    )
    standard = _draw_with_shapes(self, shapes, size, random_state) if np.any(plain_scale) else np.zeros(size)
    return standard * np.asarray(scale) + np.asarray(loc)


_by_eigenvectors = without_record(_PSD.__init__)


def _factor_covariance(
    self: Any, M: Any, cond: Any = None, rcond: Any = None, lower: Any = True, **options: Any
) -> None:
    """Whiten with a Cholesky factor where there is one, since eigenvectors have no derivative at the identity."""
    _by_eigenvectors(self, M, cond, rcond, lower, **options)
    if self.rank == len(self.U):
        factor = np.linalg.cholesky(hermitian_from(np.asarray(M), lower))
        self.U, self.log_pdet = np.linalg.inv(factor).T, 2.0 * np.sum(np.log(np.diagonal(factor)))


register(_PSD.__init__, Composite(_factor_covariance, internal=True))
unsupported(_draw_with_shapes, reason="a draw is differentiable only in loc and scale")
register(stats.rv_continuous.rvs, Composite(_rvs, internal=True))


def _log_kernels(kde: Any, points: Any) -> Any:
    """The log density of each kernel, in rows, at each point."""
    points = np.atleast_2d(np.asarray(points))
    points = points.T if points.shape == (1, kde.d) else points
    if len(points) != kde.d:
        raise ValueError(f"points have dimension {len(points)}, dataset has dimension {kde.d}")
    factor = np.linalg.cholesky(kde.covariance)
    gaps = np.linalg.solve(factor, kde.dataset)[:, :, None] - np.linalg.solve(factor, points)[:, None]
    return -0.5 * np.sum(gaps * gaps, axis=0) - np.sum(np.log(np.sqrt(2 * np.pi) * np.diagonal(factor)))


def _kernel_density(self: Any, points: Any) -> Any:
    return self.weights @ np.exp(_log_kernels(self, points))


def _log_kernel_density(self: Any, x: Any) -> Any:
    return special.logsumexp(_log_kernels(self, x), axis=0, b=self.weights[:, None])


register(stats.gaussian_kde.evaluate, Composite(_kernel_density, internal=True))
register(stats.gaussian_kde.logpdf, Composite(_log_kernel_density, internal=True))
