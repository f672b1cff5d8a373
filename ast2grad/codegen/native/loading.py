"""From a kernel's text to machine code, by way of a cache on disk where one can be had."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

IMPORTS = ("import math", "import numpy as np", "from ast2grad.codegen.native import primitives as nk")


@functools.cache
def _versions() -> bytes:
    """What the machine code depends on besides the text. Numba adds its own version, Python's and the processor."""
    return np.__version__.encode() + Path(__file__).with_name("primitives.py").read_bytes()


def _directory() -> Path | None:
    """The cache holds code that will be run, so it is used only if nobody else can write to it."""
    chosen = os.environ.get("AST2GRAD_CACHE_DIR")
    if chosen == "":
        return None
    path = Path(chosen) if chosen else Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ast2grad")
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = path.stat()
    is_private = not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    return path if is_private else None


def _saved(text: str) -> Path | None:
    with contextlib.suppress(OSError, RuntimeError):
        if directory := _directory():
            path = directory / f"kernel_{hashlib.sha256(text.encode() + _versions()).hexdigest()[:32]}.py"
            if not path.exists():
                handle, temporary = tempfile.mkstemp(dir=directory)
                with open(handle, "w", encoding="utf-8") as file:
                    file.write(text)
                os.replace(temporary, path)
            return path
    return None


@functools.lru_cache(maxsize=512)
def load(name: str, text: str) -> Callable[..., Any]:
    text = "\n".join([*IMPORTS, "", "", text])

    def compiled(filename: str) -> Any:
        namespace: dict[str, Any] = {"__name__": __name__}
        exec(compile(text, filename, "exec", dont_inherit=True), namespace)
        return namespace[name]

    if path := _saved(text):
        with contextlib.suppress(Exception):  # A damaged cache costs only time.
            return compiled(str(path))
    return compiled(f"<ast2grad {name}>")
