"""A kernel that gives up leaves no trace, and pays for that in proportion to its work."""

import signal
import threading
import tracemalloc

import numpy as np
import pytest

import ast2grad as ag
from tests.native.comparing import compare, normal


def poke(a, places):
    for k in range(len(places)):
        a[places[k]] += a[k] * 2.0
    return a[0]


def peak_of(function, *args):
    function(*args)
    tracemalloc.start()
    function(*args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_a_few_writes_to_a_large_array_need_no_copy():
    a = normal(200_000)
    assert peak_of(ag.differentiable(poke, backend="native"), a, np.arange(5)) < a.nbytes / 20
    compare(poke, a, np.array([3, 0, 3, 7]), transform=lambda f, _, **options: ag.differentiable(f, **options))
    compare(
        poke,
        a,
        np.array([3, 0, 3, 10**6]),
        raises=IndexError,
        transform=lambda f, _, **options: ag.differentiable(f, **options),
    )


def test_more_writes_than_there_seemed_to_be():
    def fill(a, limit):
        k = 0
        while k < limit:
            a[k] += 1.0
            k += 1
        return a[0]

    for limit, raises in (30_000, None), (60_000, IndexError):
        compare(fill, normal(50_000), limit, raises=raises, transform=lambda f, _, **more: ag.differentiable(f, **more))


def test_writes_that_no_check_follows_need_no_copy():
    def relax(a):
        for _ in range(3):
            for i in range(1, len(a)):
                a[i] = 0.5 * (a[i] + a[i - 1])
        return a[0]

    a = normal(200_000)
    assert peak_of(ag.differentiable(relax, backend="native"), a) < a.nbytes / 20


def endless(x, steps):
    total = 0.0
    for i in range(steps):
        total += np.sin(x * i)
    return total


def until_it_settles(x, steps):
    while steps > 0:
        x, steps = np.cos(x), steps - 1
    return x


@pytest.mark.parametrize("threads", ["1", "2"])
@pytest.mark.parametrize("function", [endless, until_it_settles])
def test_ctrl_c_stops_a_kernel_that_would_run_for_days(function, threads, monkeypatch):
    monkeypatch.setenv("AST2GRAD_NUM_THREADS", threads)
    native = ag.differentiable(function, backend="native")
    expected = native(np.float64(0.5), 10**6)
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        native(np.float64(0.5), 10**14)
    assert native(np.float64(0.5), 10**6) == expected
