"""A compiled object that points into differentiated memory is seen to depend on it, and others are not."""

import numpy as np
import pytest

import ast2grad as ag

X, POINTS = np.array([0.7, 1.1, 1.3]), np.array([[0.0, 1.0, 2.0], [1.0, 3.0, 5.0]])


def metric_over(variances):
    metric = pytest.importorskip("sklearn.metrics").DistanceMetric.get_metric("seuclidean", V=variances)
    return lambda: metric.pairwise(POINTS)[0, 1]


def tensor_over(array):
    tensor = pytest.importorskip("torch").from_numpy(array)
    return lambda: tensor.sum().item()


def memoryview_over(array):
    view = memoryview(array)
    return lambda: view[1]


HOLDERS = pytest.mark.parametrize("make", [metric_over, tensor_over, memoryview_over])


@HOLDERS
@pytest.mark.parametrize("is_made_inside", [False, True])
def test_a_write_to_what_it_holds_is_refused(make, is_made_inside):
    whole = np.ones(5)
    outside = make(whole[1:4])

    def f(x):
        read = make(whole[1:4]) if is_made_inside else outside
        whole[1:4] = x
        return read()

    for transform in (ag.grad(f), lambda x: ag.jvp(f, (x,), (x,))):
        with pytest.raises(ag.NoRuleError):
            transform(X)


@HOLDERS
def test_a_parameter_that_it_holds_is_refused(make):
    read = make(weights := X.copy())
    with pytest.raises(ag.NoRuleError):
        ag.grad(lambda: read() + np.sum(weights), None, params={"w": weights})()


@HOLDERS
def test_one_that_holds_other_memory_is_a_constant(make):
    scratch, read = np.ones(3), make(np.full(3, 2.0))

    def f(x):
        scratch[:] = x
        return read() * np.sum(scratch)

    np.testing.assert_allclose(ag.grad(f)(X), read())


def test_an_object_that_was_given_a_value_keeps_it():
    pytest.importorskip("matplotlib")
    from matplotlib import ft2font, get_data_path

    font = ft2font.FT2Font(f"{get_data_path()}/fonts/ttf/DejaVuSans.ttf")

    def f(size):
        font.set_size(size, 72)
        return font.set_text("ab")[1, 0]

    with pytest.raises(ag.NoRuleError):
        ag.grad(f)(12.0)
