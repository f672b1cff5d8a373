"""Everyday scripts: tables, masks, graphs, configuration and bookkeeping around the arithmetic."""

import argparse
import array
import collections
import copy
import graphlib
import io
import json
import logging
import math
import numbers
import statistics
import time

import numpy as np

from tests.programs.cases import case, normal, positive


@case(normal(3, 4))
def sea_surface_anomaly(temperature):
    land = np.eye(3, 4, dtype=bool)
    sea = np.ma.masked_where(land, temperature)
    anomaly = sea - sea.mean(axis=0)
    weights = np.cos(np.radians([10, 30, 50]))[:, None] * np.ones(4)
    return np.ma.average(anomaly**2, weights=weights) + anomaly.filled(0)[0, 1] + sea.compressed().std()


@case(positive(4))
def star_catalogue(flux):
    stars = np.rec.fromarrays([flux, [3.0, 1.0, 2.0, 4.0]], names="flux,distance")
    near = stars[stars.distance < 3.5]
    near = np.sort(near, order="distance")
    return float(np.diff(-2.5 * np.log10(near.flux * near.distance**2)) @ [1, 2])


@case(positive(4))
def critical_path(durations):
    needs = {"walls": {"base"}, "wiring": {"base"}, "roof": {"walls", "wiring"}}
    takes = dict(zip(["base", "walls", "wiring", "roof"], durations))
    finish = {}
    for task in graphlib.TopologicalSorter(needs).static_order():
        finish[task] = takes[task] + max((finish[n] for n in needs.get(task, ())), default=0)
    return finish["roof"] ** 2


DEFAULTS = json.loads('{"solver": {"dt": 0.1, "steps": 3}, "model": {"growth": 1.0, "capacity": 2.0}}')


@case(0.8)
def configured_run(growth):
    config = copy.deepcopy(DEFAULTS)
    config["model"] |= {"growth": growth}
    args = argparse.Namespace(**config["solver"], **config["model"])
    log, started, n = io.StringIO(), time.perf_counter(), 0.5
    log.write(json.dumps(config, indent=2))
    for step in range(args.steps):
        n += args.dt * args.growth * n * (1 - n / args.capacity)
        print(f"{step:3d} {n:10.4f} {time.perf_counter() - started:.1f}s", file=log)
        logging.getLogger(__name__).debug("n=%s", n)
    return n


class Dual(numbers.Number):
    def __init__(self, a, b=0.0):
        self.a, self.b = a, b

    def __add__(self, other):
        other = other if isinstance(other, Dual) else Dual(other)
        return Dual(self.a + other.a, self.b + other.b)

    def __mul__(self, other):
        other = other if isinstance(other, Dual) else Dual(other)
        return Dual(self.a * other.a, self.a * other.b + self.b * other.a)

    __radd__, __rmul__ = __add__, __mul__

    def sin(self):
        return Dual(math.sin(self.a), self.b * math.cos(self.a))


@case(normal(3))
def array_of_dual_numbers(x):
    duals = np.array([Dual(v, 1.0) for v in x])
    y = np.sin(duals * 2.0) * duals + x
    return y.sum().b + np.dot(duals, duals).a


class Celsius(float):
    @property
    def kelvin(self):
        return self + 273.15


@case(25.0, 5e3)
def arrhenius_with_float_subclass(temperature, activation):
    t = Celsius(temperature)
    return math.exp(-activation / (8.314 * t.kelvin)) * t


@case(normal(4))
def ring_buffer_filter(x):
    ring, total = array.array("d", [0.0] * 3), 0.0
    for i, sample in enumerate(x):
        ring[i % 3] = sample
        total += sum(ring) ** 2
    return total


@case(normal(2, 3))
def iterator_protocol_kernel(a):
    out = np.zeros_like(a)
    with np.nditer([a, out], flags=["multi_index"], op_flags=[["readonly"], ["writeonly"]]) as it:
        for x, y in it:
            y[...] = x * x * (1 + it.multi_index[1])
    return np.apply_along_axis(np.linalg.norm, 1, out).sum()


class Signal(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, samples, rate):
        self.samples, self.rate = np.asarray(samples), rate

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        inputs = [x.samples if isinstance(x, Signal) else x for x in inputs]
        return Signal(getattr(ufunc, method)(*inputs, **kwargs), self.rate)

    def __array_function__(self, function, types, args, kwargs):
        return function(args[0].samples, *args[1:], **kwargs)


@case(normal(4), 0.5)
def duck_array(x, gain):
    s = Signal(x, 8000)
    return np.mean(np.tanh(gain * s) ** 2 + np.ones(4) * s)


@case(positive(5), 0.3)
def tax_schedule(income, rate):
    tax = np.piecewise(income, [income < 0.8, income >= 1.2], [0, lambda v: rate * v**2, lambda v: rate * v])
    credit = np.vectorize(lambda v: 0.1 * v if v < 1 else rate / v)(income)
    net = np.select([income > 1, income <= 1], [income - tax, income + credit])
    gini = np.abs(np.subtract.outer(net, net)).mean() / (2 * statistics.fmean(net))
    return gini + statistics.median(net) + statistics.linear_regression(income, net).slope


@case(positive(3))
def chemical_inventory(moles):
    formulas = [{"C": 1, "O": 2}, {"H": 2, "O": 1}, {"C": 1, "H": 4}]
    atoms = collections.Counter()
    for n, formula in zip(moles, formulas, strict=True):
        atoms += collections.Counter({element: n * count for element, count in formula.items()})
    (_, most), *_ = atoms.most_common()
    return most / atoms.total() + math.prod(atoms.values())


@case(normal(6), 0.1)
def stress_test_with_recovery(returns, floor):
    losses = []
    for r in returns:
        try:
            with np.errstate(invalid="raise"):
                losses.append(np.log(r + floor))
        except FloatingPointError:
            losses.append(r * floor)
    counts, edges = np.histogram(losses, bins=3, weights=np.abs(returns))
    return counts @ edges[1:] + np.lib.stride_tricks.sliding_window_view(losses, 3).std(axis=1).max()
