"""Every public name in NumPy, `math` and `cmath` is accounted for, and the docs say how."""

import importlib.util
import pathlib
import re

import numpy as np
import pytest

from ast2grad.rules import registry
from tests.harness import check
from tools import function_table

# These need no record, since no differentiated value goes into them and comes out again.
WITHOUT_FLOATS = {
    "numpy": """
        base_repr binary_repr mask_indices ndindex s_ index_exp
        busday_count busday_offset busdaycalendar datetime64 datetime_as_string datetime_data is_busday isnat
        timedelta64
        fromfile fromregex genfromtxt load loadtxt memmap
        errstate get_include get_printoptions getbufsize geterr geterrcall info printoptions set_printoptions
        setbufsize seterr seterrcall show_config show_runtime test
        character complexfloating dtype flexible floating generic inexact integer mintypecode number signedinteger
        typename ufunc unsignedinteger
    """,
    "numpy.ndarray": "base device dtype flags itemsize nbytes ndim shape size strides",
    "numpy.linalg": "LinAlgError test",
    "numpy.fft": "test",
}
# The interpreter sees through these by itself. Each has a program below.
SEEN_THROUGH = {
    "numpy.ndenumerate": lambda x: sum(v ** (i + j + 2) for (i, j), v in np.ndenumerate(x)),
    "numpy.ndarray.flat": lambda x: x.T.flat[1] * np.sum(x.flat[::3] ** 2),
    "numpy.flatiter": lambda x: sum(v**3 for v in x.flat),
    "numpy.ndarray": lambda x: np.sum(np.ndarray((2,), float, x, 8) ** 3),
    "numpy.matrix": lambda x: (np.matrix(x) ** 3)[0, 1],
    "numpy.asmatrix": lambda x: np.asmatrix(x).I[0, 1],
    "numpy.bmat": lambda x: (np.bmat([[x, x]]).T * x)[0, 1],
    "numpy.object_": lambda x: np.object_(x[0, 1]) ** 3,
    "numpy.add.at": lambda x: (np.add.at(x, (0, [1, 1]), x[1] ** 2), np.sum(x**3))[1],
}
# These hand out the array's memory. What is read from it is refused.
RAW_MEMORY = ["numpy.ndarray.ctypes", "numpy.ndarray.data"]
# NumPy 2.0 keeps these only to explain that they are gone.
REMOVED = ["numpy.ndarray.itemset", "numpy.ndarray.newbyteorder", "numpy.ndarray.ptp"]


@pytest.mark.parametrize("title", function_table.namespaces())
def test_every_name_is_classified(title):
    known = [*SEEN_THROUGH, *RAW_MEMORY, *REMOVED]
    missing = [
        name
        for name, member in function_table.public(function_table.namespaces()[title])
        if not isinstance(member, float | complex | bool | np.bool_ | tuple | dict | None)
        and function_table.verdict(member) is None
        and name not in WITHOUT_FLOATS.get(title, "").split()
        and f"{title}.{name}" not in known
    ]
    assert not missing


def test_every_ufunc_method_that_takes_floats_is_classified():
    missing = [
        f"{name}.{method}"
        for name, ufunc in function_table.public(np)
        if isinstance(ufunc, np.ufunc) and not ufunc.signature and ufunc.nout == 1
        if any(types.startswith("d" * ufunc.nin) for types in ufunc.types)
        for method in (function_table.UFUNC_METHODS if ufunc.nin == 2 else ["at"])
        if registry.lookup(getattr(ufunc, method)) is None and f"numpy.{name}.{method}" not in SEEN_THROUGH
    ]
    assert not missing


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("name", SEEN_THROUGH)
def test_what_needs_no_record_differentiates(name):
    gradient = check(SEEN_THROUGH[name], np.array([[0.3, -0.7], [1.1, 0.4]]))
    assert np.any(gradient[0])


def test_the_table_in_the_docs_is_current():
    text = function_table.PAGE.read_text(encoding="utf-8")
    if function_table.versions() in text:
        assert text == function_table.page(), "run: python -m tools.function_table"
    # Other versions of the libraries have other names, so only those in common can be compared.
    verdicts, compared = function_table.verdicts(), 0
    for section in text.split("\n## ")[1:]:
        own = verdicts.get(section.partition("\n")[0], {})
        for kind, names in re.findall(r"^\*\*(.*)\*\*\n((?:.+\n)+)", section, re.MULTILINE):
            for name in own.keys() & set(re.findall(r"`(.*?)`", names)):
                assert own[name] == kind, name
                compared += 1
    assert compared > 500


def test_every_module_of_rules_loads():
    for path in pathlib.Path(registry.__file__).parent.rglob("[a-z]*.py"):
        parts = path.relative_to(pathlib.Path(registry.__file__).parent).with_suffix("").parts
        if parts[0] not in ("scipy", "pandas") or importlib.util.find_spec(parts[0]):
            assert importlib.import_module(".".join(["ast2grad.rules", *parts]))


def test_rules_that_do_not_fit_a_version_cost_one_warning():
    registry.defer("math", "ast2grad.rules.for_another_version")
    with pytest.warns(UserWarning, match="lacks some rules for this version of math"):
        assert registry.lookup(object()) is None
    assert registry.lookup(object()) is None
