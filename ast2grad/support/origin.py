"""Telling the user's code from a library's, and naming functions in messages."""

import functools
import os
import sys
import sysconfig
import types

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


@functools.lru_cache(maxsize=4096)
def is_library_file(filename: str) -> bool:
    parts = filename.split(os.sep)
    installed = "site-packages" in parts or "dist-packages" in parts
    return installed or filename.startswith((_PACKAGE, "<frozen", sysconfig.get_path("stdlib") + os.sep))


def is_own_file(filename: str) -> bool:
    return filename.startswith(_PACKAGE)


def is_library(thing: types.FunctionType | types.ModuleType | type) -> bool:
    if isinstance(thing, types.FunctionType):
        return is_library_file(thing.__code__.co_filename)
    module = thing if isinstance(thing, types.ModuleType) else sys.modules.get(getattr(thing, "__module__", ""))
    if module is None:
        return False
    filename = vars(module).get("__file__")
    return is_library_file(filename) if filename else module.__name__ in sys.builtin_module_names


def is_trusted(thing: types.FunctionType | types.ModuleType | type) -> bool:
    """Whether code belongs to Python, NumPy, SciPy or this library. Any other package is treated as the user's own."""
    package = _package_of(thing)
    return (package in ("numpy", "scipy", "ast2grad") or package in sys.stdlib_module_names) and is_library(thing)


def is_foreign(cls: type) -> bool:
    """Whether the instances of a class are for the interpreter alone to look into."""
    return is_trusted(cls) or _package_of(cls) in ("pandas", "matplotlib", "numba", "torch")


def _package_of(thing: types.FunctionType | types.ModuleType | type) -> str:
    return (thing.__name__ if isinstance(thing, types.ModuleType) else thing.__module__ or "").partition(".")[0]


def public_name(function: object) -> str:
    """The dotted name by which a user knows a callable, such as `scipy.special.struve`."""
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    if not isinstance(name, str):
        return f"a {type(function).__qualname__} object"
    module = getattr(function, "__module__", None) or ""
    if not module:  # Some ufuncs do not know where they live.
        module = next(
            (home for home in ("numpy", "scipy.special") if _holds(sys.modules.get(home), name, function)), ""
        )
    module = "operator" if module == "_operator" else module.partition("._")[0]
    return name if module in ("", "builtins", "__main__") else f"{module}.{name}"


def _holds(module: object, name: str, function: object) -> bool:
    return isinstance(module, types.ModuleType) and vars(module).get(name) is function
