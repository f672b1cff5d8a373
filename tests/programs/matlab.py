"""Ports of MATLAB scripts: column vectors, growing arrays, structs, `find`, and `from numpy import` names."""

from types import SimpleNamespace

import numpy as np
from numpy import arange, array, cos, diag, dot, exp, eye, hstack, ix_, kron, ones, pi, r_, sin, tile, vstack, zeros
from numpy.linalg import inv, lstsq, matrix_power, norm, pinv, solve

from tests.programs.cases import case, normal, positive


def cheb(n):
    x = cos(pi * arange(n + 1) / n).reshape(-1, 1)
    c = (r_[2, ones(n - 1), 2] * (-1) ** arange(n + 1))[:, None]
    dx = tile(x, (1, n + 1)) - tile(x, (1, n + 1)).T
    d = dot(c, 1 / c.T) / (dx + eye(n + 1))
    return d - diag(d.sum(1)), x


@case(1.3, 0.2)
def spectral_helmholtz(k, shift):
    d, x = cheb(4)
    d2 = matrix_power(d * (1 + shift), 2)[1:-1, 1:-1]
    xx, yy = np.meshgrid(x[1:-1], x[1:-1] + shift)
    f = exp(-10 * ((yy.flatten("F") - 1) ** 2 + (xx.flatten("F") - 0.5) ** 2))
    u = solve(kron(eye(3), d2) + kron(d2, eye(3)) + k**2 * eye(9), f)
    uu = zeros((5, 5))
    uu[1:-1, 1:-1] = u.reshape(3, 3, order="F")
    return norm(uu, "fro") + norm(uu, np.inf)


@case(positive(3), array([[0.0, 0.0], [2.0, 0.1], [1.0, 1.5]]))
def truss_compliance(area, nodes):
    stiffness = zeros((6, 6))
    for e, (a, b) in enumerate([(0, 1), (1, 2), (0, 2)]):
        dof = array([2 * a, 2 * a + 1, 2 * b, 2 * b + 1])
        length = norm(nodes[b, :] - nodes[a, :])
        c, s = (nodes[b] - nodes[a]) / length
        t = np.asmatrix([[-c, -s, c, s]])
        stiffness[ix_(dof, dof)] += area[e] / length * t.T * t
    free = np.setdiff1d(arange(6), [0, 1, 3])
    force, u = zeros((6, 1)), zeros((6, 1))
    force[4] = 1
    u[free] = solve(stiffness[free][:, free], force[free])
    return (force.T @ u).item()


@case(0.8, 9.0)
def bouncing_ball(restitution, gravity):
    tout, yout = array([0.0]), array([[1.0, 0.0]])
    for _ in range(8):
        y = yout[-1, :] + 0.11 * array([yout[-1, 1], -gravity])
        if y[0] < 0:
            y = y * [-1, -restitution]
        tout, yout = np.append(tout, tout[-1] + 0.11), vstack((yout, y))
    yout = np.delete(yout, 0, 0)
    return np.trapezoid(yout[:, 0], tout[1:])


def options(*varargin):
    opts = SimpleNamespace(damping=1e-2, steps=2)
    for name, value in zip(varargin[::2], varargin[1::2]):
        setattr(opts, name.lower(), value)
    return opts


@case(positive(5), 0.1)
def levenberg_marquardt(y, damping):
    opts = options("Damping", damping, "Steps", 3)
    t, p = np.linspace(0, 1, 5)[:, np.newaxis], ones((2, 1))
    info = {}
    for it in range(1, opts.steps + 1):
        r = y[:, None] - p[0] * exp(-p[1] * t)
        jac = hstack([exp(-p[1] * t), -p[0] * t * exp(-p[1] * t)])
        h = jac.conj().T.dot(jac)
        p = p + inv(h + opts.damping * diag(diag(h))).dot(jac.T).dot(r)
        info["iter%d" % it] = "%8.4f" % norm(r)  # noqa: UP031
    return float(np.squeeze(p[0] * p[1]))


@case(normal(12))
def prony_damping(x):
    h = array([x[i : i + 3] for i in range(9)])
    a = lstsq(h, -x[3:], rcond=None)[0]
    poles = np.roots(r_[1, np.flipud(a)])
    vander = np.vander(poles, 12, increasing=True).T
    residues = pinv(vander) @ x
    return np.sum(np.abs(residues) * np.log(np.abs(poles)))


@case(normal(3, 3), positive(2))
def riccati_by_hamiltonian(a, weights):
    b = array([[0.0], [1.0], [0.5]])
    z = np.block([[a, -b @ b.T / weights[0]], [-weights[1] * eye(3), -a.T]])
    w, v = np.linalg.eig(z)
    stable = v[:, np.nonzero(w.real < 0)[0]]
    return np.trace(np.real(stable[3:] @ inv(stable[:3])))


@case(normal(6, 2))
def cell_array_clusters(points):
    labels = array([0, 1, 0, 1, 1, 0])
    cells = np.empty((2, 1), dtype=object)
    for k in range(2):
        cells[k, 0] = points[np.where(labels == k)[0], :]
    spread = array([np.linalg.det(np.cov(c, rowvar=False)) for c in cells.ravel()])
    centres = np.concatenate([c.mean(axis=0, keepdims=True) for c in cells[:, 0]])
    return spread.sum() / np.sum(np.diff(centres, axis=0) ** 2)


@case(positive(3), normal(3))
def newton_power_flow(magnitude, angle):
    ybus = array([[3 - 9j, -1 + 4j, -2 + 5j], [-1 + 4j, 2 - 7j, -1 + 3j], [-2 + 5j, -1 + 3j, 3 - 8j]])
    v = magnitude * exp(1j * np.deg2rad(5 * angle))
    current = ybus @ v
    ds_dva = 1j * diag(v) @ np.conj(diag(current) - ybus @ diag(v))
    ds_dvm = diag(v) @ np.conj(ybus @ diag(v / abs(v))) + np.conj(diag(current)) @ diag(v / abs(v))
    jac = np.bmat([[ds_dva[1:, 1:].real, ds_dvm[1:, 1:].real], [ds_dva[1:, 1:].imag, ds_dvm[1:, 1:].imag]])
    mismatch = (v * current.conj())[1:] + 0.1
    dx = -(jac.I * np.asmatrix(r_[mismatch.real, mismatch.imag]).T).A1
    return dx @ dx + np.angle(v, deg=True).sum()


@case(2.0, 0.3)
def bode_margin(gain, zeta):
    w = np.logspace(-1, 1, 12)
    den = np.convolve([1, 2 * zeta, 1], [0.5, 1])
    h = np.polyval([gain], 1j * w) / np.polyval(den, 1j * w)
    mag, phase = 20 * np.log10(abs(h)), np.unwrap(np.angle(h)) * 180 / pi
    k = np.flatnonzero(np.diff(np.sign(mag)))[-1]
    return 180 + np.interp(0, mag[[k + 1, k]], phase[[k + 1, k]])


@case(normal(4, 4))
def image_denoise(u):
    u = u.astype("double")
    for _ in range(2):
        padded = np.pad(u, 1, mode="symmetric")
        ux, uy = np.gradient(padded)
        g = 1.0 / (1 + np.hypot(ux, uy) ** 2)
        u = u + 0.1 * (np.gradient(g * ux, axis=0) + np.gradient(g * uy, axis=1))[1:-1, 1:-1]
    u = (u - u.min()) / np.ptp(u)
    spectrum = np.fft.fftshift(np.fft.fft2(np.rot90(u)))
    return np.median(u) + np.std(abs(spectrum), ddof=1)


@case(positive(7))
def accumarray_with_gaps(values):
    data = values.copy()
    data[2] = np.nan
    subs = array([0, 1, 1, 2, 0, 2, 1])
    bad = np.isnan(data)
    data[bad] = np.interp(np.flatnonzero(bad), np.flatnonzero(~bad), data[~bad])
    means = np.bincount(subs, weights=data) / np.bincount(subs)
    ordered = np.sort(data)[::-1]
    return np.polyfit(arange(3), means**2, 1)[0] + np.cumprod(ordered)[2] + np.percentile(data, 30)


@case(normal(3), positive(3))
def denavit_hartenberg(q, lengths):
    links = [{"a": a, "alpha": alpha, "d": 0.1} for a, alpha in zip(lengths, (pi / 2, 0, 0))]
    t = np.identity(4)
    origins, axes = zeros((3, 0)), zeros((3, 0))
    for link, theta in zip(links, q):
        origins, axes = np.c_[origins, t[:3, 3]], np.column_stack((axes, t[:3, 2]))
        ct, st, ca, sa = cos(theta), sin(theta), cos(link["alpha"]), sin(link["alpha"])
        rows = [[ct, -st * ca, st * sa, link["a"] * ct], [st, ct * ca, -ct * sa, link["a"] * st]]
        t = t.dot(rows + [[0, sa, ca, link["d"]], [0, 0, 0, 1]])
    jac = np.cross(axes, t[:3, [3]] - origins, axis=0)
    return np.linalg.cond(jac)
