"""Transformed functions behave like functions."""

import copy
import functools
import inspect
import pickle

import numpy as np
import pytest

import ast2grad as ag


def plain(x, k: float = 2.0, *, shift=0.0):
    """A parabola."""
    return k * (x - shift) ** 2


@ag.differentiable(argnums=1)
def decorated(x, k=2.0):
    return k * x**3


@ag.grad
@ag.grad
def curvature(x):
    return x**3


class Model:
    def __init__(self):
        self.w = np.array([3.0])
        self.d_w = ag.grad(self.loss, None, params={"w": self.w})

    def loss(self, x):
        return np.sum(self.w * self.w) * x

    @ag.differentiable
    def energy(self, x):
        return self.w[0] * x * x

    @ag.hvp
    def product(self, x):
        return self.w[0] * x * x


TRANSFORMS = [ag.differentiable, ag.grad, ag.value_and_grad, ag.jacobian, ag.hessian]


@pytest.mark.parametrize("transform", [*TRANSFORMS, ag.hvp])
def test_name_doc_and_source(transform):
    df = transform(plain)
    assert df.__name__ == ("plain" if transform is ag.differentiable else f"plain_{transform.__name__}")
    assert (df.__doc__, df.__module__) == ("A parabola.", __name__)
    assert inspect.getsource(df) == inspect.getsource(plain)
    assert repr(df) == f"<ast2grad.{transform.__name__}(plain)>"


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_signature(transform):
    assert inspect.signature(transform(plain)) == inspect.signature(plain)
    assert inspect.getfullargspec(transform(plain)) == inspect.getfullargspec(plain)


def test_signatures_of_methods_and_products():
    assert str(inspect.signature(ag.hvp(plain))) == "(x, v, /, k: float = 2.0, *, shift=0.0)"
    assert str(inspect.signature(Model().product)) == "(x, v, /)"
    assert str(inspect.signature(Model().energy.grad)) == "(x)"


def test_repr_shows_what_is_not_the_default():
    df = ag.grad(ag.grad(plain, has_aux=True), (0, 1), mode="eager")
    assert repr(df) == "<ast2grad.grad(grad(plain, has_aux=True), argnums=(0, 1), mode='eager')>"


CASES = {
    "decorated": lambda: decorated,
    "its gradient": lambda: decorated.grad,
    "a transform of it": lambda: ag.hessian(decorated),
    "decorated twice": lambda: curvature,
    "the inner of two decorators": lambda: curvature.function,
    "a gradient": lambda: ag.value_and_grad(plain, (0, 1)),
    "a partial": lambda: ag.grad(functools.partial(plain, shift=1.0)),
    "a decorated method": lambda: Model().energy,
    "a method's gradient": lambda: Model().energy.grad,
    "params that the function carries": lambda: Model().d_w,
}


@pytest.mark.parametrize("duplicate", [lambda f: pickle.loads(pickle.dumps(f)), copy.deepcopy, copy.copy])
@pytest.mark.parametrize("case", CASES)
def test_copies(case, duplicate):
    df = CASES[case]()
    before = df(2.0)
    twin = duplicate(df)
    assert twin(2.0) == before
    assert (twin.__name__, repr(twin), inspect.signature(twin)) == (df.__name__, repr(df), inspect.signature(df))


def test_a_decorated_function_pickles_by_name():
    assert pickle.loads(pickle.dumps(decorated)) is decorated


def test_a_copied_model_has_its_own_gradient():
    twin = copy.deepcopy(Model())
    twin.w[0] = 5.0
    assert twin.d_w(1.0)["w"] == 10.0


def test_params_that_a_copy_would_lose_are_refused():
    with pytest.raises(pickle.PicklingError, match="does not carry"):
        pickle.dumps(ag.grad(plain, params={"w": np.ones(1)}))
