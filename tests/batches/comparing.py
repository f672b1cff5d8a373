"""Vector mode, sparse matrices and `vmap`, each held to the simple thing that it stands for."""

import copy
import warnings

import numpy as np

import ast2grad as ag
from ast2grad.support import trees
from ast2grad.transforms.linearised import Linearised
from ast2grad.transforms.options import Options
from ast2grad.transforms.taped import Taped


def assert_close(got, want, tolerance=1e-9):
    want = np.asarray(want)
    scale = np.max(np.abs(want), initial=1.0, where=np.isfinite(want))
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale)
    assert np.shape(got) == want.shape


def by_tape(function, args, argnums=(0,)):
    """The Jacobian as one matrix, a row at a time."""
    taped = Taped(function, Options(), (argnums, copy.deepcopy(args), {}), has_aux=False)
    try:
        return taped.pull(np.eye(taped.shape[0])).T
    finally:
        taped.close()


def linearised(function, args, argnums=(0,), **options):
    return Linearised(function, Options(**options), (argnums, copy.deepcopy(args), {}), has_aux=False)


def both_modes_agree(function, args, want, argnums=(0,), **options):
    """Says whether each was batched, which forward mode cannot be if it does not compile."""
    own, rng = linearised(function, args, argnums, **options), np.random.default_rng(0)
    left, right = rng.normal(size=(want.shape[0], 3)), rng.normal(size=(want.shape[1], 3))
    assert_close(own.pull(left), want.T @ left)
    if own.setup.forward:
        assert_close(own.push(right), want @ right)
    return bool(own.setup.forward and own.setup.forward.is_wide), own.setup.backward(True).is_wide


def found_sparse(transform, function, *args, **options):
    """A sparse matrix whose pattern was found, and not taken to be full."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", ag.PerformanceWarning)
        return transform(function, sparse=True, **options)(*copy.deepcopy(args))


def looped(function, *args, in_axes=0):
    axes = in_axes if type(in_axes) is tuple else (in_axes,) * len(args)
    count = next(x.shape[axis] for x, axis in zip(args, axes) if axis is not None)
    items = [[x if axis is None else np.moveaxis(x, axis, 0)[k] for x, axis in zip(args, axes)] for k in range(count)]
    results = [copy.deepcopy(function(*each)) for each in items]
    return trees.with_leaves(results[0], [np.array(own) for own in zip(*map(trees.leaves, results))])


def maps_as_the_loop(function, *args, in_axes=0, **options):
    own, others = copy.deepcopy(args), copy.deepcopy(args)
    got, want = ag.vmap(function, in_axes, **options)(*own), looped(function, *others, in_axes=in_axes)
    for a, b in zip(trees.leaves((got, own)), trees.leaves((want, others)), strict=True):
        if isinstance(b, np.ndarray):
            assert a.dtype == b.dtype
            assert_close(a, b, 1e-5 if b.dtype == np.float32 else 1e-11)
    return got
