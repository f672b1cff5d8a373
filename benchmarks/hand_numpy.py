"""The workloads' adjoints derived by hand in NumPy: the practical limit for generated Python.

Each returns (value, gradients). They keep the workload's algorithm, loops and indexing, and no buffers between calls.
"""

import math

import numpy as np


def ode(stiffness, drag, drive, steps):
    dt = 1e-3
    x, v, loss = 1.0, 0.0, 0.0
    tape = []
    for i in range(steps):
        wave, sin_x = math.cos(0.7 * i * dt), math.sin(x)
        if v > 0.0:
            law, slope = v * v, 2.0 * v
        else:
            law = math.tanh(v)
            slope = 1.0 - law * law
        tape.append((x, wave, sin_x, law, slope))
        v += dt * (drive * wave - stiffness * sin_x - drag * law)
        x += dt * v
        loss += dt * x * x
    dx = dv = dstiffness = ddrag = ddrive = 0.0
    for i in range(steps - 1, -1, -1):
        dx += 2.0 * dt * x
        x, wave, sin_x, law, slope = tape[i]
        dv += dt * dx
        dforce = dt * dv
        dstiffness -= dforce * sin_x
        ddrag -= dforce * law
        ddrive += dforce * wave
        dv -= dforce * drag * slope
        dx -= dforce * stiffness * math.cos(x)
    return loss, (dstiffness, ddrag, ddrive)


def gauss_seidel(u0, source, sweeps):
    u = u0.copy()
    n, m = u.shape
    h2 = 1.0 / (n - 1) ** 2
    for _ in range(sweeps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] + h2 * source[i, j])
    du, dsource = 2.0 * u, np.zeros((n, m))
    for _ in range(sweeps):  # The update is linear, so nothing was saved.
        for i in range(n - 2, 0, -1):
            for j in range(m - 2, 0, -1):
                g = 0.25 * du[i, j]
                du[i, j] = 0.0
                du[i - 1, j] += g
                du[i + 1, j] += g
                du[i, j - 1] += g
                du[i, j + 1] += g
                dsource[i, j] += h2 * g
    return np.sum(u * u), (du, dsource)


def lennard_jones(pos, cutoff):
    shift, cutoff2 = 4.0 * (cutoff**-12 - cutoff**-6), cutoff**2
    energy, dpos = 0.0, np.zeros_like(pos)
    n = len(pos)
    for i in range(n):  # Every term of a sum has the same adjoint, so one pass does.
        p, dp = pos[i], dpos[i]
        for j in range(i + 1, n):
            d = p - pos[j]
            r2 = np.dot(d, d)
            if r2 < cutoff2:
                inv6 = 1.0 / r2**3
                energy += 4.0 * (inv6 * inv6 - inv6) - shift
                d *= -24.0 * (2.0 * inv6 - 1.0) * inv6 / r2
                dp += d
                dpos[j] -= d
    return energy, (dpos,)


def soft_dtw(x, y, gamma):
    n, m = len(x), len(y)
    table = np.full((n + 1, m + 1), np.inf)
    table[0, 0] = 0.0
    tape = []
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            a, b, c = table[i - 1, j], table[i, j - 1], table[i - 1, j - 1]
            low = min(a, b, c)
            a, b, c = np.exp((low - a) / gamma), np.exp((low - b) / gamma), np.exp((low - c) / gamma)
            total, diff = a + b + c, x[i - 1] - y[j - 1]
            table[i, j] = diff * diff + (low - gamma * np.log(total))
            tape.append((a, b, c, total, diff))
    dtable, dx, dy = np.zeros((n + 1, m + 1)), np.zeros(n), np.zeros(m)
    dtable[n, m] = 1.0
    k = len(tape)
    for i in range(n, 0, -1):
        for j in range(m, 0, -1):
            k -= 1
            a, b, c, total, diff = tape[k]
            g = dtable[i, j]
            w = g / total  # The adjoint of `low` cancels exactly.
            dtable[i - 1, j] += w * a
            dtable[i, j - 1] += w * b
            dtable[i - 1, j - 1] += w * c
            g *= 2.0 * diff
            dx[i - 1] += g
            dy[j - 1] -= g
    return table[n, m], (dx, dy)


def heat(u0, kappa, target, dt, steps):
    u, rate, laps = u0.copy(), dt * kappa[1:-1, 1:-1], []
    for _ in range(steps):
        lap = u[2:, 1:-1] + u[:-2, 1:-1]
        lap += u[1:-1, 2:]
        lap += u[1:-1, :-2]
        lap -= 4.0 * u[1:-1, 1:-1]
        u[1:-1, 1:-1] += rate * lap
        laps.append(lap)
    u -= target
    du, drate, dkappa = 2.0 * u, np.zeros_like(rate), np.zeros_like(kappa)
    for lap in reversed(laps):
        g = du[1:-1, 1:-1].copy()
        lap *= g
        drate += lap
        g *= rate
        du[2:, 1:-1] += g
        du[:-2, 1:-1] += g
        du[1:-1, 2:] += g
        du[1:-1, :-2] += g
        g *= 4.0
        du[1:-1, 1:-1] -= g
    dkappa[1:-1, 1:-1] = dt * drate
    return np.sum(u * u), (du, dkappa)


def kalman(A, Q, R, H, ys):
    x, P, loglik, tape = np.zeros((len(A), 1)), np.eye(len(A)), 0.0, []
    At, Ht = A.T, H.T
    for y in ys[:, :, None]:
        AP = A @ P
        x1, P1 = A @ x, AP @ At + Q
        r, HP, PH = y - H @ x1, H @ P1, P1 @ Ht
        S = HP @ Ht + R
        Si = np.linalg.inv(S)
        K, Sr = PH @ Si, Si @ r
        tape.append((x, P, AP, r, HP, Si, K, Sr))
        x, P = x1 + K @ r, P1 - K @ HP
        loglik -= 0.5 * ((r.T @ Sr)[0, 0] + np.log(np.linalg.det(S)))
    dx, dP, dA, dQ, dR = (np.zeros_like(a) for a in (x, P, A, Q, R))
    for x, P, AP, r, HP, Si, K, Sr in reversed(tape):
        Sit, Kt = Si.T, K.T
        Str = Sit @ r
        dPH = (dx @ r.T - dP @ HP.T) @ Sit
        dS = 0.5 * (Str @ Sr.T - Sit) - Kt @ dPH
        dx = dx - Ht @ (Kt @ dx - 0.5 * (Sr + Str))
        dP = dP + Ht @ (dS @ H - Kt @ dP) + dPH @ H
        dAP = dP @ A
        dR += dS
        dQ += dP
        dA += dP.T @ AP + dAP @ P.T + dx @ x.T
        dx, dP = At @ dx, At @ dAP
    return loglik, (dA, dQ, dR)


def gru(Wx, Wh, b, w_out, xs, ys):
    (steps, batch, _), n = xs.shape, len(Wh)
    xs = xs.reshape(steps * batch, -1)  # Products that do not recur are batched over time.
    gx = (xs @ Wx + b).reshape(steps, batch, 3 * n)
    hs, tape = np.zeros((steps + 1, batch, n)), []
    for t in range(steps):
        h = hs[t]
        gh = h @ Wh
        rz = 1.0 / (1.0 + np.exp(-(gx[t, :, : 2 * n] + gh[:, : 2 * n])))
        r, z, gc = rz[:, :n], rz[:, n:], gh[:, 2 * n :]
        c = np.tanh(gx[t, :, 2 * n :] + r * gc)
        gap = h - c
        hs[t + 1] = c + z * gap
        tape.append((rz, r, z, gc, c, gap))
    err = hs[1:] @ w_out - ys
    derr = err * (2.0 / ys.size)
    dhs, dgh, dgc, dh = derr[:, :, None] * w_out, gx, np.empty((steps, batch, n)), 0.0
    for t in range(steps - 1, -1, -1):
        rz, r, z, gc, c, gap = tape[t]
        dh = dh + dhs[t]
        keep, g = dh * z, dgh[t]
        dgc[t] = dc = (dh - keep) * (1.0 - c * c)
        np.concatenate((dc * gc, dh * gap, dc * r), axis=1, out=g)
        g[:, : 2 * n] *= rz * (1.0 - rz)
        dh = keep + g @ Wh.T
    dg = dgh.reshape(-1, 3 * n)
    dWh = hs[:-1].reshape(-1, n).T @ dg
    dg[:, 2 * n :] = dgc.reshape(-1, n)
    dw_out = derr.ravel() @ hs[1:].reshape(-1, n)
    return np.sum(err * err) / ys.size, (xs.T @ dg, dWh, dg.sum(0), dw_out)


def _softmax(a):
    """Return (logsumexp, softmax) along the last axis."""
    top = a.max(-1, keepdims=True)
    p = np.exp(a - top)
    total = p.sum(-1, keepdims=True)
    p /= total
    return (top + np.log(total))[..., 0], p


def mlp(W1, b1, W2, b2, W3, b3, x, labels):
    h1 = x @ W1
    h1 += b1
    np.maximum(h1, 0.0, out=h1)
    h2 = h1 @ W2
    h2 += b2
    np.maximum(h2, 0.0, out=h2)
    logits, rows = h2 @ W3 + b3, np.arange(len(x))
    lse, g3 = _softmax(logits)
    g3[rows, labels] -= 1.0
    g3 /= len(x)
    g2 = g3 @ W3.T
    g2 *= h2 > 0.0
    g1 = g2 @ W2.T
    g1 *= h1 > 0.0
    return np.mean(lse - logits[rows, labels]), (x.T @ g1, g1.sum(0), h1.T @ g2, g2.sum(0), h2.T @ g3, g3.sum(0))


def gmm(logits, means, log_scales, x):
    inv = np.exp(-log_scales)
    z = x[:, None, :] - means
    z *= inv
    norm, weights = _softmax(logits)
    lse, p = _softmax(-0.5 * np.einsum("nkd,nkd->nk", z, z) + (logits - norm - log_scales.sum(1)))
    count = p.sum(0)
    dmeans = np.einsum("nk,nkd->kd", p, z) * inv
    z *= z
    dlog_scales = np.einsum("nk,nkd->kd", p, z) - count[:, None]
    return lse.sum(), (count - len(x) * weights, dmeans, dlog_scales)


def rosenbrock(x):
    head, dx = x[:-1], np.empty_like(x)
    a = head * head
    np.subtract(x[1:], a, out=a)
    b = 1.0 - head
    value = 100.0 * (a @ a) + b @ b
    dx[0] = 0.0
    np.multiply(a, 200.0, out=dx[1:])
    np.multiply(dx[1:], head, out=a)
    a += b
    a *= 2.0
    dx[:-1] -= a
    return value, (dx,)


ADJOINTS = {
    f.__name__: f for f in (ode, gauss_seidel, lennard_jones, soft_dtw, heat, kalman, gru, mlp, gmm, rosenbrock)
}
