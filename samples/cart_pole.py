"""Swing a pole up on a cart with the least effort, by collocation with a sparse Jacobian and sparse Hessians."""

import sys

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import NonlinearConstraint, minimize

import ast2grad as ag

STEPS, DURATION = 50, 2.0
CART, POLE, LENGTH, GRAVITY = 1.0, 0.3, 0.5, 9.81
DT, GOAL = DURATION / STEPS, np.array([1.0, np.pi, 0.0, 0.0])


def rates(state, force):
    _, angle, speed, spin = state
    s, c = np.sin(angle), np.cos(angle)
    mass = CART + POLE * s**2
    push = LENGTH * POLE * s * spin**2 + force
    turn = -(push * c + (CART + POLE) * GRAVITY * s) / (LENGTH * mass)
    return np.array([speed, spin, (push + POLE * GRAVITY * c * s) / mass, turn])


def split(z):
    knots = z.reshape(STEPS + 1, 5)
    return knots[:, :4], knots[:, 4]


def defects(z):
    """Hermite-Simpson's rule for each step, then the two ends. All are zero on a path that the cart can take."""
    states, forces = split(z)
    out = []
    for k in range(STEPS):
        first, last = rates(states[k], forces[k]), rates(states[k + 1], forces[k + 1])
        halfway = 0.5 * (states[k] + states[k + 1]) + DT / 8 * (first - last)
        middle = rates(halfway, 0.5 * (forces[k] + forces[k + 1]))
        out.append(states[k + 1] - states[k] - DT / 6 * (first + 4 * middle + last))
    out += [states[0], states[-1] - GOAL]
    return np.concatenate(out)


def effort(z):
    return np.trapezoid(split(z)[1] ** 2, dx=DT)


def weighted_defects(z, multipliers):
    return multipliers @ defects(z)


def plot(file, states, forces):
    import matplotlib.pyplot as plt

    figure, (scene, control) = plt.subplots(1, 2, figsize=(6, 3), width_ratios=(3, 2), layout="constrained")
    times, colours = np.linspace(0, DURATION, STEPS + 1), plt.cm.viridis(np.linspace(0, 0.9, STEPS + 1))
    x, y = states[:, 0] + LENGTH * np.sin(states[:, 1]), -LENGTH * np.cos(states[:, 1])
    scene.plot(x, y, color="0.8")
    for k in range(0, STEPS + 1, 2):
        scene.plot([states[k, 0], x[k]], [0, y[k]], "o-", color=colours[k], markevery=[1], markersize=4, linewidth=1)
    scene.set(aspect="equal", adjustable="datalim", xlabel="position (m)", ylabel="height (m)")
    control.scatter(times, forces, 10, colours)
    control.set(xlabel="time (s)", ylabel="force (N)")
    figure.savefig(file)


def main():
    guess = np.outer(np.linspace(0, 1, STEPS + 1), [*GOAL, 0]).ravel()
    jacobian = ag.jacobian(defects, sparse=True)
    physics = NonlinearConstraint(defects, 0, 0, jacobian, ag.hessian(weighted_defects, sparse=True))
    best = minimize(
        effort, guess, (), "trust-constr", ag.grad(effort), ag.hessian(effort, sparse=True), constraints=physics
    )
    matrix = jacobian(best.x)
    print(f"the Jacobian keeps {matrix.nnz} of {matrix.shape[0]} x {matrix.shape[1]} entries")
    print(f"effort {best.fun:.4f} after {best.nit} iterations, with defects up to {best.constr_violation:.0e}")
    assert best.success and best.constr_violation < 1e-8 and best.optimality < 1e-6 and matrix.nnz < 10 * len(guess)

    states, forces = split(best.x)
    times = np.linspace(0, DURATION, STEPS + 1)
    replay = solve_ivp(lambda t, state: rates(state, np.interp(t, times, forces)), times[[0, -1]], states[0], rtol=1e-9)
    miss = np.abs(replay.y[:, -1] - GOAL).max()
    print(f"under these forces, an ODE solver ends within {miss:.0e} of the goal")
    assert miss < 0.02
    if sys.argv[1:]:
        plot(sys.argv[1], states, forces)


if __name__ == "__main__":
    main()
