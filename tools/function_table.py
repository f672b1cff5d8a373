"""Write docs/functions.md from the rule registry. Run it from the repository root: python -m tools.function_table"""

import cmath
import importlib
import importlib.util
import inspect
import math
import pathlib
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from ast2grad.rules import registry
from ast2grad.rules.shapes import ATTRIBUTES
from ast2grad.support.origin import public_name

PAGE = pathlib.Path(__file__).parent.parent / "docs" / "functions.md"
# The functions with a sample that does not compile. To update it: python -m tests.rules.test_records
INTERPRETED = pathlib.Path(__file__).with_name("interpreted.txt")
MARKS = {"always": "‡", "sometimes": "†"}
DIFFERENTIABLE, CONSTANT = "Differentiable", "Zero derivative"
UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")

INTRODUCTION = """\
# Library functions

Generated from the rule registry by `python -m tools.function_table`, with {versions}.

- **Differentiable**: in reverse and forward mode, to any order. A keyword that is not supported is refused.
- **Zero derivative**: the result is a step function of its arguments, or does not depend on their values.
- **Unsupported**: the call runs, and is an error if a gradient has to pass through it.

A function that is not listed is differentiated like your own code if it is written in Python, and is otherwise
unsupported. `@ast2grad.rule` gives any function a derivative.

A differentiable function compiles unless it is marked: † if some forms of the call are interpreted, ‡ if all are.
The gradient is the same either way, and `ast2grad.explain` says which applies to your call.

Every binary ufunc below also has `reduce`, `accumulate`, `reduceat`, `outer` and `at`, except where noted.

| At a kink | The derivative |
|---|---|
| `abs`, `hypot`, `std` at zero | is zero |
| ties in `maximum`, `minimum`, `fmax`, `fmin`, `max`, `min` and at the bounds of `clip` | is shared equally |
| ties in `sort`, `median`, `quantile` | follows a stable sort |
| repeats in `unique` and the set functions | goes to the first occurrence |
| what `where`, a mask, `where=` or a `nan` function discards | is zero, never NaN |
| zeros in `prod` and `cumprod` | is exact, to every order |
"""


def namespaces() -> dict[str, Any]:
    found = {"numpy": np, "numpy.ndarray": np.ndarray, "numpy.linalg": np.linalg, "numpy.fft": np.fft}
    found |= {"numpy.emath": np.emath, "numpy.lib.stride_tricks": np.lib.stride_tricks, "math": math, "cmath": cmath}
    return found


def optional_namespaces() -> dict[str, Any]:
    """Those of which only a part has rules."""
    found: dict[str, Any] = {"builtins": sys.modules["builtins"], "numpy.random": np.random}
    found |= {"numpy.random.Generator": np.random.Generator, "numpy.random.RandomState": np.random.RandomState}
    if importlib.util.find_spec("scipy"):
        names = "special linalg fft signal stats spatial.distance sparse.linalg integrate interpolate optimize ndimage"
        found |= {f"scipy.{name}": importlib.import_module(f"scipy.{name}") for name in names.split()}
    return found


def public(namespace: Any) -> Iterator[tuple[str, Any]]:
    for name in sorted(dir(namespace)):
        if not name.startswith("_") and not inspect.ismodule(member := getattr(namespace, name)):
            yield name, member


def label(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    return f"{getattr(owner, '__name__', None) or getattr(owner, 'name', '')}.{public_name(function)}".strip(".")


def interpreted() -> dict[str, str]:
    """By label, whether a function is interpreted always or sometimes."""
    return dict(line.rsplit(" ", 1) for line in INTERPRETED.read_text(encoding="utf-8").splitlines())


def recorded(member: Any) -> Any:
    """The function whose record applies: the member itself, or a method of a class or of an object such as `np.r_`."""
    if isinstance(member, type):
        methods = [vars(member).get("__call__"), vars(member).get("__init__")]
    else:
        methods = [getattr(type(member), "__getitem__", None)]
    return next(filter(registry.lookup, [member, *methods]), None)


def verdict(member: Any) -> str | None:
    """How the registry classifies a function, a class, an object or an attribute of arrays."""
    if inspect.isgetsetdescriptor(member):
        return DIFFERENTIABLE if member.__name__ in ATTRIBUTES else None
    record = registry.lookup(recorded(member))
    if isinstance(record, registry.Unsupported):
        return f"Unsupported ({record.reason})"
    if isinstance(record, registry.Constant):
        return f"{CONSTANT}, unless complex" if record.for_complex else CONSTANT
    # A rule that a user has registered in this process is not the library's.
    return DIFFERENTIABLE if isinstance(record, registry.Primitive | registry.Composite) else None


def verdicts() -> dict[str, dict[str, str]]:
    table: dict[str, dict[str, str]] = {}
    for title, namespace in (namespaces() | optional_namespaces()).items():
        for name, member in public(namespace):
            if found := verdict(member):
                table.setdefault(title, {})[name] = found
            for method in UFUNC_METHODS if isinstance(member, np.ufunc) else ():
                if (found := verdict(getattr(member, method))) and found.startswith("Unsupported"):
                    table[title][f"{name}.{method}"] = found
    return table


def marks(namespace: Any) -> dict[str, str]:
    exceptions = interpreted()
    labels = {name: label(function) for name, member in public(namespace) if (function := recorded(member))}
    return {name: MARKS[exceptions[each]] for name, each in labels.items() if each in exceptions}


def versions() -> str:
    libraries = {"Python": sys.version, "NumPy": np.__version__}
    if importlib.util.find_spec("scipy"):
        libraries["SciPy"] = importlib.import_module("scipy").__version__
    return ", ".join(f"{name} {'.'.join(version.split('.')[:2])}" for name, version in libraries.items())


def page() -> str:
    parts = [INTRODUCTION.format(versions=versions())]
    for title, members in verdicts().items():
        parts.append(f"## {title}\n")
        marked = marks((namespaces() | optional_namespaces())[title])
        for kind in sorted(set(members.values()), key=lambda kind: (kind.startswith("Unsupported"), kind)):
            names = ", ".join(f"`{name}`{marked.get(name, '')}" for name, found in members.items() if found == kind)
            parts.append(f"**{kind}**\n{textwrap.fill(names, 120)}\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
