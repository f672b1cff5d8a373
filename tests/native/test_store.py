"""The cache on disk. Whatever is wrong with it costs a compilation and nothing else."""

import concurrent.futures
import os
import subprocess
import sys
from pathlib import Path

import pytest

import ast2grad as ag
from ast2grad.codegen.llvm import machine, store

SCRIPT = """
import math
import sys
import ast2grad as ag

def f(x):
    for _ in range(3):
        x = math.sin(x) * {factor}
    return x

expected = ag.grad(f)(1.0)
assert "llvmlite" not in sys.modules
from ast2grad.codegen.llvm import machine

compiled, compile = [], machine._compiled
machine._compiled = lambda text: compiled.append(text) or compile(text)
assert ag.grad(f, backend="native")(1.0) == expected
assert "numba" not in sys.modules
print("compiled" if compiled else "loaded")
"""
KEY, CODE = b"key", store.ObjectCode(["sin"], b"machine\ncode")
posix = pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs POSIX permissions")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("AST2GRAD_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def run_script(folder, factor=2.0):
    script = folder.with_name("script.py")
    script.write_text(SCRIPT.format(factor=factor))
    environment = os.environ | {"PYTHONPATH": str(Path(ag.__file__).parent.parent)}
    return subprocess.check_output([sys.executable, script], env=environment, text=True).strip()


def test_a_second_process_compiles_nothing_until_the_text_changes(folder):
    assert run_script(folder) == "compiled"
    assert run_script(folder) == "loaded"
    assert run_script(folder, factor=3.0) == "compiled"


def test_the_key_covers_the_version_and_the_processor(monkeypatch):
    keys, other = {machine.key_for("text")}, machine.host()._replace(processor="other")
    monkeypatch.setattr(machine.llvmlite, "__version__", "1")
    keys.add(machine.key_for("text"))
    monkeypatch.setattr(machine, "host", lambda: other)
    assert len(keys | {machine.key_for("text")}) == 3


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?", lambda b: b"?" + b[1:]])
def test_a_damaged_entry_is_ignored_and_replaced(folder, damage):
    store.write(KEY, CODE)
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert store.read(KEY) is None
    store.write(KEY, CODE)
    assert store.read(KEY) == CODE


def test_an_entry_under_another_key_is_ignored(folder):
    store.write(KEY, CODE)
    (path,) = folder.iterdir()
    path.rename(str(path).replace(KEY.hex(), b"other".hex()))
    assert store.read(b"other") is None


def test_code_that_needs_a_missing_symbol_is_not_linked():
    with pytest.raises(OSError, match="no_such_function"):
        machine._linked(CODE._replace(needs=["no_such_function"]), 1)


@posix
def test_it_is_private(folder):
    store.write(KEY, CODE)
    (path,) = folder.iterdir()
    assert (folder.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)
    path.chmod(0o666)
    assert store.read(KEY) is None
    path.chmod(0o600)
    folder.chmod(0o777)
    store.write(b"other", CODE)
    assert store.read(KEY) is None
    assert list(folder.iterdir()) == [path]


def test_a_read_only_folder_is_still_read(folder, monkeypatch):
    def refuse(*args, **kwargs):
        raise PermissionError

    store.write(KEY, CODE)
    monkeypatch.setattr(Path, "touch", refuse)  # Permissions would not stop a superuser.
    monkeypatch.setattr(store.tempfile, "mkstemp", refuse)
    store.write(b"other", CODE)
    assert (store.read(KEY), store.read(b"other")) == (CODE, None)


def test_a_write_that_fails_leaves_nothing(folder, monkeypatch):
    def fail(*args):
        raise OSError

    monkeypatch.setattr(os, "replace", fail)
    store.write(KEY, CODE)
    assert not list(folder.iterdir())


def test_a_folder_that_cannot_be_made_costs_a_compilation(folder):
    folder.write_text("a file")
    assert run_script(folder) == "compiled"


def test_readers_see_whole_entries_while_others_write(folder):
    codes = [CODE._replace(data=bytes([k]) * 100_000) for k in range(4)]
    store.write(KEY, codes[0])

    def contend(code):
        return [store.write(KEY, code) or store.read(KEY) for _ in range(25)]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(found in codes for seen in pool.map(contend, codes) for found in seen)
    assert len(list(folder.iterdir())) == 1


def test_it_is_bounded_and_keeps_what_was_used_last(folder, monkeypatch):
    monkeypatch.setattr(store, "MOST_BYTES", 2500)
    code = CODE._replace(data=bytes(1000))
    store.write(b"a", code)
    store.write(b"b", code)
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    (folder / "notes.txt").write_bytes(bytes(5000))
    store.read(b"a")
    store.write(b"c", code)
    assert [store.read(key) for key in (b"a", b"b", b"c")] == [code, None, code]
    assert (folder / "notes.txt").exists()
