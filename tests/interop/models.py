"""NumPy functions that both frameworks are given."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


def diffuse(start, k, steps=2):
    u = start.copy()
    for _ in range(steps):
        u[1:-1] += k * (u[2:] - 2.0 * u[1:-1] + u[:-2]) * np.cos(u[1:-1])
    return u


def energy(start, k):
    return np.sum(diffuse(start, k) ** 3)


@dataclass
class Spring:
    stiffness: object
    rest: object
    name: str = "spring"


class State(NamedTuple):
    force: object
    stretched: object


def stretch(spring, points, *, scale=1.0):
    """Nests go in and come out, with parts that have no derivative."""
    length = np.sqrt((points["ends"][1] - points["ends"][0]) ** 2 + 1.0) - spring.rest
    force = scale * spring.stiffness * length
    return {"state": State(force, length > 0), "energy": np.sum(force * length), "name": spring.name, "count": 2}


def rotate(z, angle):
    return z * np.conj(z[::-1]) * np.exp(1j * angle), np.abs(z) ** 2


def assigns(u):
    u[0] = 0.0
    return u * u


def scatters(u):
    np.add.at(u, [0], 1.0)  # NumPy lets this write to a read-only array.
    return u * u


def noisy(rng):
    return lambda x: x * x * rng.normal(size=x.shape)
