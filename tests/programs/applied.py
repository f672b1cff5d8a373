"""Applied work from many desks: games, medicine, markets, sound and maps."""

import bisect
import collections
import dataclasses
import datetime
import enum
import functools
import heapq
import itertools
import math
import operator
import typing

import numpy as np
from scipy import fft, integrate, interpolate, linalg, ndimage, optimize, signal, sparse, spatial, special, stats
from scipy.sparse import csgraph

from tests.programs.cases import case, definite, normal, positive


class Tissue(enum.IntFlag):
    TUMOUR = 1
    CORD = 2


@case(positive(3))
def radiotherapy_plan(weights):
    organs = np.zeros((4, 4), np.uint8)
    organs[1:3, 1:3] |= np.uint8(Tissue.TUMOUR)
    organs[3] |= np.uint8(Tissue.CORD)
    beam = np.exp(-0.2 * np.indices((4, 4))[0]) * [0.2, 1, 0.9, 0.1]
    dose = ndimage.gaussian_filter(sum(w * np.rot90(beam, k) for k, w in enumerate(weights)), 0.6)
    tumour, cord = (np.ma.array(dose, mask=organs & part.value == 0) for part in Tissue)
    return np.quantile(tumour.compressed(), 0.1) - np.ma.power(cord, 4).mean() ** 0.25 + tumour.std()


class Decrement(typing.NamedTuple):
    a: float
    b: float

    def __call__(self, age):
        return self.a * math.exp(self.b * (age - 60))


@case(Decrement(0.01, 0.09), 0.03)
def life_annuity(mortality, interest):
    born, valued = datetime.date(1955, 3, 1), datetime.date(2020, 6, 30)
    ages = itertools.count((valued - born).days / 365.25, 5)
    survival = itertools.accumulate((math.exp(-5 * mortality(age)) for age in ages), operator.mul, initial=1.0)
    return sum(p / (1 + interest) ** (5 * k) for k, p in enumerate(itertools.takewhile(lambda p: p > 0.05, survival)))


@dataclasses.dataclass(slots=True)
class Order:
    price: float
    size: float


@case(positive(4), 1.7)
def order_book_slippage(prices, wanted):
    book = []
    for price in prices:
        bisect.insort(book, Order(price, 0.6 * price), key=operator.attrgetter("price"))
    paid, left = 0.0, wanted
    while left > 0 and book:
        best = book[0]
        paid += (filled := min(left, best.size)) * best.price
        left, best.size = left - filled, best.size - filled
        if not best.size:
            del book[0]
    return paid / (wanted - left)


@case(positive(3, 3))
def fast_marching_arrival(slowness):
    times, front, done = np.full((3, 3), np.inf), [(0.0, (0, 0))], set()
    while front:
        t, cell = heapq.heappop(front)
        if cell in done:
            continue
        done.add(cell)
        times[cell] = t
        padded = np.pad(times, 1, constant_values=np.inf)
        for i, j in {(min(cell[0] + 1, 2), cell[1]), (cell[0], min(cell[1] + 1, 2))} - done:
            a, b = sorted([padded[i : i + 3 : 2, j + 1].min(), padded[i + 1, j : j + 3 : 2].min()])
            s = slowness[i, j]
            heapq.heappush(front, (a + s if b - a >= s else (a + b + np.sqrt(2 * s * s - (a - b) ** 2)) / 2, (i, j)))
    return times[-1, -1]


@case(positive(2), 0.9)
def savings_by_policy_iteration(income, beta):
    grid = np.linspace(0.1, 2, 5)
    consumption = np.add.outer(income, 0.3 * grid)
    for _ in range(3):
        expected = np.array([[0.8, 0.2], [0.3, 0.7]]) @ consumption**-2.0
        chosen = (beta * 1.02 * expected) ** -0.5
        assets = (chosen + grid - income[:, None]) / 1.02
        policies = [interpolate.interp1d(a, c, fill_value="extrapolate") for a, c in zip(assets, chosen)]
        consumption = np.stack([policy(grid) for policy in policies])
    return np.log(consumption).mean()


@case(normal(32), 700.0)
def mel_cepstrum(audio, corner):
    frames = np.lib.stride_tricks.sliding_window_view(signal.lfilter([1, -0.97], 1, audio), 16)[::8]
    power = abs(fft.rfft(frames * signal.get_window("hann", 16))) ** 2
    edges = corner * np.expm1(np.linspace(0.1, np.log1p(3900 / corner), 5))
    bank = [np.interp(fft.rfftfreq(16, 1 / 8000), edges[k : k + 3], [0, 1, 0]) for k in range(3)]
    return fft.dct(np.log(power @ np.transpose(bank)), type=2, norm="ortho")[:, 1].sum()


@case(positive(4, 4))
def spectral_embedding(affinity):
    laplacian = csgraph.laplacian(affinity + affinity.T, normed=True)
    fiedler = linalg.eigh(laplacian, subset_by_index=[1, 1])[0][0]
    walk = sparse.csr_array(affinity).multiply(1 / affinity.sum(1)[:, None])
    return fiedler + (walk @ walk).diagonal().sum() + csgraph.johnson(affinity).max()


@case(definite(3), np.array([0.05, 0.08, 0.03]))
def long_only_portfolio(covariance, returns):
    factor = linalg.cho_factor(covariance + covariance.T)
    tangency = linalg.cho_solve(factor, returns)
    weights, _ = optimize.nnls(linalg.cholesky(covariance + covariance.T), 10 * returns)
    risk = np.sqrt(weights @ covariance @ weights)
    return stats.norm(weights @ returns, risk).ppf(0.05) + tangency.sum()


class Body:
    def __init__(self, **components):
        self.components = collections.OrderedDict(components)

    def __getattr__(self, name):
        try:
            return self.__dict__["components"][name]
        except KeyError:
            raise AttributeError(name) from None

    def __bool__(self):
        self.components.setdefault("speed", abs(self.velocity))
        return bool(self.speed > 0.01)


@case(normal(2), 0.8)
def billiards_with_complex_numbers(push, bounce):
    bodies = [Body(position=0j, velocity=complex(*push) + 3), Body(position=1 + 0.2j, velocity=0.1j)]
    for _ in range(3):
        for a, b in itertools.combinations(filter(None, bodies), 2):
            normal = (b.position - a.position) / abs(b.position - a.position)
            if (closing := ((a.velocity - b.velocity) / normal).real) > 0:
                a.components["velocity"] -= bounce * closing * normal
                b.components["velocity"] += bounce * closing * normal
        for body in bodies:
            body.components["position"] += 0.1 * body.velocity
    return bodies[1].position.imag + bodies[0].speed


@case(normal(6, 2), normal(6))
def kriging_variance(sites, values):
    lags = spatial.distance.squareform(spatial.distance.pdist(sites)) + np.eye(6)
    matern = np.where(np.eye(6), 1.0, lags**1.5 * special.kv(1.5, lags) / (2**0.5 * special.gamma(1.5)))
    close = spatial.cKDTree(sites).query_pairs(1.5, output_type="ndarray")
    variogram = np.mean(np.subtract(*values[close].T) ** 2)
    return values @ linalg.solve(matern, values, assume_a="sym") + variogram


@case(0.5, 0.2)
def epidemic_with_delay(beta, gamma):
    def rates(y, t, history):
        return -beta * y[0] * history(t - 0.1), beta * y[0] * history(t - 0.1) - gamma * y[1]

    history, y = np.poly1d([0.001, 0.01]), (0.99, 0.01)
    for start in (0, 0.1):
        t = np.linspace(start, start + 0.1, 3)
        path = integrate.odeint(rates, y, t, args=(history,), rtol=1e-10, atol=1e-12)
        history, y = np.poly1d(np.polyfit(t, path[:, 1], 2)), path[-1]
    return 100 * y[1]


@case(np.array([48.8, 2.3]), np.array([40.7, -74.0]))
def vincenty_distance(start, end):
    f = 1 / 298.257
    (u1, u2), gap = np.arctan((1 - f) * np.tan(np.radians([start[0], end[0]]))), math.radians(end[1] - start[1])
    lam, previous = gap, None
    while lam != previous and (previous is None or abs(lam - previous) > 1e-13):
        north = math.cos(u1) * math.sin(u2) - math.sin(u1) * math.cos(u2) * math.cos(lam)
        sine = math.hypot(math.cos(u2) * math.sin(lam), north)
        sigma = math.atan2(sine, math.sin(u1) * math.sin(u2) + math.cos(u1) * math.cos(u2) * math.cos(lam))
        previous, lam = lam, gap + f * sigma * math.cos(u1) * math.cos(u2) * math.sin(lam) / sine
    degrees, minutes = divmod(math.degrees(sigma) * 60, 60)
    return degrees + minutes / 60


@case(normal(3), positive(2))
def item_response_marginal(difficulty, prior):
    answers = np.unpackbits(np.array([[160], [96], [224]], np.uint8), axis=1, count=3)
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)
    logits = (prior[0] * nodes)[:, None, None] - difficulty
    likelihood = stats.bernoulli.logpmf(answers, special.expit(logits)).sum(-1)
    penalty = stats.halfcauchy.logpdf(prior).sum() + stats.betabinom.logpmf(2, 3, *prior)
    return special.logsumexp(likelihood, axis=0, b=weights[:, None]).sum() + penalty


class Interval(tuple):
    def __new__(cls, *ends):
        return super().__new__(cls, (min(ends), max(ends)))

    def __add__(self, other):
        return Interval(*map(sum, zip(self, other)))

    def __mul__(self, other):
        return Interval(*itertools.starmap(operator.mul, itertools.product(self, other)))

    width = property(lambda self: self[1] - self[0])


@case(normal(3), 0.1)
def tolerance_stack(nominal, slack):
    parts = [Interval(v - slack, v + slack * v * v) for v in nominal]
    return functools.reduce(lambda total, part: total * parts[0] + part, parts).width


@case(normal(8))
def lifting_wavelet_shrinkage(x):
    def analyse(v):
        if len(v) > 1:
            v[1::2] -= v[::2]
            v[::2] += v[1::2] / 2
            analyse(v[::2])

    analyse(coefficients := np.require(x, requirements=["O", "W"]).copy())
    threshold = np.partition(abs(coefficients), 3)[2:4].mean()
    np.copysign(np.maximum(abs(coefficients) - threshold, 0), coefficients, out=coefficients)
    return np.linalg.norm(coefficients, 1) + np.add.reduceat(coefficients, [0, 3, 6]).prod()


@case(positive(3), 0.2)
def dose_finding_crossing(responses, target):
    curve = interpolate.Akima1DInterpolator([0, 1, 2, 3], np.cumsum([0, *responses]))
    (dose,) = curve.solve(1 + target, extrapolate=False)
    return dose * curve.antiderivative()(dose)


@case(positive(4), normal(4))
def crank_nicolson_with_lapack(diffusivity, u):
    gtsv, nrm2 = linalg.get_lapack_funcs("gtsv", (u,)), linalg.get_blas_funcs("nrm2", (u,))
    for _ in range(2):
        right = u + 0.1 * diffusivity * np.convolve(u, [1, -2, 1], "same")
        *_, u, info = gtsv(-0.1 * diffusivity[1:], 1 + 0.2 * diffusivity, -0.1 * diffusivity[:-1], right)
        if info != 0:
            raise np.linalg.LinAlgError(info)
    return nrm2(u)


class Image(np.ndarray):
    def __new__(cls, pixels, gamma=2.2):
        image = np.array(pixels, dtype=float).view(cls)
        image.meta = {"gamma": gamma}
        return image

    def __array_finalize__(self, source):
        self.meta = dict(getattr(source, "meta", {}))

    def linear(self):
        return np.clip(self, 0, 1.2) ** self.meta["gamma"]


@case(positive(2, 2, 3), 2.2)
def white_balance(pixels, gamma):
    image = Image(pixels, gamma).linear()
    image /= image.mean(axis=(0, 1), keepdims=True)
    luminance = np.dot(image[..., ::-1], [0.11, 0.59, 0.3])
    return float(np.where(luminance > 1, luminance, 0.5).sum() + np.dstack([image, luminance]).var())


@case(0.6, 0.55)
def tennis_match_odds(serve, receive):
    @functools.cache
    def game(p, won=0, lost=0):
        match won, lost:
            case 3, 3:
                return p * p / (1 - 2 * p * (1 - p))
            case (4, _) | (_, 4):
                return float(won > lost)
        return p * game(p, won + 1, lost) + (1 - p) * game(p, won, lost=lost + 1)

    return game(serve) * game(receive) + game(serve) ** 2


@case(normal(6, 3))
def protein_superposition(atoms):
    model, reference = np.split(atoms - atoms.mean(0), 2)
    u, _, vt = linalg.svd(model.T @ reference + np.eye(3))
    u[:, -1] *= np.sign(linalg.det(u @ vt))
    b = np.diff(atoms[:4], axis=0)
    normals = np.cross(b[:-1], b[1:])
    dihedral = np.arctan2(linalg.norm(b[1]) * b[0] @ normals[1], np.vecdot(*normals))
    return np.sqrt(np.mean((model @ u @ vt - reference) ** 2)) + dihedral
