"""Find the shape of a hanging elastic chain by Newton-CG, with Hessian-vector products and no Hessian."""

import numpy as np

import ast2grad as ag

LINKS, STIFFNESS, WEIGHT = 30, 400.0, 0.3


def energy(free):
    """`free` holds the joints between two fixed ends, one unit apart."""
    joints = np.zeros((LINKS + 1, 2))
    joints[1:-1] = free
    joints[-1, 0] = 1.0
    total = 0.0
    for i in range(LINKS):
        length = np.sqrt(np.sum((joints[i + 1] - joints[i]) ** 2))
        total += 0.5 * STIFFNESS * (length - 1.1 / LINKS) ** 2 + WEIGHT * joints[i, 1]
    return total


def newton_step(product, gradient):
    """Solve H step = -gradient by conjugate gradients, stopping early where the curvature is not positive."""
    step, residual = np.zeros_like(gradient), -gradient
    direction, size = residual, np.linalg.norm(gradient)
    while np.linalg.norm(residual) > min(0.1, np.sqrt(size)) * size:
        curved = product(direction)
        if np.vdot(direction, curved) <= 0:
            return step if step.any() else -gradient
        length = np.vdot(residual, residual) / np.vdot(direction, curved)
        step, previous, residual = step + length * direction, residual, residual - length * curved
        direction = residual + np.vdot(residual, residual) / np.vdot(previous, previous) * direction
    return step


def main():
    along = np.linspace(0, 1, LINKS + 1)[1:-1]
    free = np.column_stack([along, -2 * along * (1 - along)])
    value_and_grad, hvp = ag.value_and_grad(energy), ag.hvp(energy)
    for iteration in range(40):
        value, gradient = value_and_grad(free)
        print(f"iteration {iteration:2}: energy {value:.10f}, gradient norm {np.linalg.norm(gradient):.1e}")
        if np.linalg.norm(gradient) < 1e-6:
            break
        step = newton_step(lambda v, at=free: hvp(at, v), gradient)
        while energy(free + step) > value:
            step /= 2
        free = free + step
    assert np.linalg.norm(gradient) < 1e-6
    print(f"the middle of the chain sags by {-free[:, 1].min():.4f}")


if __name__ == "__main__":
    main()
