import subprocess
import sys

import numpy as np
import pytest

import ast2grad as ag


@pytest.mark.parametrize("package", ["torch", "jax"])
def test_a_missing_framework_is_named(package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ag.Ast2GradError, match=f"pip install {package}$"):
        getattr(ag, f"to_{package}")(np.sin)


def test_no_framework_is_imported_before_a_call():
    program = "import sys; from ast2grad import to_jax, to_torch; assert not {'jax', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
