"""Every record is checked at its own samples, to second order and in both directions, and has to compile."""

import contextlib
import importlib
import warnings

import numpy as np
import pytest

import ast2grad as ag
import ast2grad.nn
from ast2grad.rules import registry
from ast2grad.rules.samples import Drawn, Made
from ast2grad.support import trees
from tests.harness import check, define, settings
from tools import function_table
from tools.function_table import label

pytestmark = pytest.mark.slow

for library in list(registry._deferred):
    importlib.import_module(library)
registry.lookup(None)

RULED = [(f, record) for f, record in registry.entries() if isinstance(record, registry.Primitive | registry.Composite)]
# Finite differences cannot see through rounding to these. `test_creation.py` has their exact derivatives.
NARROWING = (np.float16, np.float32, np.complex64)
SAMPLED = [(f, record) for f, record in RULED if f not in NARROWING and not record.internal]
INTERPRETED = function_table.interpreted()
IS_CURRENT = function_table.versions() in function_table.PAGE.read_text(encoding="utf-8")


def as_program(function, sample, rng):
    """The sample as the text of a real scalar function of its drawn arguments, and values for those."""
    values, constants = [], {}

    def spell(item):
        if isinstance(item, Drawn):
            values.append(item.draw(rng))
            return f"x{len(values) - 1}"
        if isinstance(item, Made):
            return f"{spell(item.make)}()"
        if type(item) in (list, tuple):
            inside = "".join(f"{spell(part)}, " for part in item)
            return f"[{inside}]" if type(item) is list else f"({inside})"
        if type(item) is slice:
            return f"slice({spell(item.start)}, {spell(item.stop)}, {spell(item.step)})"
        if item is None or type(item) in (bool, int, str):
            return repr(item)
        constants[f"c{len(constants)}"] = item
        return f"c{len(constants) - 1}"

    arguments = [*map(spell, sample.args), *(f"{name}={spell(item)}" for name, item in sample.kwargs.items())]
    names = [f"x{i}" for i in range(len(values))]
    head = f"def program({', '.join(names)}):\n    result = function({', '.join(arguments)})\n"
    outcome = f"(result, {''.join(f'{name}, ' for name in names)})"
    leaves = trees.walk(define(f"{head}    return {outcome}\n", function=function, **constants)(*fresh(values)))
    terms = []
    for k, (path, leaf) in enumerate(leaves):
        if trees.is_floating(leaf) and (path[0] == 0 or isinstance(leaf, np.ndarray)):
            constants[f"w{k}"] = rng.uniform(0.5, 1.5, np.shape(leaf)) * (0.3 + 0.2j if np.iscomplexobj(leaf) else 0.3)
            place = "".join(f".{key}" if isinstance(key, str) else f"[{key}]" for key in path)
            terms.append(f"np.sum(np.sin(np.real(w{k} * outcome{place})))")
    return define(
        f"{head}    outcome = {outcome}\n    return {' + '.join(terms)}\n", function=function, **constants
    ), values


def fresh(values):
    return trees.map_leaves(lambda x: np.copy(x) if isinstance(x, np.ndarray) else x, values)


def programs_for(function, record):
    programs = []
    for sample in record.samples:
        # Functions that share a record need not all take arrays or complex numbers. Those of `math` do not.
        with warnings.catch_warnings(), contextlib.suppress(TypeError, np.exceptions.ComplexWarning):
            warnings.simplefilter("error", np.exceptions.ComplexWarning)
            programs.append(as_program(function, sample, np.random.default_rng(1)))
    assert programs, "no sample fits this function"
    return programs


def obstacles(programs):
    """Why the samples that do not compile do not. Each runs first, as a branch that was left out may be taken."""
    found = []
    with settings(verifying=False):  # The compiler inlines the same rules. Its own tests take it to second order.
        for program, values in programs:
            check(program, *values, order=1)
            try:
                ag.ssa(ag.grad(program, tuple(range(len(values)))), *fresh(values))
            except ag.UnsupportedError as error:
                found.append(str(error))
    return found


class Interpreted(Exception):
    pass


def with_expected_outcome(function, record):
    """What compiles of a library's own Python depends on its version, so the list is exact only for those it names."""
    is_listed = label(function) in INTERPRETED
    is_followed = getattr(record, "implementation", None) is getattr(function, "__wrapped__", function)
    has_moved = label(function).rpartition(".")[2] in {name.rpartition(".")[2] for name in INTERPRETED}
    may_fail = is_listed or (not IS_CURRENT and (is_followed or has_moved or "scipy" in label(function)))
    mark = pytest.mark.xfail(may_fail, reason="it is interpreted", raises=Interpreted, strict=IS_CURRENT)
    return pytest.param(function, record, id=label(function), marks=mark)


@pytest.mark.filterwarnings("error::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize(("function", "record"), [pytest.param(f, record, id=label(f)) for f, record in SAMPLED])
@pytest.mark.filterwarnings("ignore:.row_stack. alias:DeprecationWarning")
def test_record_agrees_with_finite_differences(function, record):
    for program, values in programs_for(function, record):
        with settings(compiling=False):
            check(program, *values)


@pytest.mark.filterwarnings("error::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize(("function", "record"), [with_expected_outcome(*entry) for entry in SAMPLED])
@pytest.mark.filterwarnings("ignore:.row_stack. alias:DeprecationWarning")
def test_record_compiles(function, record):
    if found := obstacles(programs_for(function, record)):
        raise Interpreted(found[0])


if __name__ == "__main__":
    lines = set()
    for function, record in SAMPLED:
        programs = programs_for(function, record)
        if count := len(obstacles(programs)):
            lines.add(f"{label(function)} {'always' if count == len(programs) else 'sometimes'}\n")
    function_table.INTERPRETED.write_text("".join(sorted(lines)), encoding="utf-8")
