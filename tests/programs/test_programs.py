"""Programs as their authors would write them, each checked against finite differences in both directions."""

import importlib
import importlib.util
import pkgutil
from pathlib import Path

import pytest

import ast2grad as ag
from tests.harness import check
from tests.programs.cases import CASES
from tests.rules.conftest import rare_collections  # noqa: F401

for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    if not module.name.startswith("test_") and (module.name != "tables" or importlib.util.find_spec("pandas")):
        importlib.import_module(f"tests.programs.{module.name}")

# Known limits, each with what its error names.
REFUSED = {"scripts.ring_buffer_filter": "array.array"}
# Most of their time goes in following a library. The tests of its rules take those to second order.
SLOW = ("laboratory", "tables", "scientific", "applied.epidemic")


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("name", CASES)
def test_program(name):
    function, args = CASES[name]
    if name in REFUSED:
        with pytest.raises(ag.NoRuleError, match=REFUSED[name]):
            check(function, *args)
    else:
        check(function, *args, order=1 if name.startswith(SLOW) else 2)
