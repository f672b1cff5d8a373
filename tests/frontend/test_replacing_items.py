"""A loop may replace the items of the list that it runs over, and sees those that are replaced ahead of it."""

import numpy as np
import pytest

from tests.harness import check, define, is_compiled

X = np.array([0.7, -0.4, 1.3, 0.2])
LISTS = {"short": "[x[0], x[1] * x[2], x[3], x[0]]", "long": "[v * v for v in x]"}
LOOPS = {
    "current": "for i, v in enumerate(items):\n        items[i] = np.sin(v) * total\n        total = total + v",
    "behind": "for i, v in enumerate(items):\n        items[0] = items[0] * v + i",
    "ahead": "for v in items:\n        items[-1] = v * total\n        total = total + v",
    "reversed": "for v in reversed(items):\n        items[1] = v * total\n        total = total + v",
    "zipped": "for v, w in zip(items, (1.0, 2.0, 3.0, 4.0)):\n        items[2] = v * w\n        total = total * v",
    "with an array": "for v, w in zip(items, x):\n        items[2] = v * w\n        total = total * v",
    "mapped": "for v in map(np.sin, items):\n        items[2] = v * total\n        total = total * v",
    "nested": "for v in items:\n        for w in items:\n            items[1] = v * w\n            total = total + w",
}


def program(items, loop):
    return define(f"def f(x):\n    items, total = {items}, x[1]\n    {loop}\n    return total * (np.array(items) @ x)")


@pytest.mark.parametrize("items", LISTS)
@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.slow
def test_the_loop_sees_what_python_would(items, loop):
    function = program(LISTS[items], LOOPS[loop])
    check(function, X)
    if items == "long" and loop != "zipped":
        assert is_compiled(function, X)


def test_items_of_any_type_can_be_replaced_once_they_are_taken():
    def function(x):
        items = [x, None, np.outer(x, x)]
        for i, (item, power) in enumerate(zip(items, (2, 1, 3))):
            items[i] = None if item is None else np.sum(item**power)
        return items[0] * items[2]

    assert is_compiled(function, X)
    check(function, X)
