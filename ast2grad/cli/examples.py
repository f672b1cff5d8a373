"""Reading the function and the example arguments that a command names."""

from __future__ import annotations

import ast
import functools
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ..errors import Ast2GradError

_SHORT_DTYPES = {"f": "float", "i": "int", "u": "uint", "c": "complex"}


class UsageError(Ast2GradError):
    """The command itself is wrong."""


def load(target: str) -> Callable[..., Any]:
    """The callable that `file.py:function` or `module:function` names. The name may be dotted."""
    home, _, name = target.rpartition(":")
    if not home or not name:
        raise UsageError(f"{target!r} names no function: write file.py:function or module:function")
    module = _from_file(Path(home)) if home.endswith(".py") or "/" in home else _imported(home)
    try:
        function = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        raise UsageError(f"{home} has no {name!r}") from None
    if not callable(function):
        raise UsageError(f"{target} is of type {type(function).__name__}, which cannot be called")
    return function


def _imported(name: str) -> ModuleType:
    sys.path.insert(0, "")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise UsageError(f"there is no module {name!r}") from None
        raise


def _from_file(path: Path) -> ModuleType:
    """The file is imported, not run as a script, and finds its neighbours."""
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    folder, parts = path.resolve().parent, [path.stem]
    while (folder / "__init__.py").is_file():
        folder, parts = folder.parent, [folder.name, *parts]
    sys.path.insert(0, str(folder))
    name = ".".join(parts)
    spec = importlib.util.spec_from_file_location(f"{name}_file" if name in sys.modules else name, path.resolve())
    if spec is None or spec.loader is None:
        raise UsageError(f"{path} is not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def parse(words: Sequence[str], seed: int) -> tuple[list[Any], dict[str, Any]]:
    rng = np.random.default_rng(seed)
    args, kwargs = [], {}
    for name, text in map(_split, words):
        if name:
            kwargs[name] = _value(text, rng)
        else:
            args.append(_value(text, rng))
    return args, kwargs


def files(words: Sequence[str]) -> list[Path]:
    """The files that example arguments are read from."""
    return [Path(text) for _, text in map(_split, words) if text.endswith(".npy")]


def _split(word: str) -> tuple[str, str]:
    """The keyword, if there is one, and the value. A file may have `=` in its name, as `lr=0.1.npy` does."""
    word = word.strip()
    name, equals, rest = word.partition("=")
    is_file = word.endswith(".npy") and os.path.isfile(word)
    if not equals or not name.isidentifier() or (is_file and not os.path.isfile(rest)):
        return "", word
    if is_file:
        raise UsageError(
            f"{word} and {rest} both exist: write ./{word} for the first, or {name}=./{rest} for the second"
        )
    return name, rest


def _value(word: str, rng: np.random.Generator) -> object:
    if word.endswith(".npy"):
        try:
            return np.load(word, allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise UsageError(f"cannot read {word}: {getattr(error, 'strerror', None) or error}") from None
    if re.fullmatch(r"[1-9]\d*(x\d+)+", word):
        return _random("float64", word.replace("x", ","), rng)
    if match := re.fullmatch(r"([a-z]+\d*)\[((?:\d+ *, *)*\d*)\]", word):
        return _random(match[1], match[2], rng)
    try:
        return _with_arrays(ast.literal_eval(word))
    except (ValueError, SyntaxError, TypeError):
        raise UsageError(
            f"cannot read the argument {word!r}: write a literal such as 0.5, [1.0,2.0] or \"'text'\", "
            "a shape such as f64[5] or 3x4, or a .npy file"
        ) from None


def _random(name: str, lengths: str, rng: np.random.Generator) -> np.ndarray:
    """Floats lie between 0.5 and 1.5, where most functions are smooth. Integers are 0 or 1, so they index anything."""
    try:
        dtype = np.dtype(re.sub(r"^([fiuc])(?=\d)", lambda letter: _SHORT_DTYPES[letter[1]], name))
    except TypeError:
        raise UsageError(f"{name!r} is not a dtype: write f64, f32, i64, c128, bool or NumPy's name") from None
    real, imag = rng.uniform(0.5, 1.5, (2, *map(int, re.findall(r"\d+", lengths))))
    return np.asarray(real + 1j * imag if dtype.kind == "c" else real if dtype.kind == "f" else real > 1, dtype)


def _with_arrays(value: object) -> object:
    """A list of numbers, or of equally long such lists, becomes an array."""
    if isinstance(value, dict):
        return {key: _with_arrays(item) for key, item in value.items()}
    if not isinstance(value, (list, tuple)):
        return value
    items = type(value)(map(_with_arrays, value))
    is_numbers = all(isinstance(item, (int, float, complex, np.ndarray)) for item in items)
    return np.array(items) if type(value) is list and is_numbers and len(set(map(np.shape, items))) == 1 else items
