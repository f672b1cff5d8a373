"""The workloads' adjoints derived by hand for Numba: the practical limit for generated kernels.

Each returns (value, gradients). They keep the workload's algorithm, take sizes at run time, keep no buffers between
calls, and use neither threads nor fastmath.
"""

import math

import numpy as np
from numba import njit

from benchmarks.hand_numpy import gauss_seidel, soft_dtw

jit = njit(error_model="numpy")
inline = njit(error_model="numpy", forceinline=True)


@jit
def ode_numba(stiffness, drag, drive, steps):
    dt = 1e-3
    x, v, loss = 1.0, 0.0, 0.0
    tape = np.empty((steps, 5))
    for i in range(steps):
        wave, sin_x = math.cos(0.7 * i * dt), math.sin(x)
        if v > 0.0:
            law, slope = v * v, 2.0 * v
        else:
            law = math.tanh(v)
            slope = 1.0 - law * law
        tape[i, 0], tape[i, 1], tape[i, 2], tape[i, 3], tape[i, 4] = x, wave, sin_x, law, slope
        v += dt * (drive * wave - stiffness * sin_x - drag * law)
        x += dt * v
        loss += dt * x * x
    dx = dv = dstiffness = ddrag = ddrive = 0.0
    for i in range(steps - 1, -1, -1):
        dx += 2.0 * dt * x
        x = tape[i, 0]
        dv += dt * dx
        dforce = dt * dv
        ddrive += dforce * tape[i, 1]
        dstiffness -= dforce * tape[i, 2]
        ddrag -= dforce * tape[i, 3]
        dv -= dforce * drag * tape[i, 4]
        dx -= dforce * stiffness * math.cos(x)
    return loss, (dstiffness, ddrag, ddrive)


@jit
def lennard_jones_numba(pos, cutoff):
    shift, cutoff2 = 4.0 * (cutoff**-12 - cutoff**-6), cutoff**2
    n, dim = pos.shape
    energy, dpos = 0.0, np.zeros((n, dim))
    for i in range(n):
        for j in range(i + 1, n):
            r2 = 0.0
            for k in range(dim):
                r2 += (pos[i, k] - pos[j, k]) ** 2
            if r2 < cutoff2:
                inv6 = 1.0 / r2**3
                energy += 4.0 * (inv6 * inv6 - inv6) - shift
                g = -24.0 * (2.0 * inv6 - 1.0) * inv6 / r2
                for k in range(dim):
                    d = g * (pos[i, k] - pos[j, k])
                    dpos[i, k] += d
                    dpos[j, k] -= d
    return energy, (dpos,)


@jit
def heat_numba(u0, kappa, target, dt, steps):
    # Inner loops count from zero, which lets LLVM drop negative-index handling and vectorise.
    u = u0.copy()
    n, m = u.shape[0] - 2, u.shape[1] - 2
    laps = np.empty((steps, n, m))
    for t in range(steps):
        lap = laps[t]
        for i in range(n):
            for j in range(m):
                lap[i, j] = u[i + 2, j + 1] + u[i, j + 1] + u[i + 1, j + 2] + u[i + 1, j] - 4.0 * u[i + 1, j + 1]
        for i in range(n):
            for j in range(m):
                u[i + 1, j + 1] += dt * kappa[i + 1, j + 1] * lap[i, j]
    value, du, dkappa = 0.0, np.empty(u.shape), np.zeros(u.shape)
    for i in range(n + 2):
        for j in range(m + 2):
            err = u[i, j] - target[i, j]
            value += err * err
            du[i, j] = 2.0 * err
    g = np.zeros((n + 4, m + 4))  # Zero padding turns five scatters into one gather.
    for t in range(steps - 1, -1, -1):
        lap = laps[t]
        for i in range(n):
            for j in range(m):
                d = dt * du[i + 1, j + 1]
                dkappa[i + 1, j + 1] += d * lap[i, j]
                g[i + 2, j + 2] = d * kappa[i + 1, j + 1]
        for i in range(n + 2):
            for j in range(m + 2):
                du[i, j] += g[i + 2, j + 1] + g[i, j + 1] + g[i + 1, j + 2] + g[i + 1, j] - 4.0 * g[i + 1, j + 1]
    return value, (du, dkappa)


@inline
def _gemm(out, keep, scale, a, b):
    """out = keep * out + scale * a @ b, for tiny matrices."""
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            out[i, j] = keep * out[i, j] + scale * total


@inline
def _axpy(out, keep, scale, a):
    """out = keep * out + scale * a."""
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[i, j] = keep * out[i, j] + scale * a[i, j]


@jit
def _invert(out, a):
    """Gauss-Jordan with row pivoting; overwrites a and returns its determinant."""
    n, det = len(a), 1.0
    for i in range(n):
        for j in range(n):
            out[i, j] = i == j
    for k in range(n):
        p = k
        for i in range(k + 1, n):
            if abs(a[i, k]) > abs(a[p, k]):
                p = i
        det *= a[p, k] if p == k else -a[p, k]
        scale = 1.0 / a[p, k]
        for j in range(n):
            a[p, j], a[k, j] = a[k, j], a[p, j] * scale
            out[p, j], out[k, j] = out[k, j], out[p, j] * scale
        for i in range(n):
            if i != k:
                factor = a[i, k]
                for j in range(n):
                    a[i, j] -= factor * a[k, j]
                    out[i, j] -= factor * out[k, j]
    return det


@jit
def kalman_numba(A, Q, R, H, ys):
    (steps, m), n, zeros = ys.shape, len(A), np.zeros
    At, Ht, ys = A.T, H.T, ys.reshape(steps, m, 1)
    xs, Ps, APs = zeros((steps + 1, n, 1)), zeros((steps + 1, n, n)), zeros((steps, n, n))
    rs, Srs, HPs = zeros((steps, m, 1)), zeros((steps, m, 1)), zeros((steps, m, n))
    Sis, Ks, S, PH = zeros((steps, m, m)), zeros((steps, n, m)), zeros((m, m)), zeros((n, m))
    loglik = 0.0
    for i in range(n):
        Ps[0, i, i] = 1.0
    for t in range(steps):
        x, P, AP, r, HP, Si, K, Sr = xs[t + 1], Ps[t + 1], APs[t], rs[t], HPs[t], Sis[t], Ks[t], Srs[t]
        _gemm(x, 0.0, 1.0, A, xs[t])
        _gemm(AP, 0.0, 1.0, A, Ps[t])
        _axpy(P, 0.0, 1.0, Q)
        _gemm(P, 1.0, 1.0, AP, At)
        _axpy(r, 0.0, 1.0, ys[t])
        _gemm(r, 1.0, -1.0, H, x)
        _gemm(HP, 0.0, 1.0, H, P)
        _gemm(PH, 0.0, 1.0, P, Ht)
        _axpy(S, 0.0, 1.0, R)
        _gemm(S, 1.0, 1.0, HP, Ht)
        loglik -= 0.5 * math.log(_invert(Si, S))
        _gemm(K, 0.0, 1.0, PH, Si)
        _gemm(Sr, 0.0, 1.0, Si, r)
        _gemm(x, 1.0, 1.0, K, r)
        _gemm(P, 1.0, -1.0, K, HP)
        for i in range(m):
            loglik -= 0.5 * r[i, 0] * Sr[i, 0]
    dA, dQ, dR, dP, dAP = zeros((n, n)), zeros((n, n)), zeros((m, m)), zeros((n, n)), zeros((n, n))
    dx, dx0, dr, dS = zeros((n, 1)), zeros((n, 1)), zeros((m, 1)), zeros((m, m))
    dK, dPH, dHP = zeros((n, m)), zeros((n, m)), zeros((m, n))
    for t in range(steps - 1, -1, -1):
        r, Sr, Sit, Kt = rs[t], Srs[t], Sis[t].T, Ks[t].T
        _gemm(dK, 0.0, 1.0, dx, r.T)
        _gemm(dK, 1.0, -1.0, dP, HPs[t].T)
        _gemm(dPH, 0.0, 1.0, dK, Sit)
        _gemm(dr, 0.0, 1.0, Sit, r)
        _axpy(dS, 0.0, -0.5, Sit)
        _gemm(dS, 1.0, 0.5, dr, Sr.T)
        _gemm(dS, 1.0, -1.0, Kt, dPH)
        _axpy(dr, -0.5, -0.5, Sr)
        _gemm(dr, 1.0, 1.0, Kt, dx)
        _gemm(dx, 1.0, -1.0, Ht, dr)
        _gemm(dHP, 0.0, 1.0, dS, H)
        _gemm(dHP, 1.0, -1.0, Kt, dP)
        _gemm(dP, 1.0, 1.0, Ht, dHP)
        _gemm(dP, 1.0, 1.0, dPH, H)
        _gemm(dAP, 0.0, 1.0, dP, A)
        _axpy(dR, 1.0, 1.0, dS)
        _axpy(dQ, 1.0, 1.0, dP)
        _gemm(dA, 1.0, 1.0, dP.T, APs[t])
        _gemm(dA, 1.0, 1.0, dAP, Ps[t].T)
        _gemm(dA, 1.0, 1.0, dx, xs[t].T)
        _gemm(dx0, 0.0, 1.0, At, dx)
        _axpy(dx, 0.0, 1.0, dx0)
        _gemm(dP, 0.0, 1.0, At, dAP)
    return loglik, (dA, dQ, dR)


@jit
def gru_numba(Wx, Wh, b, w_out, xs, ys):
    (steps, batch, width), n = xs.shape, len(Wh)
    rows = steps * batch
    xs = xs.reshape(rows, width)
    gates = xs @ Wx  # Overwritten by r, z and c, then by their adjoints.
    hs, gh = np.zeros((rows + batch, n)), np.empty((rows, 3 * n))
    derr, loss = np.empty(rows), 0.0
    for t in range(steps):
        lo = t * batch
        np.dot(hs[lo : lo + batch], Wh, gh[lo : lo + batch])
        for i in range(lo, lo + batch):
            g, p, h, out = gates[i], gh[i], hs[i], hs[i + batch]
            for k in range(2 * n):
                g[k] = 1.0 / (1.0 + math.exp(-(g[k] + b[k] + p[k])))
            err = -ys[t, i - lo]
            for k in range(n):
                g[2 * n + k] = c = math.tanh(g[2 * n + k] + b[2 * n + k] + g[k] * p[2 * n + k])
                out[k] = c + g[n + k] * (h[k] - c)
                err += out[k] * w_out[k]
            loss += err * err
            derr[i] = 2.0 * err / ys.size
    dh, back, db, Wht = np.zeros((batch, n)), np.zeros((batch, n)), np.zeros(3 * n), Wh.T.copy()
    for t in range(steps - 1, -1, -1):
        lo = t * batch
        for i in range(batch):
            g, p, h, e = gates[lo + i], gh[lo + i], hs[lo + i], derr[lo + i]
            for k in range(n):
                r, z, c = g[k], g[n + k], g[2 * n + k]
                d = dh[i, k] + back[i, k] + e * w_out[k]
                dh[i, k] = d * z
                g[2 * n + k] = dc = d * (1.0 - z) * (1.0 - c * c)
                g[n + k] = p[n + k] = d * (h[k] - c) * z * (1.0 - z)
                g[k] = p[k] = dc * p[2 * n + k] * r * (1.0 - r)
                p[2 * n + k] = dc * r
            for k in range(3 * n):
                db[k] += g[k]
        np.dot(gh[lo : lo + batch], Wht, back)
    return loss / ys.size, (xs.T @ gates, hs[:rows].T @ gh, db, derr @ hs[batch:])


@inline
def _softmax_in_place(a):
    """Replace a vector by its softmax and return its logsumexp."""
    top, total = a[0], 0.0
    for k in range(len(a)):
        top = max(top, a[k])
    for k in range(len(a)):
        a[k] = math.exp(a[k] - top)
        total += a[k]
    for k in range(len(a)):
        a[k] /= total
    return top + math.log(total)


@jit
def _bias_relu(h, b):
    for i in range(h.shape[0]):
        for k in range(h.shape[1]):
            h[i, k] = max(h[i, k] + b[k], 0.0)
    return h


@jit
def _bias_relu_adjoint(g, h):
    db = np.zeros(g.shape[1])
    for i in range(g.shape[0]):
        for k in range(g.shape[1]):
            g[i, k] = d = g[i, k] * (h[i, k] > 0.0)
            db[k] += d
    return g, db


@jit
def mlp_numba(W1, b1, W2, b2, W3, b3, x, labels):
    h1 = _bias_relu(x @ W1, b1)
    h2 = _bias_relu(h1 @ W2, b2)
    g3, db3, loss = h2 @ W3, np.zeros(len(b3)), 0.0
    for i in range(len(x)):
        row = g3[i]
        for k in range(len(row)):
            row[k] += b3[k]
        loss -= row[labels[i]]
        loss += _softmax_in_place(row)
        row[labels[i]] -= 1.0
        for k in range(len(row)):
            row[k] /= len(x)
            db3[k] += row[k]
    g2, db2 = _bias_relu_adjoint(g3 @ W3.T, h2)
    g1, db1 = _bias_relu_adjoint(g2 @ W2.T, h1)
    return loss / len(x), (x.T @ g1, db1, h1.T @ g2, db2, h2.T @ g3, db3)


@jit
def gmm_numba(logits, means, log_scales, x):
    parts, dim = means.shape
    weights, offset, inv = logits.copy(), np.empty(parts), np.empty((parts, dim))
    norm = _softmax_in_place(weights)
    for k in range(parts):
        offset[k] = logits[k] - norm
        for d in range(dim):
            offset[k] -= log_scales[k, d]
            inv[k, d] = math.exp(-log_scales[k, d])
    value, p, z = 0.0, np.empty(parts), np.empty((parts, dim))
    dlogits, dmeans, dlog_scales = np.zeros(parts), np.zeros((parts, dim)), np.zeros((parts, dim))
    for i in range(len(x)):  # Forward and reverse per row: no (N, K, D) array exists.
        for k in range(parts):
            total = 0.0
            for d in range(dim):
                z[k, d] = s = (x[i, d] - means[k, d]) * inv[k, d]
                total += s * s
            p[k] = offset[k] - 0.5 * total
        value += _softmax_in_place(p)
        for k in range(parts):
            w = p[k]
            dlogits[k] += w - weights[k]
            for d in range(dim):
                s = z[k, d]
                dmeans[k, d] += w * s * inv[k, d]
                dlog_scales[k, d] += w * (s * s - 1.0)
    return value, (dlogits, dmeans, dlog_scales)


@jit
def rosenbrock_numba(x):
    value, carry, dx = 0.0, 0.0, np.empty(len(x))
    for i in range(len(x) - 1):
        a, b = x[i + 1] - x[i] * x[i], 1.0 - x[i]
        value += 100.0 * a * a + b * b
        dx[i] = carry - 400.0 * a * x[i] - 2.0 * b
        carry = 200.0 * a
    dx[-1] = carry
    return value, (dx,)


ADJOINTS = dict(
    ode=ode_numba,
    gauss_seidel=jit(gauss_seidel),
    lennard_jones=lennard_jones_numba,
    soft_dtw=jit(soft_dtw),
    heat=heat_numba,
    kalman=kalman_numba,
    gru=gru_numba,
    mlp=mlp_numba,
    gmm=gmm_numba,
    rosenbrock=rosenbrock_numba,
)
