"""Arguments as people pass them, compiled and interpreted."""

import array
import collections
import decimal
import fractions

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import settings

A = np.arange(1.0, 7).reshape(2, 3) / 5


class Celsius(float):
    def doubled(self):
        return 2 * self


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


ACCEPTED = {
    "lists": A.tolist(),
    "tuples": tuple(map(tuple, A.tolist())),
    "list of rows": list(A),
    "lists of NumPy scalars": [list(row) for row in A],
    "deque": collections.deque(A[0].tolist()),
    "float64": np.float64(0.3),
    "float32": np.float32(0.3),
    "int64": np.int64(2),
    "float subclass": Celsius(0.3),
    "0-d": np.array(0.3),
    "read-only": read_only(A),
    "strided": np.repeat(A, 2, 1)[:, ::2],
    "reversed": A[::-1, ::-1],
    "Fortran order": np.asfortranarray(A),
    "broadcast": np.broadcast_to(A[0], (2, 3)),
    "big-endian": A.astype(">f8"),
    "unaligned field": np.asarray(np.rec.fromarrays([A, A.astype("i1")])["f0"]),
    "long double": A.astype(np.longdouble),
    "integers": np.arange(6, dtype=np.uint8).reshape(2, 3),
}


@pytest.fixture(params=[True, False], ids=["compiled", "interpreted"], autouse=True)
def tier(request):
    with settings(compiling=request.param):
        yield


def cubic(x, w):
    return np.sum(np.multiply(x, w) * np.square(x))


def assert_gradients(x):
    plain = np.array(x, float)
    d_x, d_w = ag.grad(cubic, "all")(x, 0.7)
    np.testing.assert_allclose(np.array(d_x, float), 2.1 * plain**2, 1e-6, strict=False)
    np.testing.assert_allclose(float(d_w), np.sum(plain**3), 1e-6)
    np.testing.assert_allclose(float(ag.grad(cubic, 1)(x, 0.7)), np.sum(plain**3), 1e-6)
    np.testing.assert_allclose(float(ag.jvp(cubic, (x, 0.7), (x, None))[1]), 2.1 * np.sum(plain**3), 1e-6)
    np.testing.assert_array_equal(np.array(x, float), plain)
    assert np.shape(d_x) == np.shape(x)
    return d_x


@pytest.mark.parametrize("name", ACCEPTED)
def test_accepted(name):
    d_x = assert_gradients(x := ACCEPTED[name])
    if isinstance(x, np.ndarray):
        assert d_x.flags.writeable and not np.shares_memory(d_x, x)
    elif isinstance(x, (list, tuple)):
        assert type(d_x) is type(x)


@pytest.mark.parametrize("mode", ["r", "r+", "c"])
def test_memory_mapped(mode, tmp_path):
    np.save(tmp_path / "a.npy", A)
    assert type(assert_gradients(np.load(tmp_path / "a.npy", mode))) is np.ndarray


def test_write_to_a_mapped_argument_reaches_the_file(tmp_path):
    def f(x):
        x *= x
        return x.sum()

    np.save(tmp_path / "a.npy", A)
    np.testing.assert_allclose(ag.grad(f)(np.load(tmp_path / "a.npy", "r+")), 2 * A)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), A * A)


def test_write_to_a_read_only_argument_fails_as_usual():
    def f(x):
        x[0] = 0
        return x.sum()

    with pytest.raises(ValueError, match="read-only"):
        ag.grad(f)(read_only(A))


def test_float_subclass_keeps_its_methods():
    assert ag.grad(lambda t: t.doubled() * t)(Celsius(3.0)) == 12


def test_integers_in_a_list_get_none():
    assert ag.grad(cubic)([1, 2.0], 1.0) == [None, 12.0]


def pandas(name, values):
    return getattr(pytest.importorskip("pandas"), name)(values)


WRAPPED = {
    "MaskedArray": lambda: np.ma.masked_greater(A, 1.0),
    "matrix": lambda: A.view(np.matrix),
    "Series": lambda: pandas("Series", A[0]),
    "DataFrame": lambda: pandas("DataFrame", A),
    "array of object": lambda: A.astype(object),
    "array.array": lambda: array.array("d", A[0]),
}
OTHERS = {
    "memoryview": lambda: memoryview(A),
    "Fraction": lambda: fractions.Fraction(1, 3),
    "Decimal": lambda: decimal.Decimal("0.3"),
}


@pytest.mark.parametrize("name", WRAPPED | OTHERS)
def test_refused_by_name_as_a_variable(name):
    with pytest.raises(ag.UnsupportedError, match=f"with respect to an? .*{name}"):
        ag.grad(lambda x: np.sum(np.asarray(x, float)))((WRAPPED | OTHERS)[name]())


@pytest.mark.parametrize("name", WRAPPED)
def test_right_as_a_constant(name):
    def f(w, data):
        return float(np.sum(np.sum(np.multiply(data, w) * w)))

    data = WRAPPED[name]()
    np.testing.assert_allclose(ag.grad(f)(0.7, data), 2 * f(0.7, data) / 0.7)
