"""Element-wise calls on a Series: pandas runs as it is for the labels, unless it would do more than label."""

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check, define

pd = pytest.importorskip("pandas")

X = np.array([0.7, 0.4, 1.3])
LEVELS = pd.Series([1.5, 0.5, 2.0], index=list("abc"), name="level")


def with_series(expression):
    lines = f"s = pd.Series(x, index=LEVELS.index, name='level')\n    return {expression}"
    return define(f"def f(x):\n    {lines}\n", pd=pd, LEVELS=LEVELS)


@pytest.mark.parametrize(
    "expression",
    [
        "(2 - s) * LEVELS / x[0] + x[1] ** s",
        "x * LEVELS - np.hypot(s, LEVELS) * np.sin(s * s)",
        "np.maximum(s, 0.5) * np.positive(s) * np.floor(s + 1) * np.greater(s, 0.5)",
        "s * LEVELS[::-1] + np.arctan2(s, LEVELS[::-1])",
        "(s * LEVELS[1:]).fillna(x[0]) + s % 0.3",
        "s * LEVELS.astype(int) + s * np.array(2.0)",
    ],
)
def test_labels_values_and_derivatives(expression):
    function = with_series(expression)
    pd.testing.assert_series_equal(ag.vjp(lambda x: (x[0], function(x)), X)[0][1], function(X), check_exact=True)
    check(lambda x: np.sum(np.sin(function(x).to_numpy())), X)


def test_an_index_and_attributes_keep_their_derivatives():
    def function(x):
        by_place, tagged = pd.Series(x * x, index=x), pd.Series(x)
        tagged.attrs["scale"] = 2 * x
        return np.hypot(by_place * 2, by_place).index.to_numpy() @ (tagged * 2).attrs["scale"]

    check(function, X, order=1)


def test_a_write_to_a_result_does_not_reach_its_operand():
    def function(x):
        series = pd.Series(x * x)
        result = np.positive(series) * 1
        result.iloc[0] = x[1]
        return (result * series).sum()

    check(function, X, order=1)
