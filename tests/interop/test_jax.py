import os
import subprocess
import sys

import numpy as np
import pytest

import ast2grad as ag
from tests.interop import models

jax = pytest.importorskip("jax")
jnp = jax.numpy

U, K = np.array([0.3, 1.0, -0.5, 0.8]), np.float64(0.2)


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64():
        yield


def assert_close(ours, theirs, rtol=1e-10):
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs)):
        np.testing.assert_allclose(a, b, rtol=rtol, atol=rtol, strict=True)


def diffuse_in_jax(u, k, steps=2):
    for _ in range(steps):
        inner = u[1:-1] + k * (u[2:] - 2.0 * u[1:-1] + u[:-2]) * jnp.cos(u[1:-1])
        u = jnp.concatenate([u[:1], inner, u[-1:]])
    return u


def energy_in_jax(u, k):
    return jnp.sum(diffuse_in_jax(u, k) ** 3)


def total(f):
    return lambda *args: jnp.sum(jnp.sin(f(*args)))


TRANSFORMS = {
    "value": lambda f: f,
    "grad": lambda f: jax.value_and_grad(total(f), (0, 1)),
    "grad of jit": lambda f: jax.grad(jax.jit(total(f)), 1),
    "jacfwd": lambda f: jax.jacfwd(f, (0, 1)),
    "jacrev": lambda f: jax.jacrev(f, (0, 1)),
    "hessian": lambda f: jax.hessian(total(f), 1),
    "jacrev of jacrev": lambda f: jax.jacrev(jax.jacrev(f, 1)),
    "jacrev of jacfwd": lambda f: jax.jacrev(jax.jacfwd(f, 1), 1),
    "jacfwd of jacfwd": lambda f: jax.jacfwd(jax.jacfwd(f, 1)),
    "vmap": lambda f: lambda u, k: jax.vmap(f, (1, None))(jnp.outer(u, u[:3]), k),
    "empty vmap": lambda f: lambda u, k: jax.vmap(f, (None, 0))(u, u[:0]),
    "vmap of grad": lambda f: lambda u, k: jax.vmap(jax.grad(total(f)), (None, 0))(u, u * k),
    "grad of two vmaps": lambda f: jax.grad(
        total(lambda u, k: jax.vmap(jax.vmap(f, (None, 0)), (0, None))(jnp.outer(u[:3], u), u[:2] * k)), (0, 1)
    ),
    "grad of scan": lambda f: jax.grad(lambda u, k: jax.lax.scan(lambda k, _: (k * total(f)(u, k), k), k, u)[0]),
    "grad of checkpoint": lambda f: jax.grad(jax.checkpoint(total(f))),
    "transposed pullback": lambda f: (
        lambda u, k: jax.linear_transpose(jax.vjp(f, u, k)[1], f(u, k))((jnp.cos(u), jnp.cos(k)))
    ),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_under_jit(name):
    ours, theirs = (jax.jit(TRANSFORMS[name](f)) for f in (ag.to_jax(models.diffuse, U, K), diffuse_in_jax))
    assert_close(ours(U, K), theirs(U, K))


@pytest.mark.parametrize("name", ["grad", "jacfwd", "hessian", "jacrev of jacrev", "grad of two vmaps"])
def test_transforms_of_a_scalar(name):
    ours, theirs = (jax.jit(TRANSFORMS[name](f)) for f in (ag.to_jax(models.energy, U, K), energy_in_jax))
    assert_close(ours(U, K), theirs(U, K))


@pytest.mark.parametrize("name", ["value", "grad", "vmap"])
def test_transforms_without_jit(name):
    ours = TRANSFORMS[name](ag.to_jax(models.diffuse, U, K))
    assert_close(ours(U, K), jax.jit(ours)(U, K))


@pytest.mark.parametrize(
    "options", [{"backend": "native"}, {"mode": "eager"}, {"checkpoint": True}, {"strict": True}], ids=str
)
def test_options(options):
    if "backend" in options:
        pytest.importorskip("llvmlite")
    for function in (models.diffuse, models.energy):
        ours, usual = (jax.grad(total(ag.to_jax(function, U, K, **each)), (0, 1)) for each in (options, {}))
        assert_close(ours(U, K), usual(U, K))


@pytest.mark.filterwarnings("error")
def test_an_infinite_result_leaves_the_other_derivatives_alone():
    f = ag.to_jax(lambda x: np.array([x * x, -np.inf]), K)
    assert jax.jacrev(f)(K).tolist() == [0.4, 0.0]


def test_third_order():
    f = ag.to_jax(lambda x: np.sin(2 * x), 0.0)
    assert jax.grad(jax.grad(jax.grad(f)))(0.2) == pytest.approx(-8 * np.cos(0.4))


def test_nests_and_keywords():
    stretch = ag.to_jax(models.stretch, models.Spring(1.0, 0.5), {"ends": [U, U]})

    def call(stiffness, end, scale):
        return stretch(models.Spring(stiffness, 0.5), points={"ends": [np.zeros(4), end]}, scale=scale)

    def loss(*args):
        out = call(*args)
        return out["energy"] + jnp.sum(out["state"].force * out["state"].stretched) * out["count"]

    def plain(stiffness, end, scale):
        out = models.stretch(models.Spring(stiffness, 0.5), {"ends": [np.zeros(4), end]}, scale=scale)
        return out["energy"] + 2 * np.sum(out["state"].force)

    assert call(K, U, 1.5)["name"] == "spring"
    assert_close(jax.jit(jax.grad(loss, (0, 1, 2)))(K, U, 1.5), ag.grad(plain, "all")(K, U, 1.5))


def test_an_integer_may_be_traced_or_not():
    diffuse = ag.to_jax(models.diffuse, U, K, 3)
    want = jax.grad(total(diffuse_in_jax))(U, K, 1)
    assert_close(jax.grad(total(diffuse))(U, K, 1), want)
    assert_close(jax.jit(jax.grad(total(diffuse)))(U, K, 1), want)


def test_complex_derivatives_follow_jax():
    def rotate(z, angle):
        return z * jnp.conj(z[::-1]) * jnp.exp(1j * angle), jnp.abs(z) ** 2

    z = np.array([1 + 2j, 0.5 - 1j])
    converted = ag.to_jax(models.rotate, z, K)
    for transform in (lambda f: jax.vjp(f, z, K)[1]((z * z, z.real)), lambda f: jax.jvp(f, (z, K), (z * z, K))):
        assert_close(transform(converted), transform(rotate))
    norm = ag.to_jax(lambda z: np.sum(np.abs(z) ** 2), z)
    assert_close(jax.grad(norm)(z), 2 * z.conj())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_function_gets_the_dtypes_of_the_examples_where_jax_has_float32(dtype):
    def checked(u, k):
        assert u.dtype == dtype
        return models.diffuse(u, k)

    with jax.enable_x64(False):
        diffuse = ag.to_jax(checked, U.astype(dtype), dtype(K))
        ours, theirs = (jax.jit(jax.value_and_grad(total(f), (0, 1)))(U, K) for f in (diffuse, diffuse_in_jax))
        assert_close(ours, theirs, rtol=1e-5)


def test_a_scalar_and_its_gradient_take_one_run():
    calls = []

    def square(x):
        calls.append("called")
        return np.sum(x * x)

    assert_close(jax.jit(jax.value_and_grad(ag.to_jax(square, U)))(U), (U @ U, 2 * U))
    assert len(calls) == 2  # The first was for the example.


def test_large_arrays_for_which_the_callback_runs_on_another_thread():
    x = np.linspace(0, 1, 300_000)
    assert_close(jax.jit(jax.grad(total(ag.to_jax(lambda x: x * x, x))))(x), 2 * x * np.cos(x * x))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="the process cannot be kept to one core")
def test_one_core_does_not_deadlock():
    program = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import jax, numpy as np, ast2grad as ag
x = np.ones(2_000_000, np.float32)
sine = ag.to_jax(np.sin, x)
jax.jit(lambda x: sine(jax.numpy.cos(x)).sum())(x).block_until_ready()
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


def test_a_random_function_does_not_get_the_gradient_of_another_draw():
    noisy = ag.to_jax(models.noisy(np.random.default_rng(0)), U)
    with pytest.raises(ag.UnsupportedError, match="gave another result for the same arguments"):
        jax.grad(total(noisy))(U)


@pytest.mark.parametrize("function", [models.assigns, models.scatters])
def test_a_write_to_an_argument_is_refused_at_once(function):
    example = np.ones(3)
    with pytest.raises(ag.UnsupportedError, match="writes to an argument"):
        ag.to_jax(function, example)
    assert example.tolist() == [1, 1, 1]


def test_an_error_under_jit_keeps_its_message():
    clip = ag.to_jax(lambda u: models.assigns(u) if u[0] < 0 else u, U)
    with pytest.raises(jax.errors.JaxRuntimeError, match="writes to an argument"):
        jax.jit(clip)(-U).block_until_ready()


def test_arguments_must_be_like_the_examples():
    diffuse = ag.to_jax(models.diffuse, U, K, 3)
    with pytest.raises(ag.Ast2GradError, match=r"args\[0\] is float64 of shape \(3,\), but its example was .* \(4,\)"):
        jax.jit(diffuse)(U[:3], K)
    with pytest.raises(ag.Ast2GradError, match=r"args\[2\] is float64 of shape \(\), but its example was int64"):
        jax.jit(diffuse)(U, K, 2.5)
    with pytest.raises(ag.Ast2GradError, match="they need values"):
        ag.to_jax(np.sin, jax.ShapeDtypeStruct((3,), float))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda u: u[u > 0], r"result is float64 of shape \(1,\), but for the examples it was float64 of shape \(3,\)"),
        (lambda u: 0 if u[0] > 0 else u[0], "result is float64 .* it was int64"),
        (lambda u: {"up": u} if u[0] > 0 else {"down": u}, "another structure"),
    ],
)
def test_results_must_be_like_those_for_the_examples(function, message):
    with pytest.raises(ag.Ast2GradError, match=message):
        ag.to_jax(function, U)(-U)


@pytest.mark.parametrize("route", ["argument", "keyword", "method", "closure"])
def test_a_traced_value_that_is_no_argument_does_not_count_as_a_constant(route):
    class Model:
        rate = 1.0

        def scale(self, x):
            return self.rate * x

    model = Model()
    function, args, kwargs = {
        "argument": (Model.scale, (model, K), {}),
        "keyword": (lambda x, model=None: model.scale(x) if model else x, (K,), {"model": model}),
        "method": (model.scale, (K,), {}),
        "closure": (lambda x: model.rate * x, (K,), {}),
    }[route]
    converted = ag.to_jax(function, *args)

    def loss(rate):
        model.rate = rate
        return converted(*args, **kwargs)

    with pytest.raises(ag.Ast2GradError, match="a value that JAX is tracing"):
        jax.jit(jax.grad(loss))(1.0)


def test_only_derivatives_can_be_transposed():
    with pytest.raises(ag.Ast2GradError, match=r"Use jax\.vjp"):
        jax.linear_transpose(ag.to_jax(np.cumsum, U), U)(U)
