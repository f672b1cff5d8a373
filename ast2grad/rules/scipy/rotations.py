"""`scipy.spatial.transform`. SciPy has a Python twin of each compiled routine, for other array libraries."""

import types
from typing import Any

from scipy.spatial.transform import _rotation_cy, _rotation_xp

from ..registry import Composite, register


def _follow_twin(compiled: Any, twin: Any) -> None:
    register(compiled, Composite(lambda *args, **options: twin(*args, **options), internal=True))


for _name, _twin in vars(_rotation_xp).items():
    is_own = isinstance(_twin, types.FunctionType) and _twin.__module__ == _rotation_xp.__name__
    if is_own and _name[0] != "_" and hasattr(_rotation_cy, _name):
        _follow_twin(getattr(_rotation_cy, _name), _twin)
