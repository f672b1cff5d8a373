"""Refine cameras and points from noisy photographs, by least squares with a sparse Jacobian."""

import numpy as np
from scipy.optimize import least_squares

import ast2grad as ag

CAMERAS, POINTS, VIEWS = 12, 300, 4  # Each point is in that many photographs.
FOCAL_LENGTH, NOISE = 800.0, 0.5  # In pixels.


def project(camera, point):
    """A camera is a rotation vector, for Rodrigues' formula, and then a translation."""
    angle = np.linalg.norm(camera[:3])
    axis = camera[:3] / angle
    turned = np.cos(angle) * point + np.sin(angle) * np.cross(axis, point) + (1 - np.cos(angle)) * (axis @ point) * axis
    seen = turned + camera[3:]
    return FOCAL_LENGTH * seen[:2] / seen[2]


def residuals(unknowns, known, camera_of, point_of, pixels):
    """The first two cameras are `known`, which fixes the scene's place and scale."""
    cameras = np.concatenate([known, unknowns[3 * POINTS :].reshape(-1, 6)])
    points = unknowns[: 3 * POINTS].reshape(-1, 3)
    return np.ravel(ag.vmap(project)(cameras[camera_of], points[point_of]) - pixels)


def main():
    rng = np.random.default_rng(0)
    points, cameras = rng.uniform(-1, 1, (POINTS, 3)), rng.normal([0, 0, 0, 0, 0, 5], 0.1, (CAMERAS, 6))
    cameras[:, 1] += rng.permutation(np.linspace(-1.2, 1.2, CAMERAS))
    point_of = np.repeat(np.arange(POINTS), VIEWS)
    camera_of = np.concatenate([rng.choice(CAMERAS, VIEWS, replace=False) for _ in range(POINTS)])
    pixels = rng.normal(ag.vmap(project)(cameras[camera_of], points[point_of]), NOISE)

    truth, data = np.concatenate([points, cameras[2:]], None), (cameras[:2], camera_of, point_of, pixels)
    guess = rng.normal(truth, 0.1)
    fit = least_squares(residuals, guess, ag.jacobian(residuals, sparse=True), x_scale="jac", args=data)
    noise = np.sqrt(2 * fit.cost / (pixels.size - truth.size))
    print(f"the Jacobian keeps {fit.jac.nnz} of {pixels.size} x {truth.size} entries")
    print(
        f"the pixels were off by {np.std(residuals(guess, *data)):.1f}, and {fit.njev} Jacobians later by {noise:.2f}"
    )
    print(f"the largest error in the scene is {np.abs(fit.x - truth).max():.3f}")
    assert fit.success and fit.jac.nnz <= 9 * pixels.size
    assert abs(noise - NOISE) < 0.1 * NOISE and np.abs(fit.x - truth).max() < 0.05


if __name__ == "__main__":
    main()
