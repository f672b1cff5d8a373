"""The workloads, rewritten to suit JAX, eager PyTorch and autograd.

Each entry of PEERS imports its library and returns prepare(name, args, argnums),
which converts the arguments once and gives a call of no arguments that returns
(value, gradients). Python loops are vectorised wherever the dependencies allow,
and gauss_seidel and gmm are restated algebraically, which the adjoints by hand are not.
"""

import math
from types import SimpleNamespace

import numpy as np

FAR = 1e30  # Stands in for infinity, which would put NaN into masked gradients.


def _python_scan(step, carry, xs):
    """lax.scan for the eager peers; xs is a tuple, and the outputs stay a list."""
    outputs = []
    for x in zip(*xs):
        carry, out = step(carry, x)
        outputs.append(out)
    return carry, outputs


def _portable(xp, scan, stack, const, logsumexp, sigmoid, relu, logaddexp3=None):
    """Shared versions; a peer replaces those it has a faster idiom for."""
    logaddexp3 = logaddexp3 or (lambda a, b, c: xp.logaddexp(xp.logaddexp(a, b), c))

    def gauss_seidel(u0, source, sweeps):
        # The recurrence along a row is a triangular solve with a constant matrix.
        n, m = u0.shape
        k = np.arange(m - 2)
        solve = const(np.triu(0.25 ** (abs(k - k[:, None]) + 1.0)))
        fixed = source[1:-1, 1:-1] / (n - 1) ** 2 + u0[1:-1, :1] * const(1.0 * (k == 0))
        top, bottom, right = u0[0, 1:-1], u0[-1:, 1:-1], u0[1:-1, -1:]

        def row(above, x):
            new = (above + x[0]) @ solve
            return new, new

        def sweep(u, _):
            rhs = fixed + xp.concatenate([u[1:], bottom]) + xp.concatenate([u[:, 1:], right], axis=1)
            return stack(scan(row, top, (rhs,))[1]), None

        u, _ = scan(sweep, u0[1:-1, 1:-1], (np.arange(sweeps),))
        return xp.sum(u**2) + xp.sum(u0**2) - xp.sum(u0[1:-1, 1:-1] ** 2)

    def lennard_jones(pos, cutoff):
        r2 = sum((pos[:, k, None] - pos[:, k]) ** 2 for k in range(3))
        near = (r2 < cutoff**2) & const(np.tri(len(pos), k=-1, dtype=bool))
        inv2 = 1.0 / xp.where(near, r2, cutoff**2)  # The shifted energy is zero at the cutoff.
        inv6 = inv2 * inv2 * inv2
        return 4.0 * xp.sum(inv6 * (inv6 - 1.0) - (cutoff**-12 - cutoff**-6))

    def soft_dtw(x, y, gamma):
        # One anti-diagonal per step, in units of -gamma.
        n, m = len(x), len(y)
        j = np.arange(n + m - 1)[:, None] - np.arange(n)
        cost = xp.where(const((j >= 0) & (j < m)), (x - y[j.clip(0, m - 1)]) ** 2 / -gamma, -FAR)
        edge = const(np.full(n, -FAR))

        def diagonal(carry, c):
            corner, left = carry
            up = xp.concatenate([edge[:1], left[:-1]])
            return (up, c[0] + logaddexp3(up, left, corner)), None

        (_, last), _ = scan(diagonal, (const(np.r_[0.0, np.full(n - 1, -FAR)]), edge), (cost,))
        return -gamma * last[-1]

    def heat(u0, kappa, target, dt, steps):
        # On the flattened grid neighbours are rolls; a zero rate holds the boundary.
        n, m = u0.shape
        rate = (dt * kappa * const(np.pad(np.ones((n - 2, m - 2)), 1))).ravel()

        def step(u, _):
            lap = xp.roll(u, m) + xp.roll(u, -m) + xp.roll(u, 1) + xp.roll(u, -1) - 4.0 * u
            return u + rate * lap, None

        u, _ = scan(step, u0.ravel(), (np.arange(steps),))
        return xp.sum((u - target.ravel()) ** 2)

    def kalman(A, Q, R, H, ys):
        At, Ht = A.T, H.T

        def step(carry, y):
            x, P = A @ carry[0], A @ carry[1] @ At + Q
            r, HP = y[0] - H @ x, H @ P
            S = HP @ Ht + R
            S_inv = xp.linalg.inv(S)
            K = P @ Ht @ S_inv
            return (x + K @ r, P - K @ HP), (r @ S_inv @ r + xp.linalg.slogdet(S)[1])

        _, terms = scan(step, (const(np.zeros(len(A))), const(np.eye(len(A)))), (ys,))
        return -0.5 * xp.sum(stack(terms))

    def gru(Wx, Wh, b, w_out, xs, ys):
        n = len(Wh)

        def step(h, x):
            gx, gh = x[0], h @ Wh
            rz = sigmoid(gx[:, : 2 * n] + gh[:, : 2 * n])
            c = xp.tanh(gx[:, 2 * n :] + rz[:, :n] * gh[:, 2 * n :])
            h = c + rz[:, n:] * (h - c)
            return h, h

        _, hs = scan(step, const(np.zeros((xs.shape[1], n))), (xs @ Wx + b,))
        return xp.mean((stack(hs) @ w_out - ys) ** 2)

    def mlp(W1, b1, W2, b2, W3, b3, x, labels):
        logits = relu(relu(x @ W1 + b1) @ W2 + b2) @ W3 + b3
        return xp.mean(logsumexp(logits, 1) - logits[np.arange(len(x)), labels])

    def gmm(logits, means, log_scales, x):
        # Expanding the square turns the (N, K, D) broadcast into two matrix products.
        precision = xp.exp(-2.0 * log_scales)
        offset = logits - logsumexp(logits, 0) - xp.sum(log_scales + 0.5 * means**2 * precision, axis=1)
        return xp.sum(logsumexp(x @ (means * precision).T - (x * x) @ (0.5 * precision).T + offset, 1))

    def rosenbrock(x):
        head = x[:-1]
        return xp.sum(100.0 * (x[1:] - head**2) ** 2 + (1.0 - head) ** 2)

    def ode(stiffness, drag, drive, steps):
        dt = 1e-3
        x, v, path = const(np.float64(1.0)), const(np.float64(0.0)), []
        for i in range(steps):
            law = v * v if v > 0.0 else xp.tanh(v)
            v = v + dt * (drive * math.cos(0.7 * i * dt) - stiffness * xp.sin(x) - drag * law)
            x = x + dt * v
            path.append(x)
        return dt * xp.sum(stack(path) ** 2)

    return SimpleNamespace(**locals())


def jax_peer():
    import jax
    import jax.numpy as jnp
    from jax import lax

    from benchmarks import kernel_peers

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", "cpu")
    jnp.zeros(1).block_until_ready()  # Start the runtime outside the first-call time.
    fs = _portable(
        jnp,
        lax.scan,
        lambda a: a,
        jnp.asarray,
        jax.nn.logsumexp,
        jax.nn.sigmoid,
        jax.nn.relu,
        lambda *terms: jax.nn.logsumexp(jnp.stack(terms), 0),
    )

    def ode(stiffness, drag, drive, steps):
        dt = 1e-3

        def step(carry, wave):
            x, v = carry
            v += dt * (drive * wave - stiffness * jnp.sin(x) - drag * jnp.where(v > 0.0, v * v, jnp.tanh(v)))
            x += dt * v
            return (x, v), x

        _, path = lax.scan(step, (1.0, 0.0), jnp.cos(0.7 * jnp.arange(steps) * dt))
        return dt * jnp.sum(path**2)

    def heat(u0, kappa, target, dt, steps):
        rate = jnp.pad(dt * kappa[1:-1, 1:-1], 1)

        def step(_, u):
            p = jnp.pad(u, 1)
            return u + rate * (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4.0 * u)

        return jnp.sum((lax.fori_loop(0, steps, step, u0) - target) ** 2)

    def kalman(A, Q, R, H, ys):
        # XLA fuses broadcast products and a closed-form 2x2 inverse, but not library calls.
        def mm(a, b):
            return jnp.sum(a[:, :, None] * b, axis=1)

        def step(carry, y):
            x, P = mm(A, carry[0]), mm(mm(A, carry[1]), A.T) + Q
            r, HP = y[:, None] - mm(H, x), mm(H, P)
            S = mm(HP, H.T) + R
            det = S[0, 0] * S[1, 1] - S[0, 1] * S[1, 0]
            S_inv = jnp.array([[S[1, 1], -S[0, 1]], [-S[1, 0], S[0, 0]]]) / det
            K = mm(mm(P, H.T), S_inv)
            return (x + mm(K, r), P - mm(K, HP)), jnp.sum(r * mm(S_inv, r)) + jnp.log(det)

        return -0.5 * jnp.sum(lax.scan(step, (jnp.zeros((len(A), 1)), jnp.eye(len(A))), ys)[1])

    fs.ode, fs.heat, fs.kalman = ode, heat, kalman

    def prepare(name, args, argnums):
        static = [i for i, a in enumerate(args) if i not in argnums and np.isscalar(a)]
        args = [a if i in static else jnp.asarray(a) for i, a in enumerate(args)]
        port = getattr(fs if hasattr(fs, name) else kernel_peers, name)
        f = jax.jit(jax.value_and_grad(port, argnums), static_argnums=static)
        return lambda: jax.block_until_ready(f(*args))

    return prepare


def torch_peer():
    import torch
    from torch.nn.functional import cross_entropy

    fs = _portable(torch, _python_scan, torch.stack, torch.as_tensor, torch.logsumexp, torch.sigmoid, torch.relu)

    def gru(Wx, Wh, b, w_out, xs, ys):
        h0, weights = xs.new_zeros(1, xs.shape[1], len(Wh)), [Wx.T, Wh.T, b, torch.zeros_like(b)]
        hs, _ = torch.gru(xs, h0, weights, True, 1, 0.0, True, False, False)  # What nn.GRU calls.
        return torch.mean((hs @ w_out - ys) ** 2)

    def mlp(W1, b1, W2, b2, W3, b3, x, labels):
        h = torch.addmm(b2, torch.addmm(b1, x, W1).relu_(), W2).relu_()
        return cross_entropy(torch.addmm(b3, h, W3), labels)

    fs.gru, fs.mlp = gru, mlp

    def prepare(name, args, argnums):
        args = [
            torch.tensor(np.asarray(a), requires_grad=i in argnums) if i in argnums or not np.isscalar(a) else a
            for i, a in enumerate(args)
        ]
        f, inputs = getattr(fs, name), [args[i] for i in argnums]

        def call():
            value = f(*args)
            return value.item(), torch.autograd.grad(value, inputs)

        return call

    return prepare


def autograd_peer():
    import autograd
    import autograd.numpy as anp
    from autograd.scipy.special import expit, logsumexp

    fs = _portable(
        anp,
        _python_scan,
        anp.array,
        lambda a: a,
        lambda a, axis: logsumexp(a, axis=axis),
        expit,
        lambda a: a * (a > 0.0),
    )

    def prepare(name, args, argnums):
        f = autograd.value_and_grad(getattr(fs, name), argnums)
        return lambda: f(*args)

    return prepare


PEERS = {"autograd": autograd_peer, "torch": torch_peer, "jax": jax_peer}
