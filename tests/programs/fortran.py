"""Line-by-line ports of Fortran: work arrays, common blocks, one-based loops and state machines for `goto`."""

import math

import numpy as np

from tests.programs.cases import case, definite, normal, positive


def daxpy(n, da, dx, ix, dy, iy):
    if n <= 0 or da == 0.0:
        return
    for i in range(n):
        dy[iy + i] = dy[iy + i] + da * dx[ix + i]


def idamax(n, dx, ix):
    best, dmax = 0, abs(dx[ix])
    for i in range(1, n):
        if abs(dx[ix + i]) <= dmax:
            continue
        best, dmax = i, abs(dx[ix + i])
    return best


@case(normal(3, 3))
def dgefa_determinant(matrix):
    n = lda = matrix.shape[0]
    a = np.array(matrix, order="F").ravel(order="K")
    ipvt = np.zeros(n, dtype=np.int32)
    for k in range(n - 1):
        m = idamax(n - k, a, k + k * lda) + k
        ipvt[k] = m
        if m != k:
            a[m + k * lda], a[k + k * lda] = a[k + k * lda], a[m + k * lda]
        a[k + 1 + k * lda : n + k * lda] *= -1.0 / a[k + k * lda]
        for j in range(k + 1, n):
            t = a[m + j * lda]
            if m != k:
                a[m + j * lda] = a[k + j * lda]
                a[k + j * lda] = t
            daxpy(n - k - 1, t, a, k + 1 + k * lda, a, k + 1 + j * lda)
    ipvt[n - 1] = n - 1
    det = [1.0, 0.0]
    for i in range(n):
        if ipvt[i] != i:
            det[0] = -det[0]
        det[0] *= a[i + i * lda]
        while abs(det[0]) < 1.0:
            det[0] *= 10.0
            det[1] -= 1.0
        while abs(det[0]) >= 10.0:
            det[0] /= 10.0
            det[1] += 1.0
    return det[0] * 10.0 ** det[1]


class Common:
    pass


ATMOS = Common()


def atmosphere(alt):
    htab = (0.0, 11.0, 20.0, 32.0)
    ttab = (288.15, 216.65, 216.65, 228.65)
    ptab = (1.0, 2.233611e-1, 5.403295e-2, 8.5666784e-3)
    gtab = (-6.5, 0.0, 1.0, 2.8)
    h = alt * 6369.0 / (alt + 6369.0)
    i, j = 0, len(htab)
    while True:
        k = (i + j) // 2
        if h < htab[k]:
            j = k
        else:
            i = k
        if j <= i + 1:
            break
    tlocal = ttab[i] + gtab[i] * (h - htab[i])
    ATMOS.theta = tlocal / ttab[0]
    if gtab[i] == 0.0:
        ATMOS.delta = ptab[i] * math.exp(-34.163195 * (h - htab[i]) / ttab[i])
    else:
        ATMOS.delta = ptab[i] * (ttab[i] / tlocal) ** (34.163195 / gtab[i])
    ATMOS.sigma = ATMOS.delta / ATMOS.theta


@case(np.array([3.0, 14.0, 25.0]), 0.8)
def drag_profile(altitudes, mach):
    total = 0.0
    for alt in altitudes:
        atmosphere(alt)
        total += 0.5 * ATMOS.sigma * (mach * math.sqrt(ATMOS.theta)) ** 2
    return total


@case(2.0, 5.0)
def zeroin_with_labels(p, q):
    def f(x):
        return x * (x * x - p) - q

    a, b = 2.0, 3.0
    fa, fb = f(a), f(b)
    label = 20
    while label:
        if label == 20:
            c, fc = a, fa
            label = 30
        elif label == 30:
            if abs(fc) < abs(fb):
                a, b, c = b, c, b
                fa, fb, fc = fb, fc, fb
            label = 0 if abs(fb) < 1e-11 else 60
        elif label == 60:
            d = -fb * (b - a) / (fb - fa)
            a, fa = b, fb
            b += math.copysign(min(abs(d), abs(c - b)), d)
            fb = f(b)
            label = 20 if fb * (fc / abs(fc)) > 0 else 30
    return b


def pythag(a, b):
    absa, absb = math.fabs(a), math.fabs(b)
    if absa > absb:
        return absa * math.sqrt(1.0 + (absb / absa) ** 2)
    return 0.0 if absb == 0.0 else absb * math.sqrt(1.0 + (absa / absb) ** 2)


@case(np.array([1.0, 2.5, 4.0]), np.array([0.4, 0.7]))
def tridiagonal_ql(diagonal, off):
    n = len(diagonal)
    d, e = [None, *diagonal], [None, *off, 0.0]
    for low in range(1, n + 1):
        for _ in range(30):
            for m in range(low, n):
                dd = abs(d[m]) + abs(d[m + 1])
                if abs(e[m]) + dd == dd:
                    break
            else:
                m = n
            if m == low:
                break
            g = (d[low + 1] - d[low]) / (2.0 * e[low])
            g = d[m] - d[low] + e[low] / (g + math.copysign(pythag(g, 1.0), g))
            s = c = 1.0
            p = 0.0
            for i in range(m - 1, low - 1, -1):
                f, b = s * e[i], c * e[i]
                e[i + 1] = r = pythag(f, g)
                s, c = f / r, g / r
                g = d[i + 1] - p
                r = (d[i] - g) * s + 2.0 * c * b
                p = s * r
                d[i + 1] = g + p
                g = c * r - b
            d[low] -= p
            e[low], e[m] = g, 0.0
        else:
            raise RuntimeError("too many iterations")
    return max(d[1:]) / min(d[1:])


@case(normal(8))
def four1_power(signal):
    nn = len(signal)
    data = np.zeros(2 * nn + 1)
    data[1::2] = signal
    n, j = nn << 1, 1
    for i in range(1, n, 2):
        if j > i:
            data[[j, j + 1, i, i + 1]] = data[[i, i + 1, j, j + 1]]
        m = nn
        while 2 <= m < j:
            j -= m
            m >>= 1
        j += m
    mmax = 2
    while n > mmax:
        istep = mmax << 1
        theta = 6.28318530717959 / mmax
        wr, wi = 1.0, 0.0
        for m in range(1, mmax, 2):
            for i in range(m, n + 1, istep):
                j = i + mmax
                tempr = wr * data[j] - wi * data[j + 1]
                tempi = wr * data[j + 1] + wi * data[j]
                data[j], data[j + 1] = data[i] - tempr, data[i + 1] - tempi
                data[i] += tempr
                data[i + 1] += tempi
            wr, wi = wr * math.cos(theta) - wi * math.sin(theta), wi * math.cos(theta) + wr * math.sin(theta)
        mmax = istep
    return np.abs(data[1:].view(np.complex128)).sum()


def rk4_step(neq, y, h, f, work):
    k1, k2, k3, k4, ytmp = (work[i * neq : (i + 1) * neq] for i in range(5))
    f(y, k1)
    ytmp[:] = y + 0.5 * h * k1
    f(ytmp, k2)
    ytmp[:] = y + 0.5 * h * k2
    f(ytmp, k3)
    ytmp[:] = y + h * k3
    f(ytmp, k4)
    y += h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


@case(positive(3), positive(3, seed=1))
def robertson_work_array(y0, rpar):
    def fex(y, ydot):
        ydot[0] = -rpar[0] * y[0] + rpar[1] * y[1] * y[2]
        ydot[2] = rpar[2] * y[1] * y[1]
        ydot[1] = -ydot[0] - ydot[2]

    rwork = np.empty(20 + 5 * 3)
    rwork.fill(0.0)
    y = y0.copy()
    for _ in range(3):
        rk4_step(3, y, 0.1, fex, rwork[20:])
    return y[0] * y[2]


class OffsetArray:
    def __init__(self, *bounds):
        self.low = tuple(lo for lo, _ in bounds)
        self.data = np.zeros([hi - lo + 1 for lo, hi in bounds], order="F")

    def _at(self, key):
        key = key if isinstance(key, tuple) else (key,)
        return tuple(k - lo for k, lo in zip(key, self.low))

    def __call__(self, *key):
        return self.data[self._at(key)]

    def __setitem__(self, key, value):
        self.data[self._at(key)] = value


@case(0.3, 1.1)
def legendre_table(x, scale):
    p = OffsetArray((0, 3), (-3, 3))
    p[0, 0] = scale
    for m in range(1, 4):
        p[m, m] = -(2 * m - 1) * np.sqrt(1 - x * x) * p(m - 1, m - 1)
    for m in range(3):
        p[m + 1, m] = x * (2 * m + 1) * p(m, m)
        for n in range(m + 2, 4):
            p[n, m] = ((2 * n - 1) * x * p(n - 1, m) - (n + m - 1) * p(n - 2, m)) / (n - m)
    for n in range(4):
        for m in range(1, n + 1):
            p[n, -m] = (-1) ** m * math.factorial(n - m) / math.factorial(n + m) * p(n, m)
    return np.sum(p.data**2)


_first, _saved = True, 0.0


def filtered(x):
    global _first, _saved
    if _first:
        _saved, _first = x, False
    _saved = 0.7 * _saved + 0.3 * x * x
    return _saved


@case(normal(5))
def save_statement(x):
    global _first
    _first = True
    return math.fsum(filtered(v) for v in x)


@case(definite(3))
def packed_cholesky(a):
    n = len(a)
    ap = a.T[np.tril_indices(n)]
    jj, info = 0, 0
    for j in range(1, n + 1):
        s, kj, kk = 0.0, jj, 0
        for k in range(1, j):
            kj += 1
            t = ap[kj - 1] - np.dot(ap[kk : kk + k - 1], ap[jj : jj + k - 1])
            kk += k
            ap[kj - 1] = t = t / ap[kk - 1]
            s += t * t
        jj += j
        s = ap[jj - 1] - s
        if s <= 0:
            info = j
            break
        ap[jj - 1] = s**0.5
    assert info == 0, f"not positive definite at {info}"
    return 2 * sum(math.log(ap[j * (j + 1) // 2 - 1]) for j in range(1, n + 1))


@case(37.3)
def cody_logarithm(x):
    f, n = math.frexp(x)
    if f < math.sqrt(0.5):
        f, n = math.ldexp(f, 1), n - 1
    z = (f - 1) / (f + 1)
    w = z * z
    r = w * ((-0.789561 * w + 16.383943) * w - 64.124943) / (((w - 35.667977) * w + 312.03222) * w - 769.49932)
    fraction, whole = math.modf(x)
    return n * 0.693359375 + 2 * z * (1 + r) + fraction * whole + math.fmod(x, 2.1)


@case(positive(4), normal(4))
def derived_type_particles(mass, velocity):
    particle = np.dtype([("m", "f8"), ("v", "f8"), ("x", "f8"), ("id", "i4")])
    p = np.zeros(4, dtype=particle)
    p["m"], p["v"], p["id"] = mass, velocity, np.arange(4)
    for _ in range(2):
        for i in range(len(p)):
            p[i]["x"] += 0.1 * p[i]["v"]
        p["v"] -= 0.1 * p["x"] / p["m"]
    return 0.5 * np.sum(p["m"] * p["v"] ** 2)


def reverse_communication(state, x, fx):
    if state["task"] == "START":
        state.update(task="EVAL", x_old=None, f_old=None, count=0)
        return x
    if state["x_old"] is None:
        new = x * 1.1
    else:
        new = x - fx * (x - state["x_old"]) / (fx - state["f_old"])
    state["x_old"], state["f_old"] = x, fx
    state["count"] += 1
    if state["count"] == 5:
        state["task"] = "CONVERGENCE"
    return new


@case(0.3, 1.2)
def kepler_by_reverse_communication(eccentricity, mean_anomaly):
    state, x, fx = {"task": "START"}, mean_anomaly, None
    while not state["task"].startswith("CONV"):
        x = reverse_communication(state, x, fx)
        fx = x - eccentricity * math.sin(x) - mean_anomaly
    return 2 * math.atan2((1 + eccentricity) ** 0.5 * math.sin(x / 2), (1 - eccentricity) ** 0.5 * math.cos(x / 2))


@case(1.5, 0.2, 2.0)
def mie_extinction(real, imaginary, x):
    m = complex(real, imaginary)
    nstop = int(x + 4 * x**0.3333 + 2)
    d = np.zeros(nstop + 6, dtype=complex)
    for n in range(len(d) - 1, 0, -1):
        d[n - 1] = n / (m * x) - 1 / (d[n] + n / (m * x))
    psi0, psi1, chi0, chi1 = np.cos(x), np.sin(x), -np.sin(x), np.cos(x)
    xi1, qext = psi1 - chi1 * 1j, 0.0
    for n in range(1, nstop + 1):
        psi, chi = (2 * n - 1) * psi1 / x - psi0, (2 * n - 1) * chi1 / x - chi0
        xi = complex(psi, -chi)
        an = ((d[n] / m + n / x) * psi - psi1) / ((d[n] / m + n / x) * xi - xi1)
        bn = ((m * d[n] + n / x) * psi - psi1) / ((m * d[n] + n / x) * xi - xi1)
        qext += (2 * n + 1) * (an + bn).real
        psi0, psi1, chi0, chi1, xi1 = psi1, psi, chi1, chi, xi
    return 2 / x**2 * qext


@case(positive(4, 3))
def where_construct(q):
    q = np.asfortranarray(q)
    flux = np.roll(q, -1, axis=0) - q
    limited = np.empty_like(q)
    mask = flux > 0
    np.copyto(limited, np.sqrt(q), where=mask)
    np.putmask(limited, ~mask, q**2)
    packed = np.extract(mask, limited)
    np.place(flux, mask, packed[::-1])
    i, j = np.unravel_index(flux.argmax(), flux.shape)
    return flux[i, j] * limited.reshape(-1, order="F")[1::3].sum() + flux.flat[5]
