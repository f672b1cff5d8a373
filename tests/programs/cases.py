"""The register of programs, and the inputs that they share."""

import numpy as np

CASES = {}


def case(*args):
    """Register a real scalar function with the arguments to differentiate it at."""

    def register(function):
        CASES[f"{function.__module__.rpartition('.')[2]}.{function.__name__}"] = function, args
        return function

    return register


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def positive(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(0.5, 1.5, size=shape)


def definite(n):
    a = normal(n, n)
    return a @ a.T + n * np.eye(n)
