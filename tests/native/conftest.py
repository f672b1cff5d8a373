import pytest

import ast2grad as ag
from ast2grad.codegen.procedures import to_python
from ast2grad.native import variants

pytest.importorskip("llvmlite")


@pytest.fixture
def compiled(monkeypatch):
    """For each program that is compiled: its procedures as Python, and as LLVM's IR."""
    seen, to_llvm = [], variants.to_llvm

    def noting(procedures, slot_count):
        seen.append((to_python(procedures), to_llvm(procedures, slot_count)))
        return seen[-1][1]

    monkeypatch.setattr(variants, "to_llvm", noting)
    ag.clear_cache()
    return seen
