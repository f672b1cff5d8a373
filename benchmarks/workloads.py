"""Ten plain NumPy functions to differentiate, each returning a float64 scalar.

WORKLOADS maps a name to (function, argument maker, argnums). The first six are
loop-heavy, the last four array-heavy. No function modifies its arguments.
"""

import math
from collections import namedtuple

import numpy as np


def ode(stiffness, drag, drive, steps):
    """Driven pendulum whose drag law depends on the direction of motion."""
    dt = 1e-3
    x, v, loss = 1.0, 0.0, 0.0
    for i in range(steps):
        force = drive * math.cos(0.7 * i * dt) - stiffness * math.sin(x)
        if v > 0.0:
            force -= drag * v * v
        else:
            force -= drag * math.tanh(v)
        v += dt * force
        x += dt * v
        loss += dt * x * x
    return loss


def gauss_seidel(u0, source, sweeps):
    """In-place relaxation of a Poisson problem."""
    u = u0.copy()
    n, m = u.shape
    h2 = 1.0 / (n - 1) ** 2
    for _ in range(sweeps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] + h2 * source[i, j])
    return np.sum(u**2)


def lennard_jones(pos, cutoff):
    """Pair energy, shifted to vanish at the cutoff."""
    shift = 4.0 * (cutoff**-12 - cutoff**-6)
    energy = 0.0
    n = len(pos)
    for i in range(n):
        for j in range(i + 1, n):
            d = pos[i] - pos[j]
            r2 = np.dot(d, d)
            if r2 < cutoff**2:
                inv6 = 1.0 / r2**3
                energy += 4.0 * (inv6**2 - inv6) - shift
    return energy


def softmin(a, b, c, gamma):
    low = min(a, b, c)
    total = np.exp((low - a) / gamma) + np.exp((low - b) / gamma) + np.exp((low - c) / gamma)
    return low - gamma * np.log(total)


def soft_dtw(x, y, gamma):
    """Soft dynamic time warping distance between two series."""
    n, m = len(x), len(y)
    table = np.full((n + 1, m + 1), np.inf)
    table[0, 0] = 0.0
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            cost = (x[i - 1] - y[j - 1]) ** 2
            table[i, j] = cost + softmin(table[i - 1, j], table[i, j - 1], table[i - 1, j - 1], gamma)
    return table[n, m]


def heat(u0, kappa, target, dt, steps):
    """Misfit after explicit heat-equation steps with a diffusivity field."""
    u = u0.copy()
    for _ in range(steps):
        lap = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * u[1:-1, 1:-1]
        u[1:-1, 1:-1] += dt * kappa[1:-1, 1:-1] * lap
    return np.sum((u - target) ** 2)


def kalman(A, Q, R, H, ys):
    """Log-likelihood of a linear Gaussian state-space model, up to a constant."""
    x = np.zeros(len(A))
    P = np.eye(len(A))
    loglik = 0.0
    for y in ys:
        x = A @ x
        P = A @ P @ A.T + Q
        r = y - H @ x
        S = H @ P @ H.T + R
        S_inv = np.linalg.inv(S)
        K = P @ H.T @ S_inv
        x = x + K @ r
        P = P - K @ H @ P
        loglik -= 0.5 * (r @ S_inv @ r + np.log(np.linalg.det(S)))
    return loglik


def sigmoid(x):
    return 1.0 / (1.0 + np.exp(-x))


def gru(Wx, Wh, b, w_out, xs, ys):
    """Squared error of a GRU with a linear read-out at every step."""
    n = Wh.shape[0]
    h = np.zeros((xs.shape[1], n))
    loss = 0.0
    for t in range(len(xs)):
        gx = xs[t] @ Wx + b
        gh = h @ Wh
        r = sigmoid(gx[:, :n] + gh[:, :n])
        z = sigmoid(gx[:, n : 2 * n] + gh[:, n : 2 * n])
        c = np.tanh(gx[:, 2 * n :] + r * gh[:, 2 * n :])
        h = (1.0 - z) * c + z * h
        loss += np.sum((h @ w_out - ys[t]) ** 2)
    return loss / ys.size


def logsumexp(a):
    """Along the last axis."""
    top = np.max(a, axis=-1, keepdims=True)
    return top[..., 0] + np.log(np.sum(np.exp(a - top), axis=-1))


def mlp(W1, b1, W2, b2, W3, b3, x, labels):
    """Softmax cross-entropy of a three-layer ReLU network."""
    h1 = np.maximum(x @ W1 + b1, 0.0)
    h2 = np.maximum(h1 @ W2 + b2, 0.0)
    logits = h2 @ W3 + b3
    return np.mean(logsumexp(logits) - logits[np.arange(len(x)), labels])


def gmm(logits, means, log_scales, x):
    """Log-likelihood of a diagonal Gaussian mixture, up to a constant."""
    z = (x[:, None, :] - means) * np.exp(-log_scales)
    log_pdf = -0.5 * np.sum(z**2, axis=2) - np.sum(log_scales, axis=1)
    return np.sum(logsumexp(log_pdf + logits - logsumexp(logits)))


def rosenbrock(x):
    return np.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1.0 - x[:-1]) ** 2)


def _lattice(side):
    return np.indices((side,) * 3).reshape(3, -1).T.copy()


Workload = namedtuple("Workload", "f make_args argnums")


def workload(f, argnums, make):
    return f.__name__, Workload(f, lambda: make(np.random.default_rng(0)), argnums)


WORKLOADS = dict(
    [
        workload(ode, (0, 1, 2), lambda g: (2.0, 0.3, 0.5, 20_000)),
        workload(gauss_seidel, (0, 1), lambda g: (g.normal(size=(50, 50)), g.normal(0, 100, (50, 50)), 10)),
        workload(lennard_jones, (0,), lambda g: (1.15 * _lattice(6) + g.normal(0, 0.04, (216, 3)), 2.5)),
        workload(soft_dtw, (0, 1), lambda g: (g.normal(0, 0.2, 128).cumsum(), g.normal(0, 0.2, 120).cumsum(), 0.5)),
        workload(
            heat,
            (0, 1),
            lambda g: (g.random((128, 128)), g.uniform(0.5, 1.0, (128, 128)), g.random((128, 128)), 0.2, 100),
        ),
        workload(
            kalman,
            (0, 1, 2),
            lambda g: (
                0.8 * np.eye(4) + g.normal(0, 0.05, (4, 4)),
                0.1 * np.eye(4),
                0.5 * np.eye(2),
                g.normal(size=(2, 4)),
                g.normal(size=(500, 2)),
            ),
        ),
        workload(
            gru,
            (0, 1, 2, 3),
            lambda g: (
                g.normal(0, 0.3, (8, 96)),
                g.normal(0, 0.15, (32, 96)),
                g.normal(0, 0.1, 96),
                g.normal(0, 0.2, 32),
                g.normal(size=(100, 8, 8)),
                g.normal(size=(100, 8)),
            ),
        ),
        workload(
            mlp,
            (0, 1, 2, 3, 4, 5),
            lambda g: (
                *(g.normal(0, 0.05, s) for s in [(512, 512), 512, (512, 512), 512, (512, 10), 10]),
                g.normal(size=(256, 512)),
                g.integers(0, 10, 256),
            ),
        ),
        workload(
            gmm,
            (0, 1, 2),
            lambda g: (
                g.normal(size=10),
                g.normal(size=(10, 16)),
                g.normal(0, 0.2, (10, 16)),
                g.normal(size=(5000, 16)),
            ),
        ),
        workload(rosenbrock, (0,), lambda g: (g.uniform(-1.0, 1.5, 1_000_000),)),
    ]
)
