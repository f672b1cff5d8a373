"""Threads, processes, long runs, interruptions and awkward text."""

import concurrent.futures
import gc
import linecache
import multiprocessing
import pickle
import sys
import threading
import time
import traceback
import warnings

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.compiler import program
from tests.harness import define, settings

TIERS = pytest.mark.parametrize("compiling", [True, False], ids=["compiled", "interpreted"])

SOLVER = """
def solver(u, k):
    for _ in range(3):
        u[1:] += {} * k * np.sin(u[:-1])
    return np.sum(u * u)
"""


@TIERS
def test_threads_call_and_compile_at_once(compiling):
    functions = [define(SOLVER.format(n + 1)) for n in range(2)]
    gradients = [transform(f) for f in functions for transform in (ag.grad, ag.hessian)]
    jobs = [(gradient, dtype) for gradient in gradients for dtype in ("f4", "f8")]
    start, filters, limit = threading.Barrier(6), warnings.filters.copy(), sys.getrecursionlimit()

    def run(shift):
        start.wait()
        order = np.roll(np.arange(len(jobs)), shift // 2)
        return {k: jobs[k][0](np.ones(4, jobs[k][1]), 0.5).tolist() for k in order}

    interval = sys.getswitchinterval()
    with settings(compiling=compiling), concurrent.futures.ThreadPoolExecutor(6) as pool:
        sys.setswitchinterval(1e-5)
        try:
            results = list(pool.map(run, range(6)))
        finally:
            sys.setswitchinterval(interval)
        alone = {k: gradient(np.ones(4, dtype), 0.5).tolist() for k, (gradient, dtype) in enumerate(jobs)}
    assert results == [alone] * 6
    assert (warnings.filters, sys.getrecursionlimit()) == (filters, limit)


@ag.differentiable
def cube(x):
    return x**3


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods()[:2])
def test_process_pools(method):
    assert cube.grad(1.0) == 3
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert list(pool.map(cube.grad, [1.0, 2.0], timeout=300)) == [3, 12]
        assert pool.submit(ag.hessian(cube), 2.0).result(300) == 12
        with pytest.raises(ag.Ast2GradError, match=r"(?s)real scalar.*line \d+.*sum_outputs"):
            pool.submit(cube.grad, np.ones(2)).result(300)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_fork_while_another_thread_compiles():
    entered = threading.Event()

    def hold():
        with program.compiling:
            entered.set()
            time.sleep(0.3)

    (thread := threading.Thread(target=hold)).start()
    entered.wait()
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(int(ag.grad(lambda x: 7 * x)(1.0))))
    child.start()
    child.join(30)
    child.kill()
    thread.join()
    assert child.exitcode == 7


def growth(action, count):
    """How many more objects, blocks of memory, cached texts and compilations there are after `count` calls."""

    def sizes():
        while gc.collect():  # A finalizer may release more, which only the next collection finds.
            pass
        return np.array(
            [len(gc.get_objects()), sys.getallocatedblocks(), len(linecache.cache), ag.cache_info().compiles]
        )

    for k in range(200):
        action(k)
    before = sizes()
    for k in range(count):
        action(k)
    return (sizes() - before).tolist()


@TIERS
@pytest.mark.slow
def test_calls_leave_nothing_behind(compiling):
    with settings(compiling=compiling):
        objects, blocks, *cached = growth(lambda k: cube.grad(k / 7), 100_000 if compiling else 3000)
    assert objects < 50 and blocks < 500 and cached == [0, 0]


@TIERS
@pytest.mark.slow
def test_fresh_closures_leave_nothing_behind(compiling):
    def once(k):
        data = np.full(3, float(k))
        assert ag.grad(lambda x: np.sum(data * x))(1.0) == 3 * k

    with settings(compiling=compiling):
        objects, blocks, *cached = growth(once, 10_000 if compiling else 2000)
    assert objects < 50 and blocks < 500 and cached == [0, 0]


def stepper(u, log):
    for i in range(3):
        u[1:] *= u[:-1]
        u[0] = np.sin(u[2]) + i
        log[i] = u[0]
    return np.sum(u * u)


def interrupted(call, lines):
    """Raise KeyboardInterrupt at the nth place where a signal could: a call, or a line of the program."""

    def trace(frame, event, _):
        nonlocal lines
        if event in ("call", "line") and (lines := lines - 1) == 0:
            raise KeyboardInterrupt
        return trace if frame.f_code.co_name.startswith("step") and "_run_" not in frame.f_code.co_freevars else None

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    ("switches", "options", "stride"),
    [
        ({}, {}, 1),
        ({}, {"checkpoint": True}, 1),
        ({"compiling": False}, {}, 7),
        ({}, {"mode": "eager"}, 37),
        ({"verifying": False, "cold": True}, {}, 1999),
    ],
    ids=["compiled", "checkpointed", "interpreted", "eager", "while compiling"],
)
def test_an_interrupt_at_any_line(switches, options, stride):
    def fresh():
        return np.array([0.5, 1.5, 2.0]), np.zeros(3)

    def step(u, log):
        return stepper(u, log if "mode" not in options else u * 0)  # Eager mode cannot write to a plain array.

    states, lines = set(), 1
    while True:
        args = fresh()
        was_stopped = interrupted(lambda: step(*args), lines)
        states.add(repr(args))
        lines += 1
        if not was_stopped:
            break
    is_cold = switches.pop("cold", False)
    with settings(**switches):
        gradient, errors, seen = ag.grad(step, **options), np.geterr(), set()
        want = gradient(*fresh()).tolist()
        for lines in range(1, 10**7, stride):
            if is_cold:
                ag.clear_cache()
            args = fresh()
            was_stopped = interrupted(lambda: gradient(*args), lines)
            np.seterr(**errors)  # Python's own `with` is not proof against an interrupt in its `__exit__`.
            seen.add(repr(args))
            assert gradient(*fresh()).tolist() == want
            if not was_stopped:
                break
    assert seen <= states and len(seen) > 1


@TIERS
@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_an_exception_leaves_what_the_plain_function_would(compiling, backend):
    def overrun(u, n):
        for i in range(n):
            u[i] = 2.0 * u[i - 1]
        return u.sum()

    u = np.ones(3)
    with settings(compiling=compiling):
        gradient = ag.grad(overrun, backend=backend)
        with pytest.raises(IndexError):
            gradient(u, 5)
        assert (u.tolist(), gradient(u, 3).tolist()) == ([2, 4, 8], [0, 0, 14])


def test_an_exception_on_the_way_back():
    def f(u, hook):
        u *= u
        return np.sum(ag.on_grad(u, hook))

    u = np.full(2, 3.0)
    with pytest.raises(ZeroDivisionError):
        ag.grad(f)(u, lambda d: 1 / 0)
    assert (u.tolist(), ag.grad(f)(u, lambda d: d).tolist()) == ([9, 9], [18, 18])


def test_a_backward_traceback_shows_the_users_line_beside_the_generated_one(monkeypatch):
    def f(x):
        y = np.sin(x)
        return np.sum(y)

    gradient = ag.grad(f)
    gradient(np.ones(2))
    monkeypatch.setattr(np, "cos", lambda x: np.empty(2**60))
    with pytest.raises((MemoryError, ValueError)) as error:
        gradient(np.ones(2))
    generated, users = traceback.extract_tb(error.value.__traceback__)[-3:-1]
    assert (generated.name, users.name, users.line) == ("f_backward", "f", "y = np.sin(x)")
    assert "np.cos(x)" in generated.line


AWKWARD = ['"""', "'''", "\\", "a\nraise SystemExit", "a\rraise SystemExit", "{1 / 0}", "\u2028\x0c\0", "\udc80", "%s"]


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("text", AWKWARD, ids=ascii)
def test_strings_names_and_file_names_stay_data(text, backend):
    code = f"""def f(x, p, **k):
    if x > 5:
        raise ValueError(f"{{x:.0f}}" {text!r})
    y = x * x * p[{text!r}] * k[{text!r}]  # \"\"\" ''' \\
    return y, {{{text!r}: {text!r}}}
"""
    filename, namespace = f"/{text.replace(chr(0), '')}.py", {}
    linecache.cache[filename] = len(code), None, code.splitlines(keepends=True), filename
    exec(compile(code, filename, "exec"), namespace)
    f = namespace["f"]
    f.__name__ = f.__qualname__ = text
    gradient, rest = ag.grad(f, has_aux=True, backend=backend), ({text: 6.0},)
    assert gradient(1.0, *rest, **{text: 5.0}) == (60, {text: text})
    assert ag.grad(gradient, has_aux=True)(1.0, *rest, **{text: 5.0}) == (60, {text: text})
    with pytest.raises(ValueError) as error:
        gradient(7.0, *rest, **{text: 5.0})
    assert error.value.args == ("7" + text,)
    assert "_backward(saved" in ag.source(gradient, 1.0, *rest, **{text: 5.0})
    with settings(compiling=False):
        assert gradient(1.0, *rest, **{text: 5.0}) == (60, {text: text})
        compile(ag.source(gradient, 1.0, *rest, **{text: 5.0}), "", "exec")


@pytest.mark.parametrize("name", ["np", "rt", "saved", "range", "reversed", "d_out", "float", "math", "f_forward", "t"])
def test_variables_may_have_the_names_that_generated_code_uses(name):
    f = define(
        f"def f(x, {name}):\n    for i in each(2):\n        x = sin(x) * {name}\n    return x",
        each=range,
        sin=np.sin,
    )
    assert ag.grad(f, "all")(0.0, 3.0) == (9, 0) and ag.hessian(f)(0.0, 3.0) == 0
    exec(ag.export(ag.grad(f), 0.0, 3.0), namespace := {})
    assert namespace["f_grad"](0.0, **{name: 3.0}) == 9


def test_errors_survive_pickling():
    with pytest.raises(ag.Ast2GradError) as error:
        cube.grad(np.ones(2))
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)
