"""A function that does not compile whole runs as regions, which the interpreter links by identity and memory."""

import collections
import contextlib
import heapq
import json

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check, is_compiled

X = np.array([0.7, -0.4, 1.3, 0.2])


def through(value):
    """The very object, by a way that the compiler does not follow."""
    return heapq.heappop([value])


def around_a_queue(x):
    recent = through(collections.deque(maxlen=2))
    for k in range(3):
        x = np.sin(x) * x[k]
        recent.append(x)
    return recent[0] @ recent[1]


def with_views(x):
    y = x * x
    reverse, tail = y[::-1], y[1:]
    json.dumps(0)
    reverse[0] = x[1] * x[2]
    through(tail)[:] *= x[0]
    return y @ x


def with_equal_results(x):
    a, b, c, d = x * 2, x * 2, np.zeros(4), np.zeros(4)
    through(a)[0] = x[1]
    through(c)[0] = x[2]
    return a @ b + (c + 2 * d) @ x


def with_a_closure(x):
    y = x * 2
    read = through(lambda: y)
    y = y * y
    z = read() * x
    y = z * x
    return read() @ z


def with_a_chosen_list(x):
    first, second = [x[0] * 2], [x[1]]
    chosen = first if x[2] > 0 else second
    through(chosen).append(x[3])
    return first[-1] * second[-1]


def with_an_exception_half_way(x):
    y, total = x * 1, x[0]
    with contextlib.suppress(IndexError):
        json.dumps(0)
        for k in range(6):
            total = total * y[k]
            y[0] *= x[1]
    return total * (y @ x)


@pytest.mark.parametrize(
    "function",
    [around_a_queue, with_views, with_equal_results, with_a_closure, with_a_chosen_list, with_an_exception_half_way],
)
def test_regions_are_linked(function):
    assert not is_compiled(function, X)
    check(function, X)


def test_regions_leave_no_arithmetic_to_the_interpreter():
    np.testing.assert_allclose(ag.grad(around_a_queue, strict=True)(X), check(around_a_queue, X, order=1)[0])


def test_a_broadcast_that_one_path_makes_stays_a_broadcast():
    def function(x):
        y = np.sin(x)
        if x[0] > 0:
            y = np.broadcast_to(x[:1], 4)
        y = through(y)
        return y @ x * (2 if y.flags.writeable else 3)

    def written(x):
        y = np.sin(x)
        try:
            y[:] = x * 2
            if x[0] > 0:
                y = np.broadcast_to(x[:1], 4)
        finally:
            np.ascontiguousarray(y)[:] = x[1]
        return y @ x

    check(function, X, order=1)
    check(written, X, order=1)


def test_a_tuple_keeps_its_identity():
    default = (1, 2)

    def function(x, shape=default):
        y, chosen = x * x, shape
        return y[0] if through(chosen) is default else y[1]

    check(function, X, order=1)


class Decaying:
    def __init__(self, x):
        self.x, self.total = x, 1.0

    def __getitem__(self, k):
        self.total = self.total * self.x[0]
        self.x[1] *= self.x[0]
        return self.x[k] * 2

    @property
    def missing(self):
        self.x[1] *= self.x[0]
        if self.x[2] > 0:
            raise AttributeError("missing")


def test_what_is_done_before_an_iteration_ends_is_kept():
    def function(x):
        items = Decaying(x * 1)
        return sum(collections.deque(items)) + items.total + items.x[1]

    check(function, X, order=1)


def test_writes_before_an_exception_that_python_catches_are_not_lost_silently():
    def function(x):
        items = through(Decaying(x * 1))
        return hasattr(items, "missing") + items.x[1]

    with pytest.raises(ag.Ast2GradError, match="raised an exception"):
        ag.grad(function)(X)


def test_a_store_that_fails_leaves_its_array_differentiable():
    def function(x):
        y = x * 1
        for k in range(5):
            try:
                y[k] = y[k - 1] * x[0]
            except IndexError:
                y[0] = y[1] * x[1]
        return y @ x

    check(function, X, order=1)


def test_an_attribute_that_is_not_assigned_stays_with_its_class():
    class Scale:
        factor = 2.0

    def function(x):
        if x[0] < 0:
            scale.factor = 5.0
        return scale.factor * x[1]

    scale = Scale()
    assert ag.grad(function)(X)[1] == 2
    Scale.factor = 3.0
    assert ag.grad(function)(X)[1] == 3


def test_a_loop_over_a_set_compiles_and_follows_changes_to_it():
    def function(x, edges):
        return sum(np.sin(x[i] * x[j]) for i, j in edges)

    edges = {(i, j) for i in range(4) for j in range(3)}
    for _ in range(2):
        assert is_compiled(function, X, edges)
        check(function, X, edges, argnums=(0,), order=1)
        edges.pop()


def test_a_set_of_differentiated_numbers():
    check(lambda x: sum(v * v for v in through({x[0] * 2, x[1] * x[2]})), X)


def test_a_comprehension_of_constants_runs_as_it_is():
    def function(x, pairs):
        chosen = {tuple(sorted((pair[k], pair[1 - k]))) for pair in pairs for k in range(2)}
        return sum(x[i] * x[j] for i, j in chosen)

    gradient, pairs = ag.grad(function), [[0, 1], [1, 0], [3, 2]] * 20
    np.testing.assert_allclose(gradient(X, pairs), X[[1, 0, 3, 2]])
    before = ag.cache_info().hits
    gradient(X, pairs)
    assert ag.cache_info().hits - before < 10  # No region is entered for each pair.


stored = 0.0


def by_import():
    from tests.compiler import test_regions

    return test_regions.stored


def through_globals(x):
    global stored
    stored = x[0] * x[1]
    return sum([globals()[name] * 2 for name in ["stored"]]) + sum([by_import() * k for k in range(3)])


def test_a_comprehension_that_may_find_a_variable_by_name_is_followed():
    np.testing.assert_allclose(ag.grad(through_globals)(X), [5 * X[1], 5 * X[0], 0, 0])


def test_an_exception_keeps_the_changes_that_came_before_it():
    def function(x, levels, k):
        x *= 2.0
        return x[0] * levels.pop() * levels[k]

    x, levels = X.copy(), [0.5, 1.5]
    with pytest.raises(IndexError):
        ag.grad(function)(x, levels, 1)
    assert (x.tolist(), levels) == ((2 * X).tolist(), [0.5])
