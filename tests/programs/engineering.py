"""Design calculations, each in a style of its own."""

import cmath
import collections
import dataclasses
import functools
import itertools
import math
import types
from concurrent.futures import Future

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy import integrate, interpolate, optimize, signal, spatial, special, stats
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation, Slerp

from tests.programs.cases import case, normal, positive


@case(positive(3) * 100, np.array([1.4, 2.2, 1.6]))
def thin_film_reflectance(thickness, index):
    def layer(d, n):
        phase = 2 * cmath.pi * n * d / 550
        return [[cmath.cos(phase), 1j * cmath.sin(phase) / n], [1j * n * cmath.sin(phase), cmath.cos(phase)]]

    (a, b), (c, d) = np.linalg.multi_dot([np.array(m) for m in map(layer, thickness, index)])
    r = (a + 1.5 * b - c - 1.5 * d) / (a + 1.5 * b + c + 1.5 * d)
    return (r * r.conjugate()).real


@case(positive(2, 2))
def topology_compliance(density):
    element = np.array([[4, -1, -2, -1], [-1, 4, -1, -2], [-2, -1, 4, -1], [-1, -2, -1, 4]]) / 6
    first = np.arange(9).reshape(3, 3)[:-1, :-1].reshape(-1, 1)
    dofs = first + [0, 1, 4, 3]
    rows, columns = np.kron(dofs, np.ones((4, 1), int)).flatten(), np.kron(dofs, np.ones((1, 4), int)).flatten()
    filtered = signal.convolve2d(density, np.ones((3, 3)) / 9, mode="same", boundary="symm")
    values = (element.flatten()[np.newaxis].T * (1e-3 + filtered.ravel() ** 3)).flatten(order="F")
    stiffness = scipy.sparse.coo_matrix((values, (rows, columns)), shape=(9, 9)).tocsc()
    return splu(stiffness[1:, :][:, 1:]).solve(np.ones(8)).sum()


@case(np.array([0.2, 0.3, 0.5]), 340.0)
def flash_drum(feed, temperature):
    antoine = np.array([(4.0, 1070.6, -40.5), (4.0, 1171.5, -48.8), (4.03, 1268.6, -56.2)], dtype="f8,f8,f8")
    k = 10 ** (antoine["f0"] - antoine["f1"] / (temperature + antoine["f2"]))
    result = optimize.root_scalar(lambda v: np.sum(feed * (k - 1) / (1 + v * (k - 1))), bracket=[-0.2, 1.2], xtol=1e-15)
    return result.root if result.converged else math.nan


@case(normal(3, 3) / 2, 0.4)
def camera_path(rotvecs, t):
    path = Slerp([0, 1, 2], Rotation.from_rotvec(rotvecs))
    return path(t).as_euler("zyx")[0] + path([1 + t]).inv().as_quat()[0, 0]


@case(normal(9, 2))
def mesh_quality(points):
    mesh = spatial.Delaunay(points)
    corners = points[mesh.simplices]
    edges = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2)
    return np.mean(edges.max(1) / edges.min(1)) + spatial.distance.directed_hausdorff(points[:4], points[4:])[0]


@case(positive(4))
def rainflow_damage(amplitudes):
    def reversals(series):
        for before, now, after in zip(series, series[1:], series[2:]):
            if (now - before) * (after - now) < 0:
                yield now

    stack, damage = collections.deque(), collections.defaultdict(float)
    for point in reversals([0, *(a * (-1) ** i for i, a in enumerate(np.r_[amplitudes, 2 * amplitudes])), 0]):
        stack.append(point)
        while len(stack) >= 3 and abs(stack[-1] - stack[-2]) >= (span := abs(stack[-2] - stack[-3])):
            damage[round(span, 1)] += span**3
            last = stack.pop()
            stack.pop(), stack.pop()
            stack.append(last)
    return sum(damage.values())


class Cell:
    def __init__(self, formula):
        self.formula, self.result = formula, None

    def __get__(self, sheet, owner):
        if self not in sheet.computed:
            sheet.computed[self] = Future()
            sheet.computed[self].set_result(self.formula(sheet))
        return sheet.computed[self].result()


class Loan(types.SimpleNamespace):
    monthly = Cell(lambda s: s.rate / 12)
    payment = Cell(lambda s: s.principal * s.monthly / -math.expm1(-s.months * math.log1p(s.monthly)))
    interest = Cell(lambda s: s.payment * s.months - s.principal)


@case(0.5, 10.0)
def spreadsheet_cells(rate, principal):
    return Loan(rate=rate, principal=principal, months=24, computed={}).interest


@dataclasses.dataclass(frozen=True)
class Ply:
    angle: float
    thickness: float = 0.125

    @functools.cached_property
    def stiffness(self):
        c, s = special.cosdg(self.angle), special.sindg(self.angle)
        t = np.array([[c * c, s * s, 2 * c * s], [s * s, c * c, -2 * c * s], [-c * s, c * s, c * c - s * s]])
        return scipy.linalg.solve(t, scipy.linalg.block_diag([[140, 3], [3, 10]], 10) @ t)


@case([10.0, 45.0, -30.0])
def laminate_bending(angles):
    plies = [Ply(a) for a in angles]
    plies += reversed(plies)
    z = np.cumsum([0] + [p.thickness for p in plies]) - 0.375
    d = sum(p.stiffness * (top**3 - bottom**3) / 3 for p, (bottom, top) in zip(plies, itertools.pairwise(z)))
    return scipy.linalg.svdvals(d)[-1]


@case(np.array([2.0, 1.0]), 0.4)
def reliability_index(means, spread):
    strength, load = stats.lognorm(spread, scale=means[0]), stats.gumbel_r(means[1], 0.2)
    failure = integrate.fixed_quad(lambda s: strength.cdf(s) * load.pdf(s), 0.1, 4, n=12)[0]
    return -special.ndtri(failure) + strength.var()


@case(normal(5, 2))
def racing_line_curvature(offsets):
    angles = np.linspace(0, 2 * np.pi, 5, endpoint=False)
    points = 3 * np.c_[np.cos(angles), np.sin(angles)] + 0.2 * offsets
    closed = np.vstack([points, points[:1]])
    distance = np.insert(np.cumsum(np.hypot(*np.diff(closed, axis=0).T)), 0, 0)
    line = interpolate.CubicSpline(distance, closed, bc_type="periodic")
    s = np.linspace(0, distance[-1], 8)[1:-1]
    (dx, dy), (ddx, ddy) = line(s, 1).T, line(s, 2).T
    return np.sum((dx * ddy - dy * ddx) ** 2 / (dx**2 + dy**2) ** 3)


@case(normal(2, 2), -1.5)
def observer_design(a, pole):
    b, c = np.array([[0.0], [1.0]]), np.array([[1.0, 0.0]])
    gain = signal.place_poles(a, b, [pole, 2 * pole]).gain_matrix
    numerator, denominator = signal.ss2tf(a - b @ gain, b, c, 0)
    discrete = signal.cont2discrete((a - b @ gain, b, c, 0), 0.1, method="bilinear")
    return numerator[0, -1] / denominator[-1] + discrete[0][1, 0]


@case(positive(3))
def dispatch_cost(prices):
    plan = optimize.linprog(prices, A_eq=[[1, 1, 1]], b_eq=[prices.sum()], bounds=[(0, 1.4)] * 3)
    return plan.fun + plan.x[0] * plan.x[1]
