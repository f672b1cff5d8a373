"""The NumPy backend is the reference for the native one."""

import copy
import warnings

import numpy as np

import ast2grad as ag
from ast2grad.native.undoing import Counts
from ast2grad.support import trees


def outcome(function, args):
    """What a call returns or raises, and what it leaves in its arguments."""
    args = args() if callable(args) else copy.deepcopy(args)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return function(*args), args
    except Exception as error:
        return (type(error), str(error)), args


def assert_alike(got, expected):
    for a, b in zip(trees.leaves(got), trees.leaves(expected), strict=True):
        assert type(a) is type(b)
        if isinstance(a, (float, np.floating, np.ndarray)):
            assert (np.shape(a), np.result_type(a)) == (np.shape(b), np.result_type(b))
            tolerance = 2e-5 if np.result_type(a) == np.float32 else 1e-11
            scale = np.max(np.abs(b), initial=0, where=np.isfinite(b))
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance * scale)
        else:
            assert a == b


def compare(f, *args, argnums=0, make=None, raises=None, native=True, transform=ag.value_and_grad):
    """Both backends agree. With `native` kernels did the work, and without it they gave up."""
    expected = outcome(transform(f, argnums), make or args)
    finished, abandoned = Counts.finished, Counts.abandoned
    got = outcome(transform(f, argnums, backend="native"), make or args)
    is_error = type(expected[0]) is tuple and isinstance(expected[0][0], type)
    assert (expected[0][0] if is_error else None) is raises, expected[0]
    assert_alike(got, expected)
    if native and not raises:
        assert Counts.finished > finished
        assert Counts.abandoned == abandoned
    else:
        assert Counts.abandoned > abandoned
    return got[0]


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)
