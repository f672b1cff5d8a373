"""The kernels, rewritten to suit JAX.

A loop that a library routine computes is that routine, other loops are vectorised wherever the dependencies allow,
and what remains is a scan.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular


def lu(a):
    # LAPACK finds no row to swap in a diagonally dominant matrix.
    return jnp.sum(lax.linalg.lu(a)[0] ** 2)


def cholesky(cov, noise):
    # The loops read the lower triangle alone, so the whole gradient belongs there.
    mirrored = jnp.where(jnp.tri(len(cov), dtype=bool), cov, cov.T)
    return jnp.mean(jnp.exp(lax.linalg.cholesky(mirrored, symmetrize_input=False) @ noise))


def gram_schmidt(a, target):
    # Cholesky QR is faster than Householder's, and loses no more accuracy than classical Gram-Schmidt.
    low = jnp.linalg.cholesky(a.T @ a)
    q = lax.linalg.triangular_solve(low, a, lower=True, transpose_a=True)
    return jnp.sum((q - target) ** 2) + jnp.sum(jnp.log(jnp.diag(low)))


def arnoldi(a, start, steps):
    # The basis is kept as rows. Those still to come are zero, so they need no mask.
    def step(carry, k):
        basis, v = carry
        basis = basis.at[k].set(v)
        w = a @ v
        h = basis @ w
        w -= h @ basis
        square = w @ w
        return (basis, w * lax.rsqrt(square)), h @ h + square

    first = jnp.zeros((steps, len(a))), start / jnp.linalg.norm(start)
    return jnp.sum(lax.scan(step, first, jnp.arange(steps))[1])


def trmm(low, b):
    return jnp.sum((jnp.tril(low) @ b) ** 2)


def forward_substitution(low, y):
    z = solve_triangular(low, y, lower=True)
    return 0.5 * z @ z + jnp.sum(jnp.log(jnp.diag(low)))


def nussinov(score):
    # One diagonal per step: row d of `table` holds best[i, i + d]. The splits are searched without derivatives, so
    # that the backward pass follows the winners alone.
    n = len(score)
    i = np.arange(n)
    pairs = score[i, np.minimum(i + i[1:, None], n - 1)]

    def search(carry, x):
        (table, rests), (d, pair) = carry, x
        rests = jnp.roll(rests.at[-1].set(table[d - 1]), (1, -1), (0, 1))  # What is left of each split.
        splits = table + rests
        paired = jnp.roll(table[jnp.maximum(d - 2, 0)], -1) + pair
        split = jnp.max(splits, axis=0)
        where = jnp.min(jnp.where(splits == split, i[:, None], n), axis=0)
        return (table.at[d].set(jnp.maximum(paired, split)), rests), (paired > split, where)

    def follow(table, x):
        d, pair, is_paired, k = x
        paired = jnp.roll(table[jnp.maximum(d - 2, 0)], -1) + pair
        split = table[k, i] + table[d - 1 - k, (i + k + 1) % n]
        return table.at[d].set(jnp.where(is_paired, paired, split)), None

    zeros = jnp.zeros((n, n))
    _, choices = lax.scan(search, (zeros, jnp.full((n, n), -jnp.inf)), (i[1:], lax.stop_gradient(pairs)))
    return lax.scan(follow, zeros, (i[1:], pairs, *choices))[0][-1, 0]


def _laplacian(u):
    p = jnp.pad(u, 1)
    around = p[2:, 1:-1, 1:-1] + p[:-2, 1:-1, 1:-1] + p[1:-1, 2:, 1:-1] + p[1:-1, :-2, 1:-1]
    return around + p[1:-1, 1:-1, 2:] + p[1:-1, 1:-1, :-2] - 6.0 * u


def acoustic(u0, courant, steps):
    c2 = jnp.pad(courant[1:-1, 1:-1, 1:-1] ** 2, 1)  # A zero speed holds the boundary.

    def step(_, carry):
        old, u = carry
        return u, 2.0 * u - old + c2 * _laplacian(u)

    return jnp.sum(lax.fori_loop(0, steps, step, (u0, u0))[1] ** 2)


def allen_cahn(u0, mobility, dt, steps):
    rate = jnp.pad(jnp.full([n - 2 for n in u0.shape], dt), 1)

    def step(_, u):
        return u + rate * (mobility * _laplacian(u) + u - u**3)

    return jnp.mean(lax.fori_loop(0, steps, step, u0) ** 2)


def covariances(transition, covs, noise):
    # Transposed, each stack of products is one tall product.
    return jnp.sum((jnp.swapaxes(covs @ transition.T, 1, 2) @ transition.T + noise.T) ** 2)


def spectral_elements(u, derivative, weights):
    return jnp.sum(jnp.outer(weights, weights) * jnp.sqrt(1.0 + (derivative @ u) ** 2 + (u @ derivative.T) ** 2))


def reweighting(theta, features, mass, observed):
    # Equal bins need none of the search that jnp.histogram makes.
    bins = len(observed)
    index = jnp.minimum((mass * bins).astype(jnp.int32), bins - 1)
    weights = jnp.where((mass >= 0.0) & (mass <= 1.0), jnp.exp(features @ theta), 0.0)
    expected = jnp.zeros(bins).at[index].add(weights)
    return jnp.sum(expected - observed * jnp.log(expected))


def cloud_in_cell(positions, masses, cells):
    x, y = positions.T * cells
    i, j = x.astype(jnp.int32), y.astype(jnp.int32)
    fx, fy = x - i, y - j
    density = jnp.zeros(cells * cells)
    for row, wx in (i, 1.0 - fx), ((i + 1) % cells, fx):
        for column, wy in (j, 1.0 - fy), ((j + 1) % cells, fy):
            density = density.at[row * cells + column].add(masses * wx * wy, mode="promise_in_bounds")
    return jnp.var(density)


def reprojection(cameras, points, seen, pixels):
    # Each camera's rotation becomes a matrix once, rather than at each sighting.
    angle = jnp.linalg.norm(cameras[:, :3], axis=1)[:, None, None]
    turn = jnp.cross(jnp.eye(3), cameras[:, None, :3]) / angle
    matrices = jnp.eye(3) + jnp.sin(angle) * turn + (1.0 - jnp.cos(angle)) * (turn @ turn)
    camera = cameras[seen[:, 0]]
    local = jnp.sum(matrices[seen[:, 0]] * (points[seen[:, 1]] - camera[:, 3:6])[:, None], axis=2)
    image = local[:, :2] / local[:, 2:]
    scale = camera[:, 6] * (1.0 + camera[:, 7] * jnp.sum(image**2, axis=1))
    return jnp.sum((scale[:, None] * image - pixels) ** 2)


def soap_bubble(vertices, faces, pressure):
    a, b, c = (vertices[corner] for corner in faces.T)
    normal = jnp.cross(b - a, c - a)
    return 0.5 * jnp.sum(jnp.linalg.norm(normal, axis=1)) - pressure * jnp.sum(a * normal) / 6.0
