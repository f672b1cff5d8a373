"""Programs that leave the numerical work to SciPy."""

import numpy as np
import scipy.constants
import scipy.linalg as sla
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from scipy import integrate, interpolate, ndimage, optimize, signal, special, stats
from scipy.spatial import ConvexHull, cKDTree, distance
from scipy.spatial.transform import Rotation

from tests.programs.cases import case, definite, normal, positive


@case(0.3, 0.7)
def luminosity_distance(matter, hubble):
    def inverse(z):
        return 1 / np.sqrt(matter * (1 + z) ** 3 + 1 - matter)

    comoving, _ = integrate.quad(inverse, 0, 1.5)
    return 5 * np.log10(2.5 * scipy.constants.c / 1e5 / hubble * comoving) + 25


@case(10.4, 1.1)
def implied_volatility(price, maturity):
    def call(sigma, s=100, k=100, r=0.03):
        d1 = (np.log(s / k) + (r + sigma**2 / 2) * maturity) / (sigma * np.sqrt(maturity))
        return s * stats.norm.cdf(d1) - k * np.exp(-r * maturity) * stats.norm.cdf(d1 - sigma * np.sqrt(maturity))

    return optimize.brentq(lambda sigma: call(sigma) - price, 0.01, 2, xtol=1e-14)


@case(np.array([1.1, 0.3, 2.0]))
def oral_dose_exposure(theta):
    ka, ke, volume = theta

    def rhs(t, y, dose_rate):
        return [dose_rate - ka * y[0], ka * y[0] - ke * y[1]]

    times = np.linspace(0, 1, 5)
    sol = integrate.solve_ivp(rhs, (0, 1), [1, 0], t_eval=times, args=(0.1,), method="DOP853", rtol=1e-9, atol=1e-9)
    return integrate.simpson(sol.y[1] / volume, x=sol.t)


@case(normal(20), 0.3)
def butterworth_envelope(x, cutoff):
    b, a = signal.butter(2, cutoff)
    return np.abs(signal.hilbert(signal.filtfilt(b, a, signal.detrend(x)))).mean()


@case(positive(5))
def spline_airfoil(thickness):
    chord = np.linspace(0, 1, 5)
    spline = interpolate.CubicSpline(chord, thickness, bc_type="natural")
    fine = np.linspace(0, 1, 9)
    monotone = interpolate.PchipInterpolator(chord, thickness)
    return spline.integrate(0, 1) + np.mean(spline(fine, 2) ** 2) / 100 + monotone(0.4)


@case(positive(6))
def groundwater_head(conductivity):
    faces = stats.hmean(np.vstack([conductivity[:-1], conductivity[1:]]))
    a = sp.diags([-faces, np.r_[faces, 0] + np.r_[0, faces], -faces], [-1, 0, 1], format="lil")
    a[0, :] = 0
    a[0, 0] = 1.0
    return spla.spsolve(a.tocsr(), np.full(6, 0.1))[-1]


@case(normal(2, 2), 0.2)
def discrete_regulator(a, dt):
    block = sla.expm(np.block([[a, np.array([[0.0], [1.0]])], [np.zeros((1, 3))]]) * dt)
    ad, bd = block[:2, :2], block[:2, 2:]
    p = sla.solve_discrete_are(ad, bd, np.eye(2), np.eye(1))
    gain = sla.solve(bd.T @ p @ bd + 1, bd.T @ p @ ad, assume_a="pos")
    return np.log(np.trace(sla.solve_discrete_lyapunov(ad - bd @ gain, np.eye(2))))


@case(normal(3), normal(4, 3))
def pose_residual(rotvec, points):
    rotation = Rotation.from_rotvec(rotvec) * Rotation.from_euler("z", 30, degrees=True)
    return np.sum((rotation.apply(points) - points[::-1]) ** 2) + rotation.magnitude()


@case(1.4, 2.0, positive(6))
def censored_survival(shape, scale, times):
    observed = np.array([1, 1, 0, 1, 0, 1], bool)
    model = stats.weibull_min(shape, scale=scale)
    prior = stats.gamma.logpdf(shape, a=2) + stats.lognorm(s=0.5).logpdf(scale)
    return -(model.logpdf(times[observed]).sum() + model.logsf(times[~observed]).sum() + prior) + model.median()


@case(normal(7, 2))
def hull_and_neighbours(points):
    hull = ConvexHull(points)
    nearest, _ = cKDTree(points).query(points, k=2)
    return hull.volume / hull.area + nearest[:, 1].mean() + distance.pdist(points, "cosine").mean()


@case(positive(5, 5), 0.8)
def blob_centroid(image, sigma):
    smooth = ndimage.gaussian_filter(image, sigma)
    edges = np.hypot(ndimage.sobel(smooth, 0), ndimage.sobel(smooth, 1))
    row, column = ndimage.center_of_mass(edges)
    return row * column + ndimage.maximum_filter(image, size=2).mean()


@case(definite(3), positive(3))
def modal_frequencies(stiffness, masses):
    w2, modes = sla.eigh((stiffness + stiffness.T) / 2, np.diag(masses))
    participation = (modes.T @ masses) ** 2
    return participation @ np.sqrt(w2) + sla.norm(sla.sqrtm(stiffness), 2)


@case(1.2, 0.4)
def coil_and_fibre(radius, z):
    m = 4 * radius * 0.5 / ((radius + 0.5) ** 2 + z**2)
    field = special.ellipk(m) + (radius**2 - 0.25 - z**2) / ((radius - 0.5) ** 2 + z**2) * special.ellipe(m)
    mode = special.jv(1, radius) / special.j0(radius) - special.kv(1, z) / special.k0(z)
    return field + mode + special.lambertw(z).real + special.voigt_profile(z, radius, 0.3) + special.exp1(z)


@case(np.array([0.45, 0.68, 0.85, 0.93, 1.02]))
def michaelis_menten_fit(rates):
    substrate = np.array([0.5, 1.0, 2.0, 3.0, 5.0])

    def model(s, vmax, km):
        return vmax * s / (km + s)

    def jacobian(s, vmax, km):
        return np.column_stack([s / (km + s), -vmax * s / (km + s) ** 2])

    popt, _ = optimize.curve_fit(model, substrate, rates, p0=[1, 1], jac=jacobian, xtol=1e-15, ftol=1e-15)
    return popt[0] / popt[1]


@case(normal(8), normal(8, seed=1))
def summary_statistics(x, y):
    fit = stats.linregress(x, y)
    t = stats.ttest_ind(x, y, equal_var=False)
    density = stats.gaussian_kde(x)(0.2)[0]
    return fit.slope + fit.stderr + t.statistic + stats.skew(x) + stats.pearsonr(x, y)[0] + density
