"""Research code from several sciences."""

import collections
import fractions
import functools
import itertools
import math
import random
import re

import numpy as np
from numpy.polynomial import legendre
from scipy import constants, fft, integrate, linalg, ndimage, signal, special, stats

from tests.programs.cases import case, normal, positive


@case(positive(4) / 4, 2.0)
def phylogeny_likelihood(lengths, kappa):
    q = np.where(np.subtract.outer(range(4), range(4)) % 2, 1.0, kappa)
    np.fill_diagonal(q, 0)
    q -= np.diagflat(q.sum(1))
    branches, stack = iter(lengths), [[]]
    for token in re.findall(r"[ACGT()]", "((A,G),C)"):
        if token == "(":
            stack.append([])
            continue
        partial = np.prod(stack.pop(), axis=0) if token == ")" else np.eye(4)["ACGT".index(token)]
        stack[-1].append(linalg.expm(q * next(branches, 0)) @ partial)
    return np.log(stack[0][0].mean())


@case(1.4, np.array([1.3, 0.25]))
def hartree_fock_hydrogen(bond, exponents):
    basis = list(itertools.product([0, bond], exponents))

    def boys(t):
        return 1.0 if t < 1e-12 else 0.5 * math.sqrt(math.pi / t) * math.erf(math.sqrt(t))

    s, h = np.zeros((2, 4, 4))
    for (i, (ra, a)), (j, (rb, b)) in itertools.combinations_with_replacement(enumerate(basis), 2):
        p, mu, r2 = a + b, a * b / (a + b), (ra - rb) ** 2
        s[i, j] = s[j, i] = (math.pi / p) ** 1.5 * math.exp(-mu * r2)
        pull = sum(boys(p * ((a * ra + b * rb) / p - rc) ** 2) for rc in (0, bond))
        h[i, j] = h[j, i] = s[i, j] * (mu * (3 - 2 * mu * r2) - 2 * math.sqrt(p / math.pi) * pull)
    x = linalg.fractional_matrix_power(s, -0.5)
    return np.linalg.eigvalsh(x.T @ h @ x)[0] + 1 / bond


@case(0.7)
def spin_chain_entanglement(field):
    pauli = {"x": np.array([[0, 1], [1, 0]]), "z": np.diag([1, -1]), "i": np.eye(2)}
    terms = {"zzi": -1, "izz": -1, "xii": field, "ixi": field, "iix": 2 * field}
    h = sum(c * functools.reduce(np.kron, map(pauli.get, word)) for word, c in terms.items())
    ground = np.linalg.eigh(h).eigenvectors[:, 0].reshape(2, 4)
    rho = ground @ ground.conj().T
    return -np.trace(rho @ linalg.logm(rho)).real


@case(positive(3, 3, 9) / 9, 1.2)
def lattice_boltzmann(f, omega):
    c = np.array(list(itertools.product((0, 1, -1), repeat=2)))
    w = [float(fractions.Fraction(4, 9) / 4 ** int(v @ v)) for v in c]
    wall = np.zeros((3, 3), bool)
    wall[1, 1] = True
    f = f.copy()
    for _ in range(2):
        rho = f.sum(-1, keepdims=True)
        u = np.tensordot(f, c, 1) / rho
        cu = np.inner(u, c)
        f += omega * (rho * w * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * (u**2).sum(-1)[..., None]) - f)
        f[wall] = f[wall][:, [0, 2, 1, 6, 8, 7, 3, 5, 4]]
        for k, shift in enumerate(c):
            f[..., k] = np.roll(f[..., k], shift, axis=(0, 1))
    return np.einsum("xyk,k->", f**2, c[:, 0])


@case(1.0, 0.6)
def gillespie_extinction_time(birth, death):
    generator, n, clock = random.Random(4), 3, 0.0
    for _ in range(6):
        rates = {+1: birth * n, -1: death * n * n}
        clock += generator.expovariate(sum(rates.values()))
        (jump,) = generator.choices(list(rates), weights=rates.values())
        if not (n := n + jump):
            break
    return clock


class Histogram(collections.UserList):
    def __iadd__(self, sample):
        position, weight = sample
        fraction, cell = math.modf(position % len(self))
        self[int(cell)] += weight * (1 - fraction)
        self[(int(cell) + 1) % len(self)] += weight * fraction
        return self


@case(positive(5) * 3, normal(5))
def particle_in_cell(x, charge):
    density = Histogram([0.0] * 4)
    for sample in zip(x, charge):
        density += sample
    k = 2 * np.pi * fft.rfftfreq(4)
    spectrum = fft.rfft(density)
    potential = fft.irfft(np.divide(spectrum, k**2, out=np.zeros_like(spectrum), where=k != 0))
    return np.vdot(potential, density)


@case(5.8, 0.4)
def stellar_colour(kilokelvin, limb):
    wavelength = np.linspace(400, 700, 7) * constants.nano
    planck = wavelength**-5 / special.expm1(constants.h * constants.c / (wavelength * constants.k * 1e3 * kilokelvin))
    mu, weights = legendre.leggauss(3)
    darkening = weights @ legendre.legval((mu + 1) / 2, [1 - limb, limb, limb**2])
    flux = integrate.cumulative_trapezoid(planck, wavelength, initial=0)
    return -2.5 * np.log10(flux[3] / (flux[-1] - flux[3])) * darkening + special.zeta(4) * special.expn(2, limb)


@case(normal(4, 4), 20.0)
def tomography_registration(image, angle):
    turned = ndimage.rotate(image, angle, reshape=False, order=3, mode="nearest")
    moved = ndimage.shift(turned, (0.3, angle / 100), mode="nearest")
    return np.corrcoef(moved.sum(0), ndimage.zoom(image, 2, order=1).sum(1)[::2])[0, 1]


@case(normal(24), 0.3)
def seismic_arrival(trace, taper):
    windowed = trace * signal.windows.tukey(24, taper)
    _, _, spectrum = signal.stft(signal.resample_poly(windowed, 2, 3), nperseg=8)
    power = signal.lombscargle(np.arange(24.0), trace, np.array([0.5, 1.0]))
    return np.sum(np.abs(spectrum) ** 2) + power[0] + signal.decimate(trace, 2, n=2)[3]


@case(normal(3, 4))
def trial_analysis(groups):
    anova = stats.f_oneway(*groups)
    low, high = stats.t.interval(0.95, 3, loc=groups[0].mean(), scale=stats.sem(groups[0]))
    table = np.exp(groups[:2, :2])
    return anova.pvalue + high - low + stats.chi2_contingency(table, correction=False)[0] + stats.kurtosis(groups[1])


class Layer:
    registry = ()

    def __init__(self, **fields):
        self.__dict__ = fields

    def __repr__(self):
        return "Layer(" + ", ".join(f"{k}={v:.3g}" for k, v in sorted(vars(self).items())) + ")"

    def __or__(self, below):
        bounce = 1 / (1 - self.r * below.r)
        return Layer(r=self.r + self.t**2 * below.r * bounce, t=self.t * below.t * bounce)


@case(positive(3))
def cloud_albedo(depths):
    layers = [Layer(r=np.tanh(d) / 2, t=np.exp(-d)) for d in depths]
    notes = {repr(layer): layer for layer in layers}
    top, *rest = notes.values()
    for layer in rest:
        top |= layer
    return top.r
