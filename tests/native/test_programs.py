"""Loop programs of many kinds give the same results on both backends, and do run as machine code."""

import math

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.native import outline
from ast2grad.native.undoing import Counts
from tests.native.comparing import assert_alike, compare, normal


def wave(u0, speed):
    old, now, new = u0.copy(), u0.copy(), np.zeros_like(u0)
    for _ in range(5):
        new[1:-1] = 2 * now[1:-1] - old[1:-1] + speed**2 * (now[2:] - 2 * now[1:-1] + now[:-2])
        old, now, new = now, new, old
    return np.sum(now**2)


def cholesky(a, shift):
    n = len(a)
    low = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            rest = a[i, j] - np.dot(low[i, :j], low[j, :j])
            low[i, j] = math.sqrt(rest + shift) if i == j else rest / low[j, j]
    return np.sum(low)


def newton(a, b):
    x, steps = a, 0
    while abs(x * x - a) > 1e-12:
        x = 0.5 * (x + a / x)
        steps += 1
        if steps > 50:
            break
    return max(x, b) * min(steps, 3)


def three_term(x, a):
    before, now = np.ones_like(x), x
    for k in range(6):
        before, now = now, a * x * now - before
        if k % 2:
            now = now[::-1]
    return np.sum(now * before)


def recurrent(w, xs):
    h, loss = np.zeros((xs.shape[1], len(w))), 0.0
    for x in xs:
        h = np.tanh(h @ w.T + x)
        p = np.exp(h - np.max(h, axis=1, keepdims=True))
        loss += np.mean(np.log(p.sum(axis=0))) + np.linalg.norm(np.where(h > 0, h, 0.1 * h)[0])
    return loss


def filtering(a, ys):
    p, score = np.eye(len(a)), 0.0
    for y in ys:
        p = a @ np.linalg.inv(p) @ a.T + np.outer(y, y) + np.eye(len(a))
        score += y @ np.linalg.solve(p, y) + np.log(np.linalg.det(p))
    return score


def history(rate, x):
    levels = [0.0, 1.0]
    for value in x:
        levels.append(rate * levels[-1] - 0.3 * levels[-2] + value)
    return np.sum(np.array(levels) ** 2)


def orbit(state, dt):
    path = []
    for _ in range(4):
        state = state + dt * np.array([state[1], -np.sin(state[0])])
        path.append(np.concatenate([state, np.roll(state, 1) ** 2]))
    return np.sum(np.stack(path) ** 3)


def springs(points, rest, edges):
    energy = 0.0
    for k in range(len(edges)):
        ends = points[edges[k]]
        energy += (np.sqrt(np.sum((ends[0] - points[edges[k, 1]]) ** 2)) - rest) ** 2 + ends.reshape(-1)[-1]
    return energy


def growing(x, a):
    v = x[:2]
    for i in range(3):
        v = np.concatenate([v * a, np.cos(x[i:])])
    return np.sum(v * v)


def partly_numpy(a, b):
    for _ in range(2):
        a = np.sort(a) * b
        for i in range(1, len(a)):
            a[i] += math.sin(a[i - 1])
    return np.sum(a)


def pinned(u, a):
    u = u.copy()
    for _ in range(40):
        u[0] = a
        u = u + 0.1 * np.roll(u, 1) * np.cos(u)
    return np.sum(u)


def masked(x, m):
    for i in range(3):
        x = x * m[i]
        x[x < -0.2] = 0.1
        x[x > 0.5 + 9 * (i == 1)] *= 0.5
        m = m + np.sum(m[m > x] ** 2) * np.cumsum(x) * 0.01
    return np.sum(x * np.flip(m, 1))


def picked(cube, x, places):
    total = 0.0
    for i in range(2):
        x[places] = cube[places, i, 0] * x[np.argmax(x)]
        total += np.sum(cube[places, 1:, places] * x[1:]) + np.sum(cube[..., places[:2], i] ** 2 * x[:2])
        total += (-1) ** i * np.cross(x, cube[i, 1])[0] * np.diff(x)[1] * 2 ** (i - 1)
    return total


def flags(x, a):
    total = 0
    for i in range(len(x)):
        is_on = x[i] * a > 0 if i % 2 else a > i
        total = total * a + (x[i] if is_on else i)
    return total


PROGRAMS = [
    (pinned, normal(7), 0.3),
    (masked, normal(3), normal(3, 3)),
    (picked, normal(3, 3, 3), normal(3), np.array([2, 0, 2, -2])),
    (flags, normal(6), 2.5),
    (wave, normal(12), 0.4),
    (cholesky, np.eye(4) + 0.1 * normal(4, 4), 2.0),
    (newton, 7.0, 1.0),
    (three_term, normal(5), 0.7),
    (recurrent, 0.3 * normal(9, 9), normal(3, 4, 9)),
    (filtering, 0.5 * normal(3, 3), normal(4, 3)),
    (history, 0.8, normal(300)),
    (orbit, normal(2), 0.1),
    (springs, normal(4, 3), 1.0, np.array([[0, 1], [1, -1], [2, 0]], np.int32)),
    (growing, normal(4), 0.5),
    (partly_numpy, normal(5), 0.5),
]


@pytest.mark.parametrize("case", PROGRAMS, ids=lambda case: case[0].__name__)
def test_gradient(case):
    compare(*case, argnums=(0, 1))


def logistic(x, r):
    for _ in range(3):
        for i in range(len(x)):
            x[i] = r * x[i] * (1 - x[i - 1])
    return np.sum(x)


def test_forward_mode():
    def tangent(f, _, **options):
        return lambda x, r: ag.jvp(f, (x, r), (np.ones_like(x), 0.5), **options)

    compare(logistic, normal(4), 0.9, transform=tangent)


def test_second_order():
    def twice(f, _, **options):
        return ag.grad(ag.grad(f, 1, **options), 1, **options)

    compare(logistic, normal(4), 0.9, transform=twice)


def test_a_pullback_runs_twice_and_can_be_differentiated():
    results = []
    for backend in ("numpy", "native"):
        _, pull = ag.vjp(logistic, normal(4), 0.9, backend=backend)
        results.append([pull(1.0), pull(2.0), ag.grad(lambda d: pull(d * d)[1])(3.0)])
    assert_alike(*results)


def test_short_chains_are_fused_only_for_large_arrays():
    def f(x, w):
        return np.sum(np.maximum(x * w - 0.5, 0.0) * x)

    compare(f, normal(outline.SMALLEST_CHAINED // 4, 4), normal(4), argnums=(0, 1))
    finished = Counts.finished
    ag.grad(f, (0, 1), backend="native")(normal(5, 4), normal(4))
    assert Counts.finished == finished


def test_the_tapes_of_a_hessian_product_stay_in_its_kernel():
    def f(x):
        for _ in range(3):
            x = np.sin(x * np.roll(x, 1))
        return np.sum(x)

    finished = Counts.finished
    compare(f, normal(4), normal(4) + 1, transform=lambda f, _, **options: ag.hvp(f, **options))
    assert Counts.finished == finished + 1
