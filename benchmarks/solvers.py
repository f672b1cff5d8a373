"""Derivatives through solvers, against the plain solve: `python -m benchmarks.solvers`."""

import functools

import numpy as np
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.sparse.linalg import spsolve

import ast2grad as ag
from benchmarks.measuring import Targets, milliseconds, peak_megabytes, settle

BOUNDS = {"numpy": 6, "native": 4}
STATES, SIDE = 500, 200
TOLERANCES = {"rtol": 1e-6, "atol": 1e-9}


def robertson(t, y, k1, k2, k3):
    a, b, c = y
    return [-k1 * a + k3 * b * c, k1 * a - k2 * b**2 - k3 * b * c, k2 * b**2]


def concentrations(log_rates, times, method):
    rates = tuple(np.exp(log_rates))
    solution = solve_ivp(robertson, (0, times[-1]), [1, 0, 0], method, times, args=rates, rtol=1e-8, atol=1e-11)
    return (solution.y * np.array([1, 1e4, 1])[:, None]).ravel()


def misfit(log_rates, times, method):
    return 0.5 * np.sum((concentrations(log_rates, times, method) - 0.3) ** 2)


def network(decay, weights, start, end=10.0):
    """Each unit is driven by all the others."""
    solution = solve_ivp(lambda t, y: np.tanh(weights @ y) - decay * y, (0, end), start, **TOLERANCES)
    return np.sum(solution.y[:, -1] ** 2)


def oscillators(frequencies, start, times):
    """A ring of phases, seen at several times."""

    def rate(t, y):
        return frequencies + np.sin(np.roll(y, 1) - y) + np.sin(np.roll(y, -1) - y)

    return np.sum(np.cos(solve_ivp(rate, (0, times[-1]), start, t_eval=times, **TOLERANCES).y))


def reaction_diffusion(growth, start, pattern):
    """Stiff, with a tridiagonal Jacobian."""

    def rate(t, u):
        change = growth * u * (1 - u)
        change[1:-1] += 2500 * (u[2:] - 2 * u[1:-1] + u[:-2])
        return change

    return np.sum(solve_ivp(rate, (0, 2), start, "BDF", jac_sparsity=pattern, **TOLERANCES).y[:, -1] ** 2)


def food_chain(predation, start):
    """Written as a scalar loop."""

    def rate(t, y):
        change = np.zeros(len(y))
        for i in range(len(y) - 1):
            eaten = predation[i] * y[i] * y[i + 1]
            change[i] += y[i] * (1 - y[i]) - eaten
            change[i + 1] += 0.5 * eaten
        return change

    return np.sum(solve_ivp(rate, (0, 10), start, **TOLERANCES).y[:, -1] ** 2)


def driven(decay, end):
    solution = solve_ivp(lambda t, y: np.sin(t) - decay * y, (0, end), 0 * decay, t_eval=[end], **TOLERANCES)
    return np.sum(solution.y**2)


def large_systems():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, STATES)
    p, start = rng.uniform(0.5, 1.5, (2, STATES))
    pattern = sparse.diags_array([1, 1, 1], offsets=[-1, 0, 1], shape=(STATES, STATES), dtype=float)
    yield network, (p, rng.normal(size=(STATES, STATES)) / STATES**0.5, start)
    yield oscillators, (p, 3 * start, np.linspace(2, 20, 10))
    yield reaction_diffusion, (3 * p, np.exp(-100 * (x - 0.5) ** 2), pattern)
    yield food_chain, (p, start)


LINE = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(SIDE, SIDE)) * SIDE**2
LAPLACIAN = sparse.kronsum(LINE, LINE, "csr")


def bratu(u, source):
    return LAPLACIAN @ u - source * np.exp(u)


@ag.implicit(bratu)
def ignition(source):
    u = np.zeros(len(source))
    while np.max(np.abs(gap := bratu(u, source))) > 1e-8:
        u -= spsolve((LAPLACIAN - sparse.diags_array(source * np.exp(u))).tocsc(), gap)
    return u


def heat(source):
    return np.sum(ignition(source) ** 2)


def check(function, x, *rest):
    """Against a central difference, which is as exact as the solver's tolerance lets it be."""
    step = 1e-3 * np.cos(np.arange(len(x)))
    want, gradient = (function(x + step, *rest) - function(x - step, *rest)) / 2, ag.grad(function)(x, *rest)
    np.testing.assert_allclose(gradient @ step, want, atol=2e-3 * np.abs(gradient) @ np.abs(step))


def compare(targets, label, function, args, transform, bounds):
    derivatives = [transform(function, backend=backend, strict=True) for backend in bounds]
    calls = [functools.partial(each, *args) for each in (function, *derivatives)]
    for call in calls:
        call()
    plain, *times = milliseconds(*calls)
    for (backend, bound), time in zip(bounds.items(), times):
        targets.at_most(f"{label}, {backend} / plain ({plain:.3g} ms)", time / plain, bound)


def main():
    settle()
    targets = Targets()
    for method in ("BDF", "Radau", "LSODA"):
        args = np.log([0.066, 2e7, 1.35e4]), np.logspace(-3, 4, 40), method
        check(misfit, *args)
        compare(targets, f"kinetics by {method}, gradient", misfit, args, ag.grad, BOUNDS)
        compare(targets, f"kinetics by {method}, Jacobian", concentrations, args, ag.jacobian, BOUNDS)
    for function, args in large_systems():
        check(function, *args)
        compare(targets, f"{function.__name__}, gradient", function, args, ag.grad, BOUNDS)
    source = np.linspace(2, 4, SIDE**2)
    check(heat, source)
    compare(targets, "implicit, gradient", heat, (source,), ag.grad, {"numpy": 1.5})

    decay = np.linspace(0.5, 1.5, STATES)
    short, long = (peak_megabytes(functools.partial(ag.grad(driven), decay, end)) for end in (300.0, 3000.0))
    targets.at_most(f"memory of ten times the run ({long:.3g} MB) / that of the run", long / short, 2)
    targets.exit()


if __name__ == "__main__":
    main()
