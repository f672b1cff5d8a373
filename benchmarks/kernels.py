"""Fifteen more plain NumPy functions, of the kinds that scientific code is full of, each returning a float64 scalar.

KERNELS is laid out as WORKLOADS is. In order: dense factorisations, products with column slices (gram_schmidt is
both), triangular updates, 3-D stencils, stacks of products with one shared matrix, histograms, and independent
iterations on small vectors. No function modifies its arguments.
"""

import math

import numpy as np

from benchmarks.workloads import workload


def lu(a):
    """Size of the factors of a diagonally dominant matrix, which needs no pivoting."""
    a = a.copy()
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return np.sum(a**2)


def cholesky(cov, noise):
    """Mean of a log-normal field, drawn through the Cholesky factor of its covariance."""
    n = len(cov)
    low = np.zeros((n, n))
    for j in range(n):
        pivot = cov[j, j]
        for k in range(j):
            pivot -= low[j, k] ** 2
        low[j, j] = math.sqrt(pivot)
        for i in range(j + 1, n):
            rest = cov[i, j]
            for k in range(j):
                rest -= low[i, k] * low[j, k]
            low[i, j] = rest / low[j, j]
    return np.mean(np.exp(low @ noise))


def gram_schmidt(a, target):
    """Distance of the orthonormalised columns from a target, plus the log of the volume that they span."""
    q = np.zeros_like(a)
    log_volume = 0.0
    for k in range(a.shape[1]):
        v = a[:, k] - q[:, :k] @ (q[:, :k].T @ a[:, k])
        length = np.linalg.norm(v)
        q[:, k] = v / length
        log_volume += np.log(length)
    return np.sum((q - target) ** 2) + log_volume


def arnoldi(a, start, steps):
    """Size of a matrix's projection on a Krylov space."""
    basis = np.zeros((len(a), steps + 1))
    h = np.zeros((steps + 1, steps))
    basis[:, 0] = start / np.linalg.norm(start)
    for k in range(steps):
        w = a @ basis[:, k]
        h[: k + 1, k] = basis[:, : k + 1].T @ w
        w -= basis[:, : k + 1] @ h[: k + 1, k]
        h[k + 1, k] = np.linalg.norm(w)
        basis[:, k + 1] = w / h[k + 1, k]
    return np.sum(h**2)


def trmm(low, b):
    """Size of the product of a lower triangle and a matrix, formed in place from the last row up."""
    b = b.copy()
    n, m = b.shape
    for i in range(n - 1, -1, -1):
        for j in range(m):
            b[i, j] *= low[i, i]
        for k in range(i):
            for j in range(m):
                b[i, j] += low[i, k] * b[k, j]
    return np.sum(b**2)


def forward_substitution(low, y):
    """Negative log-density of a Gaussian with a given Cholesky factor, up to a constant."""
    z = np.zeros_like(y)
    for i in range(len(y)):
        z[i] = (y[i] - np.dot(low[i, :i], z[:i])) / low[i, i]
    return 0.5 * np.dot(z, z) + np.sum(np.log(np.diag(low)))


def nussinov(score):
    """Best total score of nested pairs in a chain."""
    n = len(score)
    best = np.zeros((n, n))
    for i in range(n - 2, -1, -1):
        for j in range(i + 1, n):
            best[i, j] = best[i + 1, j - 1] + score[i, j]
            for k in range(i, j):
                best[i, j] = max(best[i, j], best[i, k] + best[k + 1, j])
    return best[0, n - 1]


def acoustic(u0, courant, steps):
    """Energy of a 3-D pressure field after leapfrog steps, written with slices."""
    old, u = u0.copy(), u0.copy()
    c2 = courant[1:-1, 1:-1, 1:-1] ** 2
    for _ in range(steps):
        lap = (
            u[2:, 1:-1, 1:-1]
            + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1]
            + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:]
            + u[1:-1, 1:-1, :-2]
            - 6.0 * u[1:-1, 1:-1, 1:-1]
        )
        new = u.copy()
        new[1:-1, 1:-1, 1:-1] = 2.0 * u[1:-1, 1:-1, 1:-1] - old[1:-1, 1:-1, 1:-1] + c2 * lap
        old, u = u, new
    return np.sum(u**2)


def allen_cahn(u0, mobility, dt, steps):
    """Order of a 3-D phase field after explicit steps, written with scalar loops."""
    u, new = u0.copy(), u0.copy()
    nx, ny, nz = u.shape
    for _ in range(steps):
        for i in range(1, nx - 1):
            for j in range(1, ny - 1):
                for k in range(1, nz - 1):
                    here = u[i, j, k]
                    around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
                    around += u[i, j, k - 1] + u[i, j, k + 1]
                    new[i, j, k] = here + dt * (mobility * (around - 6.0 * here) + here - here**3)
        u, new = new, u
    return np.mean(u**2)


def covariances(transition, covs, noise):
    """Size of many tracks' covariances after one prediction with the same model."""
    predicted = np.empty_like(covs)
    for k in range(len(covs)):
        predicted[k] = transition @ covs[k] @ transition.T + noise
    return np.sum(predicted**2)


def spectral_elements(u, derivative, weights):
    """Area of a surface given on square elements that share a differentiation matrix."""
    ux = derivative @ u
    uy = u @ derivative.T
    return np.sum(np.outer(weights, weights) * np.sqrt(1.0 + ux**2 + uy**2))


def reweighting(theta, features, mass, observed):
    """Poisson deviance, up to a constant, of a histogram of reweighted events."""
    weights = np.exp(features @ theta)
    expected, _ = np.histogram(mass, bins=len(observed), range=(0.0, 1.0), weights=weights)
    return np.sum(expected - observed * np.log(expected))


def cloud_in_cell(positions, masses, cells):
    """Variance of the density that particles in the unit square deposit on a periodic grid."""
    density = np.zeros((cells, cells))
    for p in range(len(masses)):
        x, y = positions[p, 0] * cells, positions[p, 1] * cells
        i, j = int(x), int(y)
        fx, fy = x - i, y - j
        density[i, j] += masses[p] * (1.0 - fx) * (1.0 - fy)
        density[(i + 1) % cells, j] += masses[p] * fx * (1.0 - fy)
        density[i, (j + 1) % cells] += masses[p] * (1.0 - fx) * fy
        density[(i + 1) % cells, (j + 1) % cells] += masses[p] * fx * fy
    return np.var(density)


def rotate(rotation, point):
    """By Rodrigues' formula."""
    angle = np.linalg.norm(rotation)
    axis = rotation / angle
    along = np.dot(axis, point) * axis
    return along + np.cos(angle) * (point - along) + np.sin(angle) * np.cross(axis, point)


def reprojection(cameras, points, seen, pixels):
    """Squared error of a bundle adjustment. A camera is a rotation, a centre, a focal length and a distortion."""
    error = 0.0
    for k in range(len(seen)):
        camera, point = cameras[seen[k, 0]], points[seen[k, 1]]
        local = rotate(camera[:3], point - camera[3:6])
        image = local[:2] / local[2]
        residual = camera[6] * (1.0 + camera[7] * np.dot(image, image)) * image - pixels[k]
        error += np.dot(residual, residual)
    return error


def soap_bubble(vertices, faces, pressure):
    """Surface energy of a triangulated film, less the work of the pressure inside it."""
    area, volume = 0.0, 0.0
    for face in faces:
        a, b, c = vertices[face[0]], vertices[face[1]], vertices[face[2]]
        normal = np.cross(b - a, c - a)
        area += 0.5 * np.linalg.norm(normal)
        volume += np.dot(a, normal) / 6.0
    return area - pressure * volume


def _covariance(g, n):
    return np.cov(g.normal(size=(n, 3 * n)))


def _bundle(g, cameras, points, sightings):
    centres = g.normal((0.0, 0.0, -10.0), 1.0, (cameras, 3))
    lenses = g.normal((1.0, 0.0), 0.05, (cameras, 2))
    return (
        np.hstack([g.normal(0, 0.1, (cameras, 3)), centres, lenses]),
        g.normal(size=(points, 3)),
        g.integers(0, (cameras, points), (sightings, 2)),
        g.normal(0, 0.2, (sightings, 2)),
    )


def _torus(g, side):
    """Vertices, slightly shaken, and faces."""
    u, v = 2.0 * np.pi / side * np.indices((side, side)).reshape(2, -1)
    vertices = np.stack([(2.0 + np.cos(v)) * np.cos(u), (2.0 + np.cos(v)) * np.sin(u), np.sin(v)], axis=1)
    a = np.arange(side * side).reshape(side, side)
    b, c, d = np.roll(a, -1, 0), np.roll(a, (-1, -1), (0, 1)), np.roll(a, -1, 1)
    return vertices + g.normal(0, 0.005, vertices.shape), np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)


KERNELS = dict(
    [
        workload(lu, (0,), lambda g: (np.eye(200) + g.uniform(-1.0, 1.0, (200, 200)) / 200,)),
        workload(cholesky, (0, 1), lambda g: (_covariance(g, 200), g.normal(size=200))),
        workload(gram_schmidt, (0,), lambda g: (g.normal(size=(300, 100)), g.normal(0, 0.1, (300, 100)))),
        workload(arnoldi, (0, 1), lambda g: (g.normal(0, 0.05, (300, 300)), g.normal(size=300), 40)),
        workload(trmm, (0, 1), lambda g: (np.tril(g.normal(size=(180, 180))), g.normal(size=(180, 120)))),
        workload(
            forward_substitution,
            (0, 1),
            lambda g: (np.eye(800) + np.tril(g.normal(0, 0.02, (800, 800))), g.normal(size=800)),
        ),
        workload(nussinov, (0,), lambda g: (g.normal(size=(120, 120)),)),
        workload(acoustic, (0, 1), lambda g: (g.normal(size=(32, 32, 32)), g.uniform(0.3, 0.5, (32, 32, 32)), 20)),
        workload(allen_cahn, (0, 1), lambda g: (g.uniform(-1.0, 1.0, (24, 24, 24)), 0.5, 0.1, 20)),
        workload(
            covariances,
            (0, 1, 2),
            lambda g: (
                np.eye(9) + g.normal(0, 0.1, (9, 9)),
                np.array([_covariance(g, 9) for _ in range(2000)]),
                0.1 * np.eye(9),
            ),
        ),
        workload(
            spectral_elements,
            (0, 1),
            lambda g: (g.normal(size=(1000, 16, 16)), g.normal(0, 0.25, (16, 16)), g.uniform(0.5, 1.0, 16)),
        ),
        workload(
            reweighting,
            (0,),
            lambda g: (g.normal(0, 0.2, 4), g.normal(size=(200_000, 4)), g.random(200_000), g.poisson(2000, 100)),
        ),
        workload(cloud_in_cell, (0, 1), lambda g: (g.random((100_000, 2)), g.uniform(0.5, 1.5, 100_000), 64)),
        workload(reprojection, (0, 1), lambda g: _bundle(g, 50, 2000, 12_000)),
        workload(soap_bubble, (0, 2), lambda g: (*_torus(g, 90), 0.5)),
    ]
)
