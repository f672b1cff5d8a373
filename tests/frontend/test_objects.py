"""Objects made inside the function compile away."""

import dataclasses

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check, is_compiled

X = np.array([0.7, -0.4, 1.3, 0.2])


@dataclasses.dataclass(frozen=True)
class Vector:
    x: float
    y: float = 0.5

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)

    def __neg__(self):
        return Vector(-self.x, y=-self.y)

    def __abs__(self):
        return np.hypot(self.x, self.y)

    @classmethod
    def polar(cls, angle):
        return cls(np.cos(angle), np.sin(angle))


class Body:
    DRAG = 0.1

    def __init__(self, position):
        super().__init__()
        self.position, self.speed, self.trail = position.copy(), 0.0, []

    @property
    def pull(self):
        return -np.sum(np.sin(self.position))

    def step(self, dt):
        self.speed += dt * (self.pull - self.DRAG * self.speed)
        if self.speed < -0.3:
            self.speed = -0.5 * self.speed
        self.position += dt * self.speed
        self.trail.append(self.speed)


class HeavyBody(Body):
    def __init__(self, position, mass):
        super().__init__(position)
        self.mass = mass

    @property
    def pull(self):
        return super().pull / self.mass

    def __call__(self):
        return self.mass * self.speed**2


def values_carried_by_a_loop(x):
    walk = Vector(x[0])
    for angle in x:
        step = Vector.polar(angle) if angle > 0 else -walk
        walk += angle * step
    return abs(walk)


def state_changed_by_methods_in_loops(x):
    bodies = [Body(x), HeavyBody(x * x, x[2])]
    for _ in range(5):
        for body in bodies:
            body.step(0.1)
    return np.sum(bodies[0].position) * bodies[1]() + sum(bodies[0].trail) * isinstance(bodies[1], Body)


def two_names_for_one_object(x):
    first = second = Body(x)
    for value in x:
        second.speed = second.speed * value + value
        if first.speed > 0.8:
            break
    return first.speed


@pytest.mark.parametrize(
    "function", [values_carried_by_a_loop, state_changed_by_methods_in_loops, two_names_for_one_object]
)
def test_objects_compile_and_are_right(function):
    assert is_compiled(function, X)
    check(function, X)


def writes_to_an_object_chosen_at_run_time(x):
    left, right = Body(x), Body(x)
    for value in x:
        chosen = left if value > 0 else right
        chosen.speed = chosen.speed * value + value
    return left.speed * right.speed


def swaps_objects_that_change(x):
    old, new = Body(x), Body(x)
    for value in x:
        new.speed = old.speed * value + new.speed + value
        old, new = new, old
    return old.speed * new.speed


def assigns_inside_an_inner_gradient(x):
    body = Body(x)

    def inner(t):
        body.speed = t * t
        return body.speed * t

    return ag.grad(inner)(x[0]) * body.speed


@pytest.mark.parametrize(
    "function", [writes_to_an_object_chosen_at_run_time, swaps_objects_that_change, assigns_inside_an_inner_gradient]
)
def test_objects_whose_identity_is_not_known_are_right_too(function):
    check(function, X)


def test_a_patched_class_is_noticed(monkeypatch):
    gradient = ag.grad(state_changed_by_methods_in_loops)
    before = gradient(X)
    monkeypatch.setattr(Body, "DRAG", 0.7)
    monkeypatch.setattr(HeavyBody, "step", lambda self, dt: Body.step(self, 2 * dt), raising=False)
    assert not np.allclose(gradient(X), before)
    check(state_changed_by_methods_in_loops, X)


class MisusesSuper(Body):
    @staticmethod
    def without_parameters():
        return super().DRAG

    def by_keyword(*, self):
        return super().DRAG

    def after_deleting_self(self):
        del self
        return super().DRAG


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[0] * MisusesSuper.without_parameters(),
        lambda x: x[0] * MisusesSuper.by_keyword(self=MisusesSuper(x)),
        lambda x: x[0] * MisusesSuper(x).after_deleting_self(),
    ],
)
def test_super_with_no_instance_fails_as_in_python(function):
    for attempt in (function, ag.grad(function)):
        # From Python 3.12 `super().name` is one instruction, which reports a deleted `self` as an unbound variable.
        with pytest.raises((RuntimeError, UnboundLocalError), match=r"super\(\): |local variable 'self'"):
            attempt(X)
