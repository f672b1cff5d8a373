"""What the samples cannot show about linear algebra: singular points, unused outputs, dtypes and coverage."""

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.rules import registry
from tests.harness import check

rng = np.random.default_rng(0)


def of_rank(rank, *shape):
    return rng.normal(size=(*shape[:-1], rank)) @ rng.normal(size=(rank, shape[-1]))


@pytest.mark.parametrize("module", [np.linalg, np.fft])
def test_every_public_function_has_a_record(module):
    functions = [getattr(module, name) for name in module.__all__]
    assert [f for f in functions if not isinstance(f, type) and registry.lookup(f) is None] == []


@pytest.mark.parametrize(
    "a",
    [
        np.arange(1.0, 10.0).reshape(3, 3),
        np.zeros((2, 2)),
        np.zeros((1, 1)),
        np.diag([1.0, 2.0, 3.0, 0.0]),
        np.diag([1.0, 2.0, 0.0, 0.0]),
        of_rank(4, 5, 5),
        of_rank(2, 3, 3) * (1 + 2j),
        np.stack([np.eye(3), np.diag([1.0, 0.0, 2.0])]),
    ],
)
def test_determinant_of_a_singular_matrix(a):
    check(lambda a: np.sum(np.sin(np.real(np.linalg.det(a)))), a)


@pytest.mark.parametrize("order", [None, 1, 2, 3, np.inf])
def test_norm_is_flat_at_zero(order):
    assert not ag.grad(lambda x: np.linalg.norm(x, order))(np.zeros(3)).any()


@pytest.mark.parametrize(
    "values", [lambda a: np.linalg.eigh(a)[0], lambda a: np.linalg.eig(a)[0], lambda a: np.linalg.svd(a)[1]]
)
def test_unused_vectors_do_no_harm_where_values_repeat(values):
    np.testing.assert_allclose(ag.grad(lambda a: np.sum(values(a) ** 2).real)(np.eye(3)), 2 * np.eye(3), atol=1e-14)


def test_vectors_used_where_values_repeat_are_not_given_a_finite_gradient():
    weights = rng.normal(size=(2, 2))
    assert not np.isfinite(ag.grad(lambda a: np.sum(weights * np.linalg.eigh(a)[1]))(np.eye(2))).all()


@pytest.mark.parametrize("basis", [lambda a: np.linalg.svd(a)[0], lambda a: np.linalg.qr(a, "complete")[0]])
@pytest.mark.slow
def test_complement_of_the_range(basis):
    a, b = rng.normal(size=(5, 2)), rng.normal(size=5)
    check(lambda a: np.sum(np.sin(basis(a)[:, :2])), a)
    check(lambda a: np.sum((b @ basis(a)[:, 2:]) ** 2), a, forward=False)
    assert np.isnan(ag.grad(lambda a: b @ basis(a)[:, 3])(a)).all()
    assert np.isnan(ag.jvp(lambda a: b @ basis(a)[:, 3], (a,), (np.ones((5, 2)),))[1])


@pytest.mark.slow
def test_least_squares_of_constant_deficient_rank():
    def loss(left, right, b):
        return np.sum(np.sin(np.linalg.lstsq(left @ right, b, 1e-10)[0] + np.linalg.pinv(left @ right, 1e-10) @ b))

    check(loss, rng.normal(size=(4, 2)), rng.normal(size=(2, 3)), rng.normal(size=4))


@pytest.mark.parametrize(
    "product",
    [
        lambda x, data: np.einsum("ij,j->i", data, x),
        lambda x, data: np.tensordot(data, x, 1),
        lambda x, data: np.cross(data, x)[:, 0],
        lambda x, data: np.convolve(data.ravel(), x, "valid")[::3],
        lambda x, data: np.interp(data[:, 0], [0.0, 1.0, 2.0], x),
    ],
)
def test_discarded_nan_contributes_nothing(product):
    data = rng.uniform(size=(2, 3))
    data[1] = np.nan
    check(lambda x: product(x, data)[0] ** 2, rng.normal(size=3))


SINGLE = [
    lambda a: np.linalg.solve(a, a[0]),
    np.linalg.inv,
    np.linalg.det,
    lambda a: np.linalg.slogdet(a)[1],
    np.linalg.cholesky,
    lambda a: np.linalg.eigh(a)[1] ** 4,
    lambda a: np.linalg.svd(a)[0] ** 4,
    lambda a: np.linalg.qr(a)[0],
    np.linalg.pinv,
    lambda a: np.linalg.lstsq(a, a[0] ** 2)[0],
    lambda a: np.linalg.norm(a, 3, axis=0),
    lambda a: np.linalg.matrix_power(a, -2),
    lambda a: np.einsum("ii,ij,kj", a, a, a),
    lambda a: np.kron(a, a),
    lambda a: np.fft.irfft2(np.fft.rfft2(a) ** 2),
    lambda a: np.polyval(a[0], a),
]


@pytest.mark.parametrize("function", SINGLE)
@pytest.mark.slow
def test_single_precision_stays_single(function):
    a = np.array([[3.0, 0.2, 0.4], [0.5, 2.0, -0.3], [0.1, 0.6, 1.0]])
    differentiated = ag.value_and_grad(lambda a: np.sum(function(a)))
    value, gradient = differentiated(a.astype(np.float32))
    assert value.dtype == gradient.dtype == np.float32
    np.testing.assert_allclose(gradient, differentiated(a)[1], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "function",
    [np.linalg.inv, np.linalg.det, np.linalg.cholesky, np.linalg.eigvalsh, np.linalg.svdvals, np.linalg.pinv, np.trace],
)
@pytest.mark.parametrize("shape", [(0, 0), (0, 2, 2)])
def test_empty_matrices(function, shape):
    assert ag.grad(lambda a: np.sum(function(a)))(np.zeros(shape)).shape == shape


def test_write_through_the_view_that_einsum_returns():
    def loss(a):
        b = a * a
        np.einsum("ii->i", b)[...] *= a[0]
        return np.sum(np.sin(b))

    check(loss, rng.normal(size=(3, 3)))


def test_large_contraction():
    check(lambda a, b: np.sum(np.sin(np.einsum("bij,bjk->bki", a, b))), *rng.normal(size=(2, 4, 32, 32)) / 6)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("shapes", [((2,), (2,)), ((4, 2), (2,)), ((2,), (4, 3))])
def test_cross_product_in_a_plane(shapes):
    if np.lib.NumpyVersion(np.__version__) < "2.5.0":
        check(lambda a, b: np.sum(np.sin(np.cross(a, b))), *[rng.normal(size=shape) for shape in shapes])
    else:
        with pytest.raises(ValueError):
            ag.grad(lambda a, b: np.sum(np.cross(a, b)))(*[rng.normal(size=shape) for shape in shapes])


def test_householder_form_is_refused():
    with pytest.raises(ag.NoRuleError, match="mode='reduced'"):
        ag.grad(lambda a: np.sum(np.linalg.qr(a, "raw")[0]))(rng.normal(size=(3, 2)))


@pytest.mark.parametrize("lower", [0, 1])
def test_an_option_that_is_known_only_at_run_time_chooses_the_triangle(lower):
    def factor(a, lower):
        return np.sum(np.sin(np.linalg.cholesky(a @ a.T + np.triu(a), upper=not lower)) * a)

    check(factor, np.array([[2.0, 0.3], [0.1, 1.5]]), lower)
