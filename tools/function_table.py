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

PAGE = pathlib.Path(__file__).parent.parent / "docs" / "functions.md"
DIFFERENTIABLE, CONSTANT = "Differentiable", "Zero derivative"
UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")

INTRODUCTION = """\
# Library functions

Generated from the rule registry by `python -m tools.function_table`, with {versions}.

- **Differentiable**: in reverse and forward mode, to any order. A keyword is honoured, or the call is refused.
- **Zero derivative**: the result is a step function of its arguments, or does not depend on their values.
- **Unsupported**: the call runs, and is an error if a gradient has to pass through it.

A function that is not listed is followed like your own code if it is written in Python, and is otherwise unsupported.
`@ast2grad.rule` gives any function a derivative.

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


def verdict(member: Any) -> str | None:
    """How the registry classifies a function, an attribute of arrays, or an object such as `np.r_`."""
    if inspect.isgetsetdescriptor(member):
        return DIFFERENTIABLE if member.__name__ in ATTRIBUTES else None
    if isinstance(member, type):
        entry = next(filter(registry.lookup, map(vars(member).get, ["__call__", "__init__"])), None)
    else:
        entry = getattr(type(member), "__getitem__", None)
    record = registry.lookup(member) or registry.lookup(entry)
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


def versions() -> str:
    libraries = {"Python": sys.version, "NumPy": np.__version__}
    if importlib.util.find_spec("scipy"):
        libraries["SciPy"] = importlib.import_module("scipy").__version__
    return ", ".join(f"{name} {'.'.join(version.split('.')[:2])}" for name, version in libraries.items())


def page() -> str:
    parts = [INTRODUCTION.format(versions=versions())]
    for title, members in verdicts().items():
        parts.append(f"## {title}\n")
        for kind in sorted(set(members.values()), key=lambda kind: (kind.startswith("Unsupported"), kind)):
            names = ", ".join(f"`{name}`" for name, found in members.items() if found == kind)
            parts.append(f"**{kind}**\n{textwrap.fill(names, 120)}\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
