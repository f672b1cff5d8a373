"""Each row of the autograd and JAX tables in docs/migrating.md, against the real thing. So are the differences."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import ast2grad as ag

X, V, K = np.array([0.5, -1.0, 2.0]), np.array([1.0, 0.3, -0.7]), 1.5
Z, W = np.array([1 + 2j, 0.5 - 1j]), np.array([0.3 - 1j, 2 + 0.5j])
SYMMETRIC = np.array([[2.0, 0.5], [0.5, 1.0]])

COVERED = {"autograd": set(), "JAX": set(), "Where results differ": set()}


def row(section, first_cell):
    """Marks the test of a row in the tables of that section."""
    COVERED[section].add(first_cell)
    return lambda test: test


def difference(first_cell):
    return row("Where results differ", first_cell)


def test_every_row_is_tested():
    page = (Path(__file__).parent.parent / "docs" / "migrating.md").read_text(encoding="utf-8")
    for section, covered in COVERED.items():
        text = page.split(f"\n## {section}\n")[1].split("\n## ")[0]
        assert set(re.findall(r"^\| (.*?) \|.*\n(?!\|---)", text, re.M)) - {"GPUs and TPUs"} == covered


def same(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = [ours[key] for key in theirs], list(theirs.values())
    if isinstance(theirs, (tuple, list)):
        for a, b in zip(ours, theirs, strict=True):
            same(a, b)
    else:
        assert np.shape(ours) == np.shape(theirs)
        np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-12)


# Each takes the module that stands for NumPy.
def field(xp):
    return lambda x, k=K: xp.sin(k * x) * x[::-1]


def energy(xp):
    return lambda x, k=K: xp.sum(xp.sin(k * x) * x[::-1])


def with_aux(xp):
    return lambda x: (xp.sum(x**3), 2 * x)


def power(xp):
    return lambda z: xp.sum(xp.abs(z * z + z) ** 2)


def square(z):
    return z * z


@pytest.fixture
def autograd():
    for module in ("numpy", "scipy.special", "misc", "extend", "test_util"):
        pytest.importorskip(f"autograd.{module}")
    return pytest.importorskip("autograd")


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    pytest.importorskip("jax.flatten_util")
    with jax.enable_x64():
        yield jax


@pytest.fixture(params=["autograd", "jax"])
def peer(request):
    """Either library, for the differences that they share."""
    return request.getfixturevalue(request.param)


@row("autograd", "`import autograd.numpy as np`, `autograd.scipy`")
def test_autograd_modules(autograd):
    special = pytest.importorskip("scipy.special")
    same(ag.grad(special.logsumexp)(X), autograd.grad(autograd.scipy.special.logsumexp)(X))


@row("autograd", "`grad(f, argnum)`, `value_and_grad`")
@pytest.mark.parametrize("name", ["grad", "value_and_grad"])
@pytest.mark.parametrize("argnums", [0, 1, (0, 1)])
def test_autograd_gradients(autograd, name, argnums):
    same(getattr(ag, name)(energy(np), argnums)(X, K), getattr(autograd, name)(energy(autograd.numpy), argnums)(X, K))


@row("autograd", "`jacobian(f, argnum)`, `hessian`")
@pytest.mark.parametrize("name", ["jacobian", "hessian"])
@pytest.mark.parametrize("argnum", [0, 1])
def test_autograd_matrices(autograd, name, argnum):
    same(getattr(ag, name)(field(np), argnum)(X, K), getattr(autograd, name)(field(autograd.numpy), argnum)(X, K))


@row("autograd", "`elementwise_grad(f)`")
def test_autograd_elementwise_grad(autograd):
    same(ag.grad(field(np), sum_outputs=True)(X), autograd.elementwise_grad(field(autograd.numpy))(X))


@row("autograd", "`grad_and_aux(f)`")
def test_autograd_grad_and_aux(autograd):
    same(ag.grad(with_aux(np), has_aux=True)(X), autograd.grad_and_aux(with_aux(autograd.numpy))(X))


@row("autograd", "`make_vjp(f)(x)`, giving `(vjp, value)`")
def test_autograd_make_vjp(autograd):
    (value, pullback), (vjp, their_value) = ag.vjp(field(np), X), autograd.make_vjp(field(autograd.numpy))(X)
    same((value, pullback(V)), (their_value, (vjp(V),)))


@row("autograd", "`make_jvp(f)(x)(v)`")
def test_autograd_make_jvp(autograd):
    same(ag.jvp(field(np), (X,), (V,)), autograd.make_jvp(field(autograd.numpy))(X)(V))


@row("autograd", "`hessian_vector_product(f)(x, *rest, v)`")
def test_autograd_hessian_vector_product(autograd):
    same(ag.hvp(energy(np))(X, V, 0.7), autograd.hessian_vector_product(energy(autograd.numpy))(X, 0.7, V))


def with_our_rule():
    """Its rule is not its derivative, so that a test shows which was used."""

    @ag.primitive
    def product(x, y):
        return x * y

    @ag.rule(product)
    def product_bprop(x, y, out, dout):
        return dout * out, dout * (x + y)

    return product


@row("autograd", "`@primitive` and `defvjp`")
def test_autograd_defvjp(autograd):
    product = autograd.extend.primitive(lambda x, y: x * y)
    autograd.extend.defvjp(product, lambda out, x, y: lambda d: d * out, lambda out, x, y: lambda d: d * (x + y))
    same(ag.grad(with_our_rule(), (0, 1))(2.0, 3.0), autograd.grad(product, (0, 1))(2.0, 3.0))


@row("autograd", "`misc.flatten`")
def test_autograd_flatten(autograd):
    tree = {"a": [X, 2.0], "b": SYMMETRIC}
    (ours, unflatten), (theirs, their_unflatten) = ag.flatten(tree), autograd.misc.flatten(tree)
    same((ours, unflatten(2 * ours)), (theirs, their_unflatten(2 * theirs)))


@row("autograd", "`check_grads(f)(x)`")
def test_autograd_check_grads(autograd):
    ag.check_grad(energy(np), X, order=2)
    autograd.test_util.check_grads(energy(autograd.numpy))(X)
    wrong = autograd.extend.primitive(lambda x: x * x)
    autograd.extend.defvjp(wrong, lambda out, x: lambda d: d)
    with pytest.raises(AssertionError):
        autograd.test_util.check_grads(wrong, modes=["rev"])(2.0)
    with pytest.raises(AssertionError):
        ag.check_grad(with_our_rule(), 2.0, 3.0)


@row("JAX", "`grad`, `value_and_grad`, `hessian`, `argnums`, `has_aux`")
@pytest.mark.parametrize("name", ["grad", "value_and_grad", "hessian"])
def test_jax_gradients(jax, name):
    ours, theirs = getattr(ag, name), getattr(jax, name)
    for argnums in (1, (0, 1)):
        same(ours(energy(np), argnums)(X, K), jax.jit(theirs(energy(jax.numpy), argnums))(X, K))
    same(ours(with_aux(np), has_aux=True)(X), jax.jit(theirs(with_aux(jax.numpy), has_aux=True))(X))


@row("JAX", "`vjp`, `jvp`")
def test_jax_products(jax):
    (value, pullback), (their_value, their_pullback) = ag.vjp(field(np), X, K), jax.vjp(field(jax.numpy), X, K)
    same((value, pullback(V)), (their_value, their_pullback(V)))
    same(ag.jvp(field(np), (X, K), (V, 0.5)), jax.jvp(field(jax.numpy), (X, K), (V, 0.5)))
    same(ag.vjp(with_aux(np), X, has_aux=True)[::2], jax.vjp(with_aux(jax.numpy), X, has_aux=True)[::2])
    same(ag.jvp(with_aux(np), (X,), (V,), has_aux=True), jax.jvp(with_aux(jax.numpy), (X,), (V,), has_aux=True))


@row("JAX", "`jacfwd`, `jacrev`")
@pytest.mark.parametrize("name", ["jacfwd", "jacrev"])
def test_jax_jacobians(jax, name):
    same(ag.jacobian(field(np), (0, 1))(X, K), jax.jit(getattr(jax, name)(field(jax.numpy), (0, 1)))(X, K))


@row("JAX", "`jit`")
def test_jax_jit(jax):
    pytest.importorskip("llvmlite")
    same(ag.grad(energy(np), backend="native")(X), jax.jit(jax.grad(energy(jax.numpy)))(X))


def with_loops(x):
    total = 0.0
    for item in x:
        total = np.sin(total) + item
    for i in range(3):
        total = total * x[i]
    while abs(total) < 10:
        total = 2 * total
    if total > 0:
        return total**2
    return total**3


@row("JAX", "`lax.scan`, `fori_loop`, `while_loop`, `cond`")
def test_jax_control_flow(jax):
    def with_lax(x):
        total, _ = jax.lax.scan(lambda total, item: (jax.numpy.sin(total) + item, None), 0.0, x)
        total = jax.lax.fori_loop(0, 3, lambda i, total: total * x[i], total)
        total = jax.lax.while_loop(lambda total: abs(total) < 10, lambda total: 2 * total, total)
        return jax.lax.cond(total > 0, lambda: total**2, lambda: total**3)

    same(ag.grad(with_loops)(X), jax.jit(jax.jacfwd(with_lax))(X))  # JAX cannot reverse a while_loop.


@row("JAX", "`y = x.at[i].set(v)`")
def test_jax_assignment(jax):
    def assign(x):
        y = x.copy()
        y[1] = x[0] * x[2]
        return y

    same(ag.jacobian(assign)(X), jax.jit(jax.jacfwd(lambda x: x.at[1].set(x[0] * x[2])))(X))


@row("JAX", "Registered pytrees")
def test_jax_pytrees(jax):
    @dataclass
    class Layer:
        weight: np.ndarray
        bias: dict

    class Plain:
        def __init__(self):
            self.weight, self.bias = X, {"shift": K}

    def loss(layer):
        return ((layer.weight + layer.bias["shift"]) ** 2).sum()

    ours = ag.grad(loss)(Layer(X, {"shift": K}))
    jax.tree_util.register_dataclass(Layer)
    theirs = jax.grad(loss)(Layer(X, {"shift": K}))
    assert type(ours) is Layer
    same(vars(ours), vars(theirs))
    same(ag.grad(loss)(Plain()), vars(theirs))


@row("JAX", "`lax.stop_gradient`")
def test_jax_stop_gradient(jax):
    same(ag.grad(lambda x: x * ag.stop_gradient(x))(K), jax.grad(lambda x: x * jax.lax.stop_gradient(x))(K))


@row("JAX", "`custom_vjp`")
def test_jax_custom_vjp(jax):
    product = jax.custom_vjp(lambda x, y: x * y)
    product.defvjp(lambda x, y: (x * y, (x * y, x + y)), lambda saved, d: (d * saved[0], d * saved[1]))
    same(ag.grad(with_our_rule(), (0, 1))(2.0, 3.0), jax.grad(product, (0, 1))(2.0, 3.0))


@row("JAX", "`checkpoint`")
def test_jax_checkpoint(jax):
    def iterate(x):
        for _ in range(100):
            x = np.sin(x)
        return x

    theirs = jax.grad(lambda x: jax.lax.fori_loop(0, 100, jax.checkpoint(lambda _, x: jax.numpy.sin(x)), x))
    same(ag.grad(iterate, checkpoint=True)(K), theirs(K))


@row("JAX", "`ravel_pytree`")
def test_jax_ravel_pytree(jax):
    tree = {"a": [X, 2.0], "b": SYMMETRIC}
    (ours, unflatten), (theirs, their_unflatten) = ag.flatten(tree), jax.flatten_util.ravel_pytree(tree)
    same((ours, unflatten(2 * ours)), (theirs, their_unflatten(2 * theirs)))


@row("JAX", "`make_jaxpr(df)(x)`")
def test_jax_make_jaxpr(jax):
    ours, theirs = ag.grad(energy(np)), jax.make_jaxpr(jax.grad(energy(jax.numpy)))(X)
    assert "cos" in str(theirs) and "cos" in ag.source(ours, X) and "sin" in ag.ssa(ours, X)


@row("JAX", "`jax_debug_nans`")
def test_jax_debug_nans(jax):
    with jax.debug_nans(True), pytest.raises(FloatingPointError):
        jax.grad(jax.numpy.sqrt)(-1.0)
    with ag.detect_nan(), np.errstate(invalid="ignore"):
        with pytest.raises(FloatingPointError):
            ag.grad(lambda x: np.sqrt(x))(-1.0)
        assert ag.grad(lambda x: np.where(x > 0, np.sqrt(x), x))(-1.0) == 1.0


@row("JAX", "Random keys")
def test_jax_random_keys(jax):
    """Both differentiate a draw in its scale, though they draw different numbers."""
    ours = ag.value_and_grad(lambda scale, rng: rng.normal(0.0, scale))(2.0, np.random.default_rng(0))
    theirs = jax.value_and_grad(lambda scale, key: scale * jax.random.normal(key))(2.0, jax.random.key(0))
    same(ours[1] / ours[0], theirs[1] / theirs[0])


@row("JAX", "`vmap`")
def test_jax_vmap(jax):
    batch = np.outer(X, V[:2])
    same(ag.vmap(field(np), (1, None), 1)(batch, K), jax.vmap(field(jax.numpy), (1, None), 1)(batch, K))
    assert jax.vmap(square)(X[:0]).shape == (0,)
    with pytest.raises(ag.Ast2GradError):
        ag.vmap(square)(X[:0])
    with pytest.raises(ag.Ast2GradError, match="axis_name"):
        ag.vmap(square, axis_name="i")


@row("JAX", "`linearize(f, x)`, giving a function")
def test_jax_linearize(jax):
    pytest.importorskip("scipy")
    (value, operator), (their_value, product) = ag.linearize(square, SYMMETRIC), jax.linearize(square, SYMMETRIC)
    v = np.arange(4.0).reshape(2, 2)
    same((value, operator @ v.ravel()), (their_value, product(v).ravel()))


@difference("The gradient in a complex argument")
def test_a_complex_gradient_is_the_conjugate(peer):
    same(ag.grad(power(np))(Z), np.conj(peer.grad(power(peer.numpy))(Z)))


@difference("A complex `vjp`")
def test_a_complex_vjp_conjugates_the_cotangent_too(peer):
    theirs = peer.vjp(square, Z)[1](W)[0] if peer.__name__ == "jax" else peer.make_vjp(square)(Z)[0](W)
    _, pullback = ag.vjp(square, Z)
    same(np.conj(pullback(np.conj(W))[0]), theirs)
    assert not np.allclose(np.conj(pullback(W)[0]), theirs)


def their_flatten(peer):
    return peer.flatten_util.ravel_pytree if peer.__name__ == "jax" else peer.misc.flatten


@difference("`flatten` of a dict")
def test_flatten_keeps_the_order_of_a_dict(peer):
    tree = {"b": 1.0, "a": 2.0}
    assert ag.flatten(tree)[0].tolist() == [1, 2] and their_flatten(peer)(tree)[0].tolist() == [2, 1]


@difference("`flatten` of other numbers than float64")
def test_flatten_gives_float64(peer):
    for leaf, ours in [(np.array([1]), []), (np.array([1 + 2j]), [1, 2]), (np.ones(1, np.float32), [1])]:
        np.testing.assert_array_equal(ag.flatten([leaf])[0], np.array(ours, float), strict=True)
        np.testing.assert_array_equal(their_flatten(peer)([leaf])[0], leaf, strict=True)


@difference("The gradient through `cholesky` or `eigh`")
@pytest.mark.parametrize("name", ["cholesky", "eigh"])
def test_the_gradient_of_a_symmetric_factorisation_is_triangular(peer, name):
    def factor(xp, a):
        return xp.linalg.cholesky(a) if name == "cholesky" else xp.linalg.eigh(a)[0]

    ours = ag.grad(lambda a: np.sum(factor(np, a) ** 3))(SYMMETRIC)
    theirs = peer.grad(lambda a: peer.numpy.sum(factor(peer.numpy, a) ** 3))(SYMMETRIC)
    assert ours[0, 1] == 0 and ours[1, 0] != 0
    is_triangular = (peer.__name__, name) == ("autograd", "eigh")
    same(ours if is_triangular else (ours + ours.T) / 2, theirs)


@difference("The slope of `abs` at 0")
def test_abs_at_zero(peer):
    assert ag.grad(np.abs)(0.0) == 0
    assert peer.grad(peer.numpy.abs)(0.0) == {"autograd": 0, "jax": 1}[peer.__name__]


@difference("The slope of `norm` at 0")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_norm_at_zero(peer):
    assert not ag.grad(np.linalg.norm)(np.zeros(2)).any()
    assert np.isnan(peer.grad(peer.numpy.linalg.norm)(np.zeros(2))).all()


@difference("A NaN slope that `where` discards")
@pytest.mark.filterwarnings("ignore:invalid value")
def test_what_where_discards(peer):
    def root(xp):
        return lambda x: xp.sum(xp.where(x > 0, xp.sqrt(x), 0.0))

    assert ag.grad(root(np))(X)[1] == 0 and np.isnan(peer.grad(root(peer.numpy))(X)[1])


@difference("The gradient in an integer")
def test_an_integer_argument(peer):
    assert ag.grad(lambda n: 0.5 * n * n)(3) == 3.0
    with pytest.raises(TypeError):
        peer.grad(lambda n: 0.5 * n * n)(3)


@difference("`grad` of a result with shape `(1,)`")
def test_a_result_with_one_element(autograd, jax):
    assert autograd.grad(square)(X[:1]) == 1.0
    with pytest.raises(TypeError):
        jax.grad(square)(X[:1])
    with pytest.raises(ag.Ast2GradError, match="sum_outputs"):
        ag.grad(square)(X[:1])


@difference("Side effects and globals")
def test_nothing_is_frozen(autograd, jax):
    def second_call(transform):
        scale, calls = np.array(1.0), []

        def scaled(x):
            calls.append("called")
            return float(scale) * x

        gradient = transform(scaled)
        gradient(1.0)
        scale += 1
        return gradient(1.0), len(calls)

    assert second_call(ag.grad) == second_call(autograd.grad) == second_call(jax.grad) == (2, 2)
    assert second_call(lambda f: jax.jit(jax.grad(f))) == (1, 1)


@difference("The gradient in a float64 array")
def test_precision(autograd, jax):
    assert ag.grad(energy(np))(X).dtype == autograd.grad(energy(autograd.numpy))(X).dtype == np.float64
    with jax.enable_x64(False):
        assert jax.grad(energy(jax.numpy))(X).dtype == np.float32
