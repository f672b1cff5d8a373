"""Dicts of named arrays: checking one against another, and keeping one in a safetensors file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import Ast2GradError
from ..support.atomic import write_whole
from .errors import StateError

FORMAT_VERSION = 1
_VERSION_KEY = "ast2grad.format_version"

Arrays = dict[str, np.ndarray]
FilePath = str | os.PathLike[str]


def as_array(value: Any) -> np.ndarray:
    """Also takes a PyTorch tensor that needs a gradient, is on another device, or has a dtype that NumPy lacks."""
    if hasattr(value, "detach") and hasattr(value, "is_floating_point"):
        is_narrow = value.is_floating_point() and value.element_size() < 4
        value = (value.float() if is_narrow else value).numpy(force=True)
    return np.asarray(value)


def _can_store(array: np.ndarray, dtype: np.dtype[Any]) -> bool:
    """A count may come as a whole float, as it does when every entry of a state has been cast to half precision."""
    if array.dtype.kind == "f" and dtype.kind in "iub":
        with np.errstate(invalid="ignore"):
            return np.array_equal(array.astype(dtype), array)
    return array.dtype == dtype or np.can_cast(array.dtype, dtype, "same_kind")


def fitted(given: object, expected: Mapping[str, np.ndarray], what: str) -> Arrays:
    """`given` as arrays, if each can be stored in the expected one of its name. Otherwise every misfit is reported."""
    if not isinstance(given, Mapping):
        raise StateError(f"{what} must be a dict from names to arrays, not a {type(given).__name__}")
    problems = [f"{name!r} is missing" for name in expected if name not in given]
    arrays = {}
    for name, value in given.items():
        array = arrays[name] = as_array(value)
        if (target := expected.get(name)) is None:
            problems.append(f"{name!r} is not expected")
        elif not _can_store(array, target.dtype):
            problems.append(f"{name!r} is {'None' if value is None else array.dtype}, not {target.dtype}")
        elif array.shape != target.shape:
            problems.append(f"{name!r} has shape {array.shape}, not {target.shape}")
    if problems:
        raise StateError(f"{what} does not fit, so nothing was changed:" + "".join(f"\n  {p}" for p in problems))
    return arrays


def assign(targets: Mapping[str, np.ndarray], given: object, what: str) -> None:
    """Copy `given` into `targets`: all of it, or none."""
    arrays = {name: array.astype(targets[name].dtype) for name, array in fitted(given, targets, what).items()}
    if locked := [name for name, target in targets.items() if not target.flags.writeable]:
        raise StateError(f"{what} cannot be loaded into the read-only arrays {locked}")
    for name, array in arrays.items():
        targets[name][...] = array


def _safetensors() -> Any:
    try:
        import safetensors.numpy
    except ImportError:
        raise Ast2GradError(
            "save and load need safetensors, which is not installed",
            remedy="Install it with: pip install safetensors",
        ) from None
    return safetensors


def write(path: FilePath, arrays: Mapping[str, np.ndarray]) -> None:
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    if misfits := [f"{name!r} is {x.dtype}" for name, x in contiguous.items() if not _can_save(x.dtype)]:
        raise StateError(
            f"safetensors cannot hold these dtypes, so {os.fspath(path)} was not written: {', '.join(misfits)}",
            remedy="Write state_dict() with numpy.savez, and give what numpy.load reads to load_state_dict.",
        )
    write_whole(path, _safetensors().numpy.save(contiguous, {_VERSION_KEY: str(FORMAT_VERSION)}))


def _can_save(dtype: np.dtype[Any]) -> bool:
    """The dtypes depend on the version of safetensors."""
    safetensors = _safetensors()
    try:
        safetensors.numpy.save({"probe": np.zeros(1, dtype)})
    except (safetensors.SafetensorError, TypeError):
        return False
    return True


def read(path: FilePath) -> Arrays:
    """A file without a format version is another library's, and is taken as it is."""
    safetensors, name = _safetensors(), os.fspath(path)
    try:
        with safetensors.safe_open(name, "numpy") as file:
            version = (file.metadata() or {}).get(_VERSION_KEY, str(FORMAT_VERSION))
            if version != str(FORMAT_VERSION):
                raise StateError(
                    f"{name} has format version {version}, but this ast2grad reads version {FORMAT_VERSION}",
                    remedy="Upgrade ast2grad.",
                )
            dtypes = {key: file.get_slice(key).get_dtype() for key in file.keys()}  # noqa: SIM118
            widened = _bfloat16_arrays(name) if "BF16" in dtypes.values() else {}
            return {key: widened[key] if key in widened else file.get_tensor(key) for key in dtypes}
    except safetensors.SafetensorError as error:
        raise StateError(f"{name} is truncated, or is not a safetensors file ({error})") from None
    except (TypeError, AttributeError) as error:
        raise StateError(
            f"{name} holds a dtype that NumPy lacks ({error})", remedy="Save the model as float32."
        ) from None


def _bfloat16_arrays(path: str) -> Arrays:
    """NumPy has no bfloat16, but it is just the upper half of a float32."""
    with open(path, "rb") as file:
        entries = _safetensors().deserialize(file.read())
    return {
        key: (np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
        for key, entry in entries
        if entry["dtype"] == "BF16"
    }
