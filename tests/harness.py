"""One check for every test program: value, side effects and derivatives, against plain Python."""

import contextlib
import copy
import itertools
import linecache
from unittest import mock

import numpy as np

import ast2grad as ag
from ast2grad import optimize
from ast2grad.autodiff import checkpointing, taping
from ast2grad.compiler import cache, program
from ast2grad.dynamic import links
from ast2grad.loops import passes
from ast2grad.native import layouts, variants
from ast2grad.native.lowering import translator
from ast2grad.support import trees

STEP = 2e-5
_counter = itertools.count()

# Each patch is an object, the name of an attribute, and its value.
WITHOUT_OPTIMISING = (
    (optimize, "SIMPLIFY", (optimize.remove_dead,)),
    (optimize, "ARRANGE", ()),
    (program, "widen_integers", lambda body: False),
    (taping._Splitter, "_saving_block", lambda self, value: value.block),
    (variants, "shorten_tapes", lambda body, is_threaded: None),
    (layouts, "MOST_SPECIALISATIONS", 0),
    (translator, "_MOST_REPEATED_STEPS", {}),
    (translator, "accumulators", lambda loop, group: {}),
    (translator.Translator, "_may_be_copied", lambda self, loop, k: False),
    (passes, "ARRANGE", (passes.remove_dead,)),
    (passes, "TUNE", ()),
)
WITHOUT_COMPILING = (
    (cache, "_add_program", lambda *args: None),
    (links, "are_possible", lambda level: False),
)


def define(text, **namespace):
    """The last function that `text` defines, with source that the library can find."""
    filename = f"<test program {next(_counter)}>"
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
    namespace = {"__name__": "test_program", "np": np, "ag": ag, **namespace}
    exec(compile(text, filename, "exec"), namespace)
    return next(x for x in reversed(namespace.values()) if getattr(x, "__globals__", None) is namespace)


@contextlib.contextmanager
def settings(*, enabled=True, compiling=True, **aids):
    """Turn off the optimisations or the compiler, or set debugging aids. The cache holds nothing made otherwise."""
    patches = [(optimize.Settings, name, value) for name, value in aids.items()]
    if not enabled:
        patches += WITHOUT_OPTIMISING
    if not compiling:
        patches += WITHOUT_COMPILING
    with contextlib.ExitStack() as stack:
        stack.callback(ag.clear_cache)
        for patch in patches:
            stack.enter_context(mock.patch.object(*patch))
        ag.clear_cache()
        yield


@contextlib.contextmanager
def checkpoints_from_the_start():
    """Have even a short loop replay its stretches."""
    with mock.patch.object(checkpointing, "FIRST_MULTIPLE", 0), settings():
        yield


def is_compiled(function, *args, argnums=0):
    """Whether the gradient is one generated pair, rather than regions that the interpreter holds together."""
    return not ag.source(ag.grad(function, argnums), *args).startswith("# This function is not compiled")


def floats(tree):
    return [leaf for _, leaf in trees.walk(tree) if trees.is_floating(leaf)]


def flat(tree):
    parts = [np.ravel(leaf) for leaf in floats(tree)]
    return np.concatenate([np.zeros(0), *parts])


def inner(a, b):
    return np.real(np.vdot(flat(a), flat(b)))


def random_like(tree, rng):
    def draw(_, leaf):
        if not trees.is_floating(leaf):
            return None
        d = rng.uniform(-1, 1, np.shape(leaf))
        d = d + 1j * rng.uniform(-1, 1, np.shape(leaf)) if np.iscomplexobj(leaf) else d
        return np.asarray(d) if isinstance(leaf, np.ndarray) else d.item()

    return trees.mirror(tree, draw)


def moved(args, argnums, direction, step):
    """The arguments a step further on. Their arrays move in place."""
    args, steps = list(args), iter(floats(direction))

    def move(leaf):
        if not trees.is_floating(leaf):
            return leaf
        if isinstance(leaf, np.ndarray):
            leaf += step * next(steps)
            return leaf
        return leaf + step * next(steps)

    for i in argnums:
        if trees.names_its_variables(args[i]):
            trees.map_numbers(move, args[i].__variables__())
        else:
            args[i] = trees.map_numbers(move, args[i])
    return args


def slope(function, args, argnums, direction):
    a, b, c, d = (flat(function(*moved(copy.deepcopy(args), argnums, direction, k * STEP))) for k in (-2, -1, 1, 2))
    return (a - d + 8 * (c - b)) / (12 * STEP)


def assert_close(got, want, tolerance, scale=0.0):
    scale = max(scale, np.max(np.abs(want), initial=0.0))
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale + 1e-9, equal_nan=False)


def check(function, *args, argnums=None, order=2, forward=True, tolerance=1e-6, **options):
    """Hold the derivatives of a real scalar function to finite differences. By default all floats are variables."""
    argnums = tuple(i for i, arg in enumerate(args) if floats(arg)) if argnums is None else argnums
    rng = np.random.default_rng(0)
    plain_args, own_args = copy.deepcopy(args), copy.deepcopy(args)
    value = function(*plain_args)
    got, gradient = ag.value_and_grad(function, argnums, **options)(*own_args)
    assert_close(got, value, 1e-11)
    assert_close(flat(own_args), flat(plain_args), 1e-11)
    chosen = tuple(trees.mirror_variables(args[i], lambda _, leaf: leaf) for i in argnums)
    assert [np.shape(d) for d in floats(gradient)] == [np.shape(x) for x in floats(chosen)]
    assert [np.result_type(d) for d in floats(gradient)] == [np.result_type(x) for x in floats(chosen)]
    scale = np.abs(flat(gradient)).sum()

    for _ in range(2):
        direction = random_like(chosen, rng)
        want = slope(lambda *a: float(function(*a)), args, argnums, direction)[0]
        assert_close(inner(gradient, direction), want, tolerance, scale)
    if forward:
        tangents = tuple(direction[argnums.index(i)] if i in argnums else None for i in range(len(args)))
        assert_close(ag.jvp(function, copy.deepcopy(args), tangents, **options)[1], want, tolerance, scale)
    if order > 1:
        first = ag.grad(function, argnums, **options)
        want = slope(first, args, argnums, direction)
        _, pullback = ag.vjp(first, *copy.deepcopy(args), argnums=argnums, **options)
        assert_close(flat(pullback(direction)), want, 10 * tolerance, 1e-3 * scale)
        if forward:
            assert_close(
                flat(ag.jvp(first, copy.deepcopy(args), tangents, **options)[1]), want, 10 * tolerance, 1e-3 * scale
            )
    return gradient
