"""Programs as their authors would write them, each checked against finite differences in both directions."""

import copy
import importlib
import importlib.util
import pkgutil
from pathlib import Path

import pytest

import ast2grad as ag
from tests.harness import check, floats
from tests.programs.cases import CASES

pytestmark = pytest.mark.slow

for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    if not module.name.startswith("test_") and (module.name != "tables" or importlib.util.find_spec("pandas")):
        importlib.import_module(f"tests.programs.{module.name}")

# Known limits, each with what its error names.
REFUSED = {"scripts.ring_buffer_filter": "array.array"}
# These have a line that is interpreted. All the others compile, and the list may only get shorter.
INTERPRETED = {
    "applied.radiotherapy_plan",
    "applied.lifting_wavelet_shrinkage",
    "applied.dose_finding_crossing",
    "applied.white_balance",
    "applied.protein_superposition",
    "engineering.camera_path",
    "engineering.reliability_index",
    "engineering.dispatch_cost",
    "fortran.save_statement",
    "laboratory.road_network_travel_time",
    "laboratory.tracking_assignment",
    "laboratory.quantum_well",
    "laboratory.robust_summary",
    "matlab.truss_compliance",
    "matlab.newton_power_flow",
    "objects.energy_with_units",
    "objects.array_subclass_energy",
    "objects.triangle_quality",
    "sciences.particle_in_cell",
    "sciences.trial_analysis",
    "scientific.spline_airfoil",
    "scientific.michaelis_menten_fit",
    "scientific.summary_statistics",
    "scripts.arrhenius_with_float_subclass",
    "scripts.duck_array",
    "scripts.tax_schedule",
}
# Most of their time goes in following a library. The tests of its rules take those to second order.
SLOW = ("laboratory", "tables", "scientific", "applied.epidemic")


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("name", CASES)
@pytest.mark.filterwarnings("ignore:(invalid value|divide by zero):RuntimeWarning")
def test_program(name):
    function, args = CASES[name]
    if name in REFUSED:
        with pytest.raises(ag.NoRuleError, match=REFUSED[name]):
            check(function, *args)
    else:
        check(function, *args, order=1 if name.startswith(SLOW) else 2)
        assert compiles(function, args) == (name not in INTERPRETED)


def compiles(function, args):
    variables = tuple(i for i, arg in enumerate(args) if floats(arg))
    try:
        ag.grad(function, variables, strict=True)(*copy.deepcopy(args))
    except ag.UnsupportedError as error:
        assert "strict=True" in error.reason
        return False
    return True
