import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.transforms.options import Distributor
from tests.interop import models

torch = pytest.importorskip("torch")
gradcheck, gradgradcheck = torch.autograd.gradcheck, torch.autograd.gradgradcheck

# PyTorch's forward mode loads some TorchScript of its own.
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script` is:DeprecationWarning")


def variable(values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


@pytest.fixture
def u():
    return variable([0.3, 1.0, -0.5, 0.8])


@pytest.fixture
def k():
    return variable(0.2)


def diffuse_in_torch(u, k, steps=2):
    for _ in range(steps):
        u = torch.cat([u[:1], u[1:-1] + k * (u[2:] - 2.0 * u[1:-1] + u[:-2]) * torch.cos(u[1:-1]), u[-1:]])
    return u


@pytest.mark.parametrize(
    "options", [{}, {"backend": "native"}, {"mode": "eager"}, {"checkpoint": True}, {"strict": True}], ids=str
)
@pytest.mark.slow
def test_two_orders_with_each_option(options, u, k):
    if "backend" in options:
        pytest.importorskip("llvmlite")
    diffuse = ag.to_torch(models.diffuse, **options)
    torch.testing.assert_close(diffuse(u, k), diffuse_in_torch(u, k))
    assert gradcheck(diffuse, (u, k), check_forward_ad=True)
    assert gradgradcheck(diffuse, (u, k), check_fwd_over_rev=True, fast_mode=True)


def test_two_orders_through_a_scipy_solver():
    solve_ivp = pytest.importorskip("scipy.integrate").solve_ivp

    def decay(p):
        return solve_ivp(lambda t, y: p[1] * np.sin(y) - p[0] * y, (0, 1), [1.0], t_eval=[1], rtol=1e-9, atol=1e-11).y

    assert gradgradcheck(ag.to_torch(decay), variable([1.0, 0.5]), fast_mode=True)


def test_third_order(k):
    y = ag.to_torch(lambda x: np.sin(2 * x))(k)
    for _ in range(3):
        (y,) = torch.autograd.grad(y, k, create_graph=True)
    assert y.item() == pytest.approx(-8 * np.cos(0.4))


def test_nests_and_keywords(u, k):
    stretch = ag.to_torch(models.stretch)

    def call(stiffness, end, scale):
        return stretch(models.Spring(stiffness, 0.5), points={"ends": [torch.zeros(4), end]}, scale=scale)

    def floats(*args):
        out = call(*args)
        return out["state"].force, out["energy"]

    args = k, u, variable(1.5)
    out = call(*args)
    assert out["name"] == "spring" and out["count"].item() == 2 and out["state"].stretched.dtype == torch.bool
    assert gradcheck(floats, args, check_forward_ad=True)
    assert gradgradcheck(floats, args, fast_mode=True)


def test_constants(u, k):
    diffuse = ag.to_torch(models.diffuse)
    assert gradcheck(lambda k: diffuse(u.detach(), k, torch.tensor(3)), k)
    assert gradcheck(lambda k: diffuse(u.detach().numpy(), k, steps=3), k)
    assert gradcheck(lambda u: diffuse(start=u, k=0.1), u)
    assert not diffuse(u.detach(), 0.1).requires_grad
    with torch.no_grad():
        assert not diffuse(u, k).requires_grad
    with torch.inference_mode():
        torch.testing.assert_close(diffuse(u * 1, k * 1), diffuse_in_torch(u, k))


def test_one_tensor_as_two_arguments_and_one_array_as_two_results(u):
    def twice(a, b):
        product = a * np.sin(b)
        return product, product, a

    assert gradcheck(lambda u: ag.to_torch(twice)(u, u), u)


def test_complex(k):
    z, rotate = variable([1 + 2j, 0.5 - 1j], torch.complex128), ag.to_torch(models.rotate)
    assert gradcheck(lambda z, k: rotate(z.conj(), k), (z, k), check_forward_ad=True)
    assert gradgradcheck(rotate, (z, k), fast_mode=True)


def test_float32():
    u, k = variable([0.3, 1.0, -0.5, 0.8], torch.float32), variable(0.2, torch.float32)
    ours, theirs = ag.to_torch(models.diffuse)(u, k), diffuse_in_torch(u, k)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours.sum(), (u, k)), torch.autograd.grad(theirs.sum(), (u, k)))


@pytest.mark.parametrize("view", [lambda x: x.T, lambda x: x[::2, 1:], lambda x: x[:1].expand(60, 80)])
@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_strided_tensors_that_are_large_enough_to_be_shared(view, backend, k):
    if backend == "native":
        pytest.importorskip("llvmlite")
    x, diffuse = variable(np.random.default_rng(0).normal(size=(80, 80))), ag.to_torch(models.diffuse, backend=backend)
    for _ in range(2):
        ours, theirs = (torch.autograd.grad(f(view(x), k).sum(), (x, k)) for f in (diffuse, diffuse_in_torch))
        torch.testing.assert_close(ours, theirs)


def test_large_inputs_are_shared_from_the_second_call():
    x = torch.ones(10_000)
    is_shared = ag.to_torch(lambda array: np.shares_memory(array, x.numpy()))
    assert [is_shared(x).item() for _ in range(2)] == [False, True]


def test_results_have_memory_of_their_own(u):
    buffer = np.zeros(4)

    def fill(x):
        buffer[:] = x
        return buffer, x[::-1]

    first, backwards = ag.to_torch(fill)(u.detach())
    ag.to_torch(fill)(2 * u.detach())
    backwards.zero_()
    assert first.tolist() == u.tolist() == [0.3, 1.0, -0.5, 0.8]


def test_a_result_may_be_written_to(u, k):
    assert gradgradcheck(lambda u: ag.to_torch(models.diffuse)(u, k).mul_(2), u, fast_mode=True)


def test_repeated_backward_runs_the_function_once(u):
    calls = []

    def cube(x):
        calls.append("called")
        return x**3

    y = ag.to_torch(cube)(u).sum()
    y.backward(retain_graph=True)
    y.backward()
    torch.testing.assert_close(u.grad, 6 * u**2)
    assert len(calls) == 1
    with pytest.raises(RuntimeError, match="a second time"):
        y.backward()


def test_backward_frees_the_tape(u, k):
    y = ag.to_torch(models.energy)(u, k)
    pullback = weakref.ref(y.grad_fn.saved_tensors[-1].pullback)
    assert pullback() is not None
    y.backward()
    gc.collect(0)
    assert pullback() is None


def test_an_input_that_changes_before_backward_is_noticed(u, k):
    x = u * 1
    y = ag.to_torch(models.energy)(x, k)
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_a_random_function_has_a_gradient_but_cannot_be_run_again(u):
    y = ag.to_torch(models.noisy(np.random.default_rng(0)))(u)
    (gradient,) = torch.autograd.grad(y.sum(), u, create_graph=True)
    torch.testing.assert_close(gradient, 2 * y / u)
    with pytest.raises(ag.UnsupportedError, match="gave another result for the same arguments"):
        gradient.sum().backward()


func = torch.func
TRANSFORMS = {
    "grad": lambda f: func.grad(lambda u, k: f(u, k).square().sum(), (0, 1)),
    "jacrev": lambda f: func.jacrev(f, (0, 1)),
    "jacfwd": lambda f: func.jacfwd(f, (0, 1)),
    "hessian": lambda f: func.hessian(f, 1),
    "jacrev of jacrev": lambda f: func.jacrev(func.jacrev(f, 1), 0),
    "jacrev of jacfwd": lambda f: func.jacrev(func.jacfwd(f, 1), 0),
    "jacfwd of jacfwd": lambda f: func.jacfwd(func.jacfwd(f, 1), (0, 1)),
    "vmap": lambda f: lambda u, k: func.vmap(f, (1, None))(torch.outer(u, u), k),
    "vmap of jacrev": lambda f: lambda u, k: func.vmap(func.jacrev(f, 1), (None, 0))(u, u * k),
    "jacrev of vmap": lambda f: func.jacrev(lambda u, k: func.vmap(f, (None, 0))(u, u[:2] * k), 1),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_function_transforms(name, u, k):
    ours, theirs = (
        TRANSFORMS[name](f)(u.detach(), k.detach()) for f in (ag.to_torch(models.diffuse), diffuse_in_torch)
    )
    torch.testing.assert_close(ours, theirs)


def test_dual_numbers_pass_through_a_plain_backward(u, k):
    def product(f):
        with torch.autograd.forward_ad.dual_level():
            dual = torch.autograd.forward_ad.make_dual(u, torch.ones_like(u))
            return torch.autograd.forward_ad.unpack_dual(torch.autograd.grad(f(dual, k).sum(), u)[0]).tangent

    torch.testing.assert_close(product(ag.to_torch(models.diffuse)), product(diffuse_in_torch))


def test_compile_leaves_the_function_alone(u, k):
    diffuse = ag.to_torch(models.diffuse)
    compiled = torch.compile(lambda u, k: diffuse(u, k), backend="eager")
    assert gradcheck(compiled, (u, k), fast_mode=True)


class Model:
    rate = 3.0

    @ag.to_torch(strict=True)
    def decay(self, x):
        """Falls."""
        return np.exp(-self.rate * x)


def test_it_binds_copies_and_pickles_as_a_function_does(u, k):
    assert gradcheck(Model().decay, u) and Model.decay.__doc__ == "Falls."
    diffuse = ag.to_torch(models.diffuse)
    for twin in (copy.deepcopy(diffuse), pickle.loads(pickle.dumps(diffuse))):
        torch.testing.assert_close(twin(u, k), diffuse_in_torch(u, k))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.ones(3, device="meta"), r"args\[0\]\['x'\] is on the device meta.*\nPass tensor.cpu\(\)"),
        (lambda: torch.ones(3, dtype=torch.bfloat16), r"bfloat16, which NumPy lacks\nPass tensor.float\(\)"),
        (lambda: torch.ones(3).to_sparse(), r"sparse_coo.*\nPass tensor.to_dense\(\)"),
    ],
)
def test_tensors_that_numpy_cannot_read(make, message):
    with pytest.raises(ag.Ast2GradError, match=message):
        ag.to_torch(lambda nest: nest["x"])({"x": make()})


@pytest.mark.parametrize("function", [models.assigns, models.scatters])
@pytest.mark.parametrize("size", [3, 10_000])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_write_to_an_argument_is_refused_and_does_no_harm(function, size, requires_grad):
    x, converted = torch.ones(size, requires_grad=requires_grad), ag.to_torch(function)
    for _ in range(2):
        with pytest.raises(ag.UnsupportedError, match=r"(?s)writes to an argument.*models.py.*u.copy\(\)"):
            converted(x)
    assert x.eq(1).all()
    assert ag.to_torch(lambda u: function(u.copy()))(x)[1] == 1


@pytest.mark.parametrize("requires_grad", [False, True])
def test_replacing_a_tensor_in_a_container_is_refused(requires_grad):
    def advance(state):
        state["u"] = 2 * state["u"]
        return state["u"]

    with pytest.raises(ag.UnsupportedError, match="writes to an argument"):
        ag.to_torch(advance)({"u": torch.ones(2, requires_grad=requires_grad)})


def test_a_scalar_may_be_rebound(k):
    def later(t):
        t += 1.0
        return t * t

    assert gradcheck(ag.to_torch(later), k)


def test_a_parameter_that_is_no_argument_does_not_count_as_a_constant(u):
    weight = torch.nn.Parameter(torch.ones(4))
    with pytest.raises(RuntimeError, match="requires grad"):
        ag.to_torch(lambda x: x * np.asarray(weight))(u)


def test_a_result_that_would_lose_its_gradient_or_its_mask_is_refused(u):
    class Box:
        def __init__(self, content):
            self.content = content

    with pytest.raises(ag.Ast2GradError, match=r"result\[1\] is a Box"):
        ag.to_torch(lambda x: (x, Box(x * x)))(u)
    with pytest.raises(ag.Ast2GradError, match="result is a MaskedArray"):
        ag.to_torch(lambda x: np.ma.masked_less(x, 0))(u.detach())


def test_a_mesh_is_refused():
    class Mesh(Distributor):
        _transforms = None

    with pytest.raises(ag.Ast2GradError, match="takes no mesh"):
        ag.to_torch(models.diffuse, mesh=Mesh())


def test_what_changes_before_backward_does_not_reach_the_gradient(u):
    weights, buffer = np.ones(4), np.zeros(4)

    def weigh(x):
        buffer[:] = weights * x * x
        return buffer

    converted = ag.to_torch(weigh)
    first = converted(u)
    weights *= 3
    (first + converted(2 * u)).sum().backward()
    torch.testing.assert_close(u.grad, 26 * u)


def test_backward_under_vmap(u, k):
    y = ag.to_torch(models.diffuse)(u, k)
    rows = torch.vmap(lambda seed: torch.autograd.grad(y, u, seed, retain_graph=True)[0])(torch.eye(4).double())
    torch.testing.assert_close(rows, func.jacrev(diffuse_in_torch)(u, k))


def test_activation_checkpointing(u, k):
    from torch.utils.checkpoint import checkpoint

    assert gradcheck(lambda u, k: checkpoint(ag.to_torch(models.diffuse), u, k, use_reentrant=False), (u, k))


def test_the_functions_own_exception_is_kept(u):
    with pytest.raises(ValueError, match="reshape"):
        ag.to_torch(lambda x: x.reshape(3))(u)
