"""Under differentiation a function gives what it gives plainly: the same types, shapes, values and shared memory.

Each record is tried at its samples, and again with their arrays made float32, complex, lists, empty, 0-d and
Fortran-ordered. The gradient is checked for those variants too.
"""

import copy
import warnings

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.rules.samples import Drawn, Made
from ast2grad.support import trees
from tests.harness import flat, inner, random_like, slope
from tests.rules.test_records import NARROWING, RULED, label

pytestmark = pytest.mark.slow

VARIANTS = {
    "as given": lambda x: x,
    "float32": lambda x: x.astype(np.complex64 if np.iscomplexobj(x) else np.float32),
    "complex": lambda x: x + 0.1j * np.sin(7 * x),
    "Fortran order": np.asfortranarray,
    "lists": np.ndarray.tolist,
    "empty": lambda x: x[:0].copy(),
    "0-d": lambda x: np.array(x.flat[0]) if x.size else x,
}
# Here NumPy itself reads memory that belongs to no array, or that was never filled, or skips its check of shapes.
UNDEFINED = {
    "numpy.lib.stride_tricks.as_strided": ["float32", "complex", "empty", "0-d"],
    "numpy.einsum": ["empty"],
    "numpy.fft.irfft": ["empty"],
    "numpy.linalg.pinv": ["empty"],
    "ast2grad.runtime.products.sum_of_products": ["complex"],  # It is defined for real arrays only.
}
if np.iscomplexobj(np.linalg.cond([[1j]], 1)):  # Older NumPy gives this real number a complex type.
    UNDEFINED["numpy.linalg.cond"] = ["complex"]
# Here the result jumps, so finite differences mean nothing.
JUMPS = [
    ("numpy.unique_values", "complex"),  # The order is that of a hash table.
    ("numpy.histogram", "0-d"),  # The only value lies on an edge.
    ("numpy.linalg.qr", "complex"),  # The last column of a complete Q has an arbitrary phase.
    ("numpy.linalg.svd", "complex"),  # So has that of a full U.
    ("scipy.linalg.qr", "complex"),
    ("scipy.linalg.eig", "complex"),  # So have the vectors of a generalised problem, whose gradient is NaN.
    ("ast2grad.rules.scipy.spectra._plain_svd", "complex"),
]


def as_call(function, sample, vary):
    """A function of the sample's drawn arguments that calls `function` and describes the outcome."""
    rng = np.random.default_rng(1)
    drawn = [leaf.draw(rng) for leaf in leaves_of(sample) if isinstance(leaf, Drawn)]
    values = [vary(value) if isinstance(value, np.ndarray) else value for value in drawn]
    seen = []

    def call(*values):
        args, kwargs = substituted((sample.args, sample.kwargs), iter(values))
        result = function(*args, **kwargs)
        seen.append(described(result, values))
        return result, values

    return call, values, seen


def leaves_of(item):
    if isinstance(item, Drawn | Made) or not isinstance(item, tuple | list | dict | slice):
        return [item]
    parts = item.values() if isinstance(item, dict) else item
    parts = (item.start, item.stop, item.step) if isinstance(item, slice) else parts
    return [leaf for part in parts for leaf in leaves_of(part)]


def substituted(item, values):
    if isinstance(item, Drawn):
        return next(values)
    if isinstance(item, Made):
        return item.make()
    if isinstance(item, slice):
        return slice(*substituted((item.start, item.stop, item.step), values))
    if isinstance(item, dict):
        return {name: substituted(part, values) for name, part in item.items()}
    return type(item)([substituted(part, values) for part in item]) if type(item) in (tuple, list) else item


def described(result, values):
    if isinstance(result, tuple | list):
        return type(result), [described(part, values) for part in result]
    if not isinstance(result, np.ndarray):
        return type(result)
    return result.dtype, result.shape, [np.shares_memory(result, value) for value in values]


def plain_outcome(call, values):
    """None if the function itself rejects these arguments."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", np.exceptions.ComplexWarning)
        try:
            return call(*copy.deepcopy(values))
        except Exception:
            return None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("function", "record"), [pytest.param(f, record, id=label(f)) for f, record in RULED])
def test_result_is_the_plain_one(function, record):
    for name, vary in VARIANTS.items():
        if name in UNDEFINED.get(label(function), ()):
            continue
        if name in ("empty", "0-d") and "scipy" in f"{getattr(function, '__module__', '')} {label(function)}":
            continue  # SciPy's compiled code may crash on these rather than reject them.
        if name == "lists" and label(function).startswith("ast2grad."):
            continue  # The rules' own helpers are only ever given arrays and numbers.
        for number, sample in enumerate(record.samples):
            call, values, seen = as_call(function, sample, vary)
            if (want := plain_outcome(call, values)) is None:
                continue
            where = f"sample {number}, {name}"
            got, pullback = ag.vjp(call, *copy.deepcopy(values))
            assert seen[1] == seen[0], where
            tolerance = 2e-4 if name == "float32" else 1e-11
            for (_, a), (_, b) in zip(trees.walk(got), trees.walk(want), strict=True):
                if b is not None:
                    np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, err_msg=where)
            if (
                name != "float32"
                and function not in NARROWING
                and (label(function), name) not in JUMPS
                and np.isfinite(flat(want)).all()
            ):
                rng = np.random.default_rng(2)
                cotangent, direction = random_like(got, rng), random_like(values, rng)
                slopes = slope(call, values, range(len(values)), direction)
                got_slope, want_slope = inner(pullback(cotangent), direction), inner(cotangent, slopes)
                np.testing.assert_allclose(got_slope, want_slope, 0, 1e-6 * (1 + np.abs(slopes).sum()), err_msg=where)


def test_every_sample_is_a_valid_call():
    """A mistyped sample would otherwise be passed over, as one that only other functions of its record take."""
    sharing = {}
    for function, record in RULED:
        sharing.setdefault(id(record.samples), (record.samples, []))[1].append(function)
    unused = [
        (label(functions[0]), number)
        for samples, functions in sharing.values()
        for number, sample in enumerate(samples)
        if all(plain_outcome(*as_call(f, sample, VARIANTS["as given"])[:2]) is None for f in functions)
    ]
    assert not unused
