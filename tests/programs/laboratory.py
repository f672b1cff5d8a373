"""Analysis scripts that lean on less common parts of SciPy and NumPy."""

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from numpy.polynomial import Chebyshev
from scipy import fft, integrate, interpolate, linalg, ndimage, optimize, signal, spatial, special, stats
from scipy.cluster import hierarchy, vq
from scipy.sparse import csgraph

from tests.programs.cases import case, normal, positive


@case(np.exp(-((np.linspace(-3, 3, 15) - 0.1) ** 2)) + 0.02 * normal(15))
def chromatogram_peak(trace):
    smooth = signal.savgol_filter(trace, 5, 2)
    peaks, properties = signal.find_peaks(smooth, prominence=0.3)
    widths = signal.peak_widths(smooth, peaks, rel_height=0.5)[0]
    return properties["prominences"][0] * widths[0]


@case(positive(6))
def road_network_travel_time(times):
    rows, columns = [0, 0, 1, 1, 2, 3], [1, 2, 2, 3, 3, 4]
    graph = sp.csr_matrix((times, (rows, columns)), shape=(5, 5))
    shortest = csgraph.dijkstra(graph, directed=False, indices=0)
    return shortest.sum() + csgraph.minimum_spanning_tree(graph).sum()


@case(normal(4, 2), normal(4, 2, seed=1))
def tracking_assignment(tracks, detections):
    cost = spatial.distance_matrix(tracks, detections)
    rows, columns = optimize.linear_sum_assignment(cost)
    return cost[rows, columns].sum() + spatial.procrustes(tracks, detections[columns])[2]


@case(normal(7, 2), normal(7))
def rainfall_map(stations, rain):
    where = stations.mean(axis=0, keepdims=True)
    linear = interpolate.griddata(stations, rain, where, method="linear")
    radial = interpolate.RBFInterpolator(stations, rain, kernel="thin_plate_spline")(where + 0.1)
    return (linear * radial).item()


@case(positive(3, 4), 0.4)
def engine_table(torque, throttle):
    table = interpolate.RegularGridInterpolator((np.linspace(0, 1, 3), np.arange(4.0)), torque)
    spline = interpolate.RectBivariateSpline(np.linspace(0, 1, 3), np.arange(4.0), torque, kx=2, ky=2)
    return table([throttle, 1.3])[0] + spline.ev(throttle, 2.2)


@case(3.0, 0.4)
def step_overshoot(omega, zeta):
    system = signal.TransferFunction([omega**2], [1, 2 * zeta * omega, omega**2])
    _, y = signal.step(system, T=np.linspace(0, 2, 8))
    _, magnitude, _ = signal.bode(system, w=[1.0, 3.0])
    return y.max() + magnitude[1]


@case(normal(32))
def band_power(eeg):
    sos = signal.cheby1(2, 1, [4, 12], btype="bandpass", fs=64, output="sos")
    frequencies, density = signal.welch(signal.sosfilt(sos, eeg), fs=64, nperseg=16)
    cepstrum = fft.dct(np.log(density + 1), norm="ortho")
    return integrate.trapezoid(density, frequencies) + cepstrum[1] + signal.medfilt(eeg, 3).std()


@case(0.4, 30.0)
def stiff_reactor(k1, k2):
    def rates(t, c):
        return [-k1 * c[0], k1 * c[0] - k2 * c[1]]

    def jacobian(t, c):
        return [[-k1, 0], [k1, -k2]]

    return integrate.solve_ivp(rates, [0, 0.02], [1, 0.01], method="LSODA", jac=jacobian, rtol=1e-11, atol=1e-13).y[
        1, -1
    ]


@case(10.0, 0.7)
def projectile_range(speed, angle):
    def landing(t, y):
        return y[1]

    landing.terminal, landing.direction = True, -1
    y0 = [0, 1, speed * np.cos(angle), speed * np.sin(angle)]
    flight = integrate.solve_ivp(lambda t, y: [y[2], y[3], 0, -9.81], (0, 5), y0, events=landing, dense_output=True)
    return flight.y_events[0][0, 0] + flight.sol(flight.t_events[0][0] / 2)[1]


@case(normal(8, 2))
def cluster_compactness(points):
    white = vq.whiten(points)
    centres, labels = vq.kmeans2(white, white[:2], iter=2, minit="matrix")
    tree = hierarchy.linkage(points, "average")
    return np.sum((white - centres[labels]) ** 2) + tree[-1, 2]


@case(0.4, np.array([0.3, 0.6, 0.8]))
def gaussian_copula(rho, u):
    z = stats.norm.ppf(u)
    joint = stats.multivariate_normal(mean=[0, 0], cov=[[1, rho], [rho, 1]]).logpdf(np.c_[z, z[::-1]])
    tail = stats.t.ppf(u[0], df=4) * stats.beta.cdf(u[1], 2, 3) + stats.poisson.pmf(2, 3 * rho)
    return joint.sum() + tail + stats.entropy(u, u[::-1]) + stats.wasserstein_distance(u, z)


@case(positive(6))
def quantum_well(potential):
    energies = linalg.eigh_tridiagonal(2 + potential, -np.ones(5), select="i", select_range=(0, 1))[0]
    h = sp.diags([-np.ones(5), 2 + potential, -np.ones(5)], [-1, 0, 1], format="csc")
    psi = spla.expm_multiply(-0.3j * h, np.eye(6)[2])
    return np.diff(energies)[0] + abs(psi[3]) ** 2


@case(normal(6))
def yule_walker(x):
    r = signal.correlate(x, x, mode="full")[5:] / 6
    phi = linalg.solve_toeplitz(r[:2], r[1:3])
    companion = linalg.companion(np.r_[1, -phi])
    return np.abs(linalg.eigvals(companion)).max() + linalg.det(linalg.circulant(r[:3]))


@case(1.3)
def chebyshev_surrogate(a):
    series = Chebyshev.interpolate(lambda x: np.exp(a * x) - 2, 5, domain=[0, 1])
    roots = series.roots()
    root = roots[np.argmin(np.abs(roots - 0.5))].real
    nodes, weights = special.roots_hermite(4)
    return root * series.deriv()(root) + weights @ np.cos(a * nodes) + optimize.newton(lambda x: x**3 - a, 1, tol=1e-14)


@case(positive(5, 5))
def cell_intensities(image):
    labels, count = ndimage.label(image > 1.0)
    index = np.arange(1, count + 1)
    totals = ndimage.sum_labels(image, labels, index)
    background = ndimage.median_filter(image, 3) + ndimage.grey_opening(image, size=(2, 2))
    return totals @ ndimage.mean(image, labels, index) + background.var() + ndimage.maximum(image, labels, 1)


@case(positive(8))
def robust_summary(x):
    transformed = stats.boxcox(x, 0.3)
    spread = stats.median_abs_deviation(x, scale="normal") + stats.iqr(x) + stats.trim_mean(transformed, 0.2)
    loc, scale = stats.norm.fit(x)
    return spread + loc * scale + stats.theilslopes(x).slope + stats.circmean(x) + stats.zscore(x)[0]


@case(1.5)
def fin_temperature(m):
    def rhs(x, y):
        return np.vstack((y[1], m * y[0]))

    def ends(a, b):
        return np.array([a[0] - 1, b[1]])

    def rhs_slopes(x, y):
        return np.multiply.outer([[0, 1], [m, 0]], np.ones_like(x))

    def end_slopes(a, b):
        return np.diag([1.0, 0]), np.diag([0, 1.0])

    x = np.linspace(0, 1, 5)
    solution = integrate.solve_bvp(rhs, ends, x, np.ones((2, 5)), fun_jac=rhs_slopes, bc_jac=end_slopes, tol=0.1)
    return solution.sol(1.0)[0]
