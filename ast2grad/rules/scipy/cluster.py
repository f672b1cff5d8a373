"""The kernels of `scipy.cluster`. Memberships are piecewise constant; distances and centres move with the points."""

import inspect
from typing import Any

import numpy as np
from scipy.cluster import hierarchy, vq

from ..registry import Composite, register
from .implicit import moving_like, search

# Their place in the package has changed between versions.
_hierarchy, _vq = inspect.unwrap(hierarchy.linkage).__globals__["_hierarchy"], inspect.unwrap(vq.vq).__globals__["_vq"]


def _nearest(obs: Any, codes: Any) -> Any:
    labels, distances = search(_vq.vq, obs, codes)
    return labels, moving_like(distances, np.linalg.norm((obs - codes[labels]).reshape(len(obs), -1), axis=1))


def _centres(obs: Any, labels: Any, nc: Any) -> Any:
    centres, has_members = search(_vq.update_cluster_means, obs, labels, nc)
    totals = np.zeros_like(centres)
    np.add.at(totals, labels, obs)
    counts = np.maximum(np.bincount(labels, minlength=nc), 1).astype(centres.dtype)
    return moving_like(centres, (totals.T / counts).T), has_members


def _merged(method: int, x: Any, y: Any, xy: Any, nx: Any, ny: Any, n: Any) -> Any:
    """Lance and Williams's distances from clusters of sizes `n` to the union of two others, by SciPy's method code."""
    if method in (0, 1):
        return np.maximum(x, y) if method else np.minimum(x, y)
    if method in (2, 6):
        return (nx * x + ny * y) / (nx + ny) if method == 2 else (x + y) / 2
    if method == 5:
        return np.sqrt(((n + nx) * x * x + (n + ny) * y * y - n * xy * xy) / (nx + ny + n))
    share = nx / (nx + ny) if method == 3 else 0.5
    return np.sqrt(share * x * x + (1 - share) * y * y - share * (1 - share) * xy * xy)


def _with_heights(tree: Any, condensed: Any, n: int, method: int) -> Any:
    """Repeat the merges of a linkage. A union takes the row of its first part."""
    distances, sizes, rows, heights = np.zeros((n, n)), np.ones(n), list(range(n)), []
    distances[np.triu_indices(n, 1)] = condensed
    distances = distances + distances.T
    for first, second in tree[:, :2].astype(np.intp):
        i, j = rows[first], rows[second]
        rows.append(i)
        heights.append(distances[i, j])
        nx, ny, sizes[i], sizes[j] = sizes[i], sizes[j], 0, 0
        rest = np.flatnonzero(sizes)
        merged = _merged(method, distances[i, rest], distances[j, rest], heights[-1], nx, ny, sizes[rest])
        distances[i, rest], distances[rest, i], sizes[i] = merged, merged, nx + ny
    tree[:, 2] = moving_like(tree[:, 2], np.array(heights))
    return tree


def _linkage(kernel: Any) -> None:
    def implementation(condensed: Any, n: Any, *method: Any) -> Any:
        return _with_heights(search(kernel, condensed, n, *method), condensed, n, method[0] if method else 0)

    register(kernel, Composite(implementation, internal=True))


register(_vq.vq, Composite(_nearest, internal=True))
register(_vq.update_cluster_means, Composite(_centres, internal=True))
for _kernel in (_hierarchy.mst_single_linkage, _hierarchy.nn_chain, _hierarchy.fast_linkage):
    _linkage(_kernel)
