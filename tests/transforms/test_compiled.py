"""`differentiable`, `source`, `ssa` and the cache."""

import inspect
import linecache
import math
import sys
import traceback

import numpy as np
import pytest

import ast2grad as ag

X = np.array([0.3, -0.7, 1.1])
SCALE = 2.0


@ag.differentiable
def energy(x, k=1.5):
    """A spring."""
    return SCALE * k * np.sum(x * x)


def test_differentiable_is_still_the_function():
    assert (energy.__name__, energy.__doc__, str(inspect.signature(energy))) == ("energy", "A spring.", "(x, k=1.5)")
    assert energy(X) == 3.0 * np.sum(X * X)
    np.testing.assert_allclose(energy.grad(X, k=1.0), 4.0 * X)
    assert energy.value_and_grad(X)[0] == energy(X)


def test_differentiable_takes_keywords_and_binds_as_a_method():
    class Spring:
        stiffness = 3.0

        @ag.differentiable(argnums=(0, 1))
        def energy(self, x, rest):
            return self.stiffness * (x - rest) ** 2

    assert Spring().energy(2.0, 0.5) == 6.75
    assert Spring().energy.grad(2.0, 0.5) == (9.0, -9.0)
    assert ag.grad(lambda x: Spring().energy(x, 0.5) + energy(x))(2.0) == 9.0 + 12.0


def test_one_compile_serves_every_shape_and_value_of_a_signature(monkeypatch):
    ag.clear_cache()
    energy.grad(X)
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    np.testing.assert_allclose(energy.grad(np.ones(7)), 15.0)
    assert ag.cache_info() == (1, 1)
    assert energy.grad(X.astype(np.float32)).dtype == np.float32
    assert ag.cache_info().compiles == 2


def test_fresh_closures_share_their_code():
    ag.clear_cache()
    assert [ag.grad(lambda x: k * x)(1.0) for k in (1.0, 2.0, 3.0)] == [1.0, 2.0, 3.0]
    assert ag.cache_info().compiles == 1


def test_source_is_the_text_that_runs_and_does_not_run_the_function(capsys):
    def noisy(x):
        print("called")
        return np.sum(np.sin(x))

    text, namespace = ag.source(ag.grad(noisy), X), {}
    assert capsys.readouterr().out == ""
    exec(text, namespace)
    value, saved = namespace["noisy_forward"](X)
    assert value == np.sum(np.sin(X))
    np.testing.assert_allclose(namespace["noisy_backward"](saved, 1.0)[0], np.cos(X))


def test_source_without_arguments_says_what_it_assumed():
    text = ag.source(energy.grad)
    assert text.startswith("# For x: np.float64[:].")
    assert "def energy_backward(saved, d_out):" in text


def test_ssa_shows_both_functions():
    text = ag.ssa(energy.grad, X)
    assert "function energy_forward\nblock(%x.0: np.float64[:]" in text
    assert "function energy_backward" in text


def test_each_order_is_made_from_the_text_of_the_last():
    def looped(x):
        a, i = np.ones(3), 0
        while i < 3:
            a[i] = a[i - 1] * x * x
            i += 1
        return a[2]

    derivative, expected = looped, [6 * 0.5**5, 30 * 0.5**4, 120 * 0.5**3, 360 * 0.5**2]
    for order, want in enumerate(expected, start=1):
        derivative = ag.grad(derivative)
        assert derivative(0.5) == pytest.approx(want, rel=1e-13)
        assert f"def looped{'_grad' * (order - 1)}_backward(saved" in ag.source(derivative, 0.5)


def test_an_exception_keeps_its_type_and_shows_the_users_line_and_the_generated_one():
    def root(v):
        return math.sqrt(v)

    def outer(x):
        return 2 * root(x)

    with pytest.raises(ValueError, match=r"math domain error|expected a nonnegative") as caught:
        ag.grad(outer)(-1.0)
    *_, generated, caller, callee = traceback.extract_tb(caught.value.__traceback__)
    assert (caller.line, callee.line) == ("return 2 * root(x)", "return math.sqrt(v)")
    assert generated.name == "outer_forward"
    assert "math.sqrt(x)" in generated.line
    assert "".join(linecache.getlines(generated.filename)) == ag.source(ag.grad(outer), 1.0)
    frame = next(f for f, _ in traceback.walk_tb(caught.value.__traceback__) if f.f_code.co_name == "outer_forward")
    assert inspect.getsource(frame.f_globals["outer_backward"]).startswith("def outer_backward(saved, d_out):")


def test_a_callee_that_writes_and_then_raises_into_a_handler():
    def scale_until_negative(v, k):
        for i in range(len(v)):
            if v[i] < 0:
                raise ValueError("negative")
            v[i] *= k

    def caller(k):
        v = X.copy()
        try:
            scale_until_negative(v, k)
        except ValueError:
            v[2] *= k * k
        return np.sum(v)

    assert ag.grad(caller)(2.0) == pytest.approx(0.3 + 4 * 1.1)


def test_source_shows_forward_mode_where_that_runs():
    def f(u, k):
        u *= k
        return np.sum(np.sin(u))

    def runs(call):
        seen = set()
        sys.setprofile(lambda frame, event, _: seen.add(frame.f_code.co_filename))
        try:
            call()
        finally:
            sys.setprofile(None)
        return ["".join(linecache.getlines(name)) for name in seen if name.startswith("<ast2grad f")]

    for show, call in [
        ((ag.jvp, f, (np.ones(2), 2.0), (None, 1.0)), lambda: ag.jvp(f, (np.ones(2), 2.0), (None, 1.0))),
        ((ag.hvp(f), np.ones(2), np.ones(2), 2.0), lambda: ag.hvp(f)(np.ones(2), np.ones(2), 2.0)),
    ]:
        text = ag.source(*show)
        assert "_jvp(" in text and "saved" not in text and text in runs(call)
        assert "_jvp" in ag.ssa(*show)
