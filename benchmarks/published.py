"""The README's gradient through scikit-learn, against the plain call: `python -m benchmarks.published`."""

import functools
import timeit

import numpy as np
import sklearn
from sklearn.gaussian_process.kernels import Matern

import ast2grad as ag
from benchmarks.measuring import Targets, milliseconds, settle

kernel = Matern(length_scale=0.3, nu=2.5)


def information(sensors):
    return np.linalg.slogdet(np.eye(len(sensors)) + 100.0 * kernel(sensors))[1]


def main():
    settle()
    targets = Targets()
    rng = np.random.default_rng(0)
    sensors, direction = rng.random((200, 2)), rng.normal(size=(200, 2))
    gradient = functools.partial(ag.grad(information, strict=True), sensors)

    first = timeit.timeit(gradient, number=1)
    slope = (information(sensors + 1e-6 * direction) - information(sensors - 1e-6 * direction)) / 2e-6
    np.testing.assert_allclose(np.vdot(gradient(), direction), slope, rtol=1e-5)

    plain, derivative = milliseconds(functools.partial(information, sensors), gradient, rounds=20)
    print(f"scikit-learn {sklearn.__version__}, {sensors.size} derivatives")
    print(f"plain call {plain:.3g} ms, gradient {derivative:.3g} ms, first gradient {first:.2g} s")
    targets.at_most("information, gradient / plain", derivative / plain, 8.0)
    targets.exit()


if __name__ == "__main__":
    main()
