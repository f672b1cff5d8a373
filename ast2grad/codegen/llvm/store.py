"""Machine code on disk, so that another process need not compile it again.

An entry is one file: a checksum, a line of JSON, and an object file. Whatever goes wrong here costs only a compilation.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

MOST_BYTES = 256 * 2**20
_PREFIX = "ast2grad-kernel-"  # The folder is the user's choice, and nothing else in it is ours to delete.
_CHECKSUM = hashlib.sha256().digest_size


class ObjectCode(NamedTuple):
    needs: list[str]  # The symbols that it takes from the process.
    data: bytes


def _is_private(status: os.stat_result) -> bool:
    """The cache holds code that will be run, so it is used only if nobody else can write to it."""
    return not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o022)


def _path(key: bytes) -> Path | None:
    chosen = os.environ.get("AST2GRAD_CACHE_DIR")
    if chosen == "":
        return None
    folder = Path(chosen) if chosen else Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ast2grad")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / f"{_PREFIX}{key.hex()}" if _is_private(folder.stat()) else None


def read(key: bytes) -> ObjectCode | None:
    with contextlib.suppress(OSError, RuntimeError):
        if path := _path(key):
            with path.open("rb") as file:
                checksum, entry, status = file.read(_CHECKSUM), file.read(), os.fstat(file.fileno())
            if _is_private(status) and checksum == hashlib.sha256(key + entry).digest():
                with contextlib.suppress(OSError):
                    path.touch()
                header, _, data = entry.partition(b"\n")
                return ObjectCode(json.loads(header), data)
    return None


def write(key: bytes, code: ObjectCode) -> None:
    entry = json.dumps(code.needs).encode() + b"\n" + code.data
    with contextlib.suppress(OSError, RuntimeError):
        if path := _path(key):
            handle, draft = tempfile.mkstemp(prefix=_PREFIX, dir=path.parent)
            try:
                with open(handle, "wb") as file:
                    file.write(hashlib.sha256(key + entry).digest() + entry)
                os.replace(draft, path)
            finally:
                Path(draft).unlink(missing_ok=True)
            _trim(path.parent)


def _trim(folder: Path) -> None:
    """Keep the entries that were used last."""
    entries = []
    for path in folder.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):  # Another process may be trimming too.
            entries.append((path.stat(), path))
    size = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        size += status.st_size
        if size > MOST_BYTES:
            path.unlink(missing_ok=True)
