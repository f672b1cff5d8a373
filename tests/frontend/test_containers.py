"""Variables, lists and dicts that change under the compiler's eyes."""

import functools
import math
import operator

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check, is_compiled

X = np.array([0.7, -0.4, 1.3, 0.2, -0.9])
BARS = [(0, 1), (1, 2), (2, 0)]


def counter(start):
    def step(amount):
        nonlocal start
        start = np.sin(start) + amount
        return start

    return step


def assigns_through_nonlocal(x):
    total, first, second = 1.0, counter(x[0]), counter(x[1])

    def add(value):
        nonlocal total
        if value > 0:
            total = total * first(value)

    for value in x:
        add(value * second(total))
    return total + first(0.0)


def keeps_its_state_in_a_dict(x):
    state = {"u": x * 1.0, "time": 0.0}
    same = state
    state["energy"] = x[0]
    for i in range(len(x)):
        if x[i] > 0:
            same["u"] = np.sin(state["u"]) * state["time"] + x
        state["time"] += x[i] ** 2
        state.update(energy=state["energy"] * state["u"][i])
    return sum(np.sum(value) for value in state.values())


def copies_a_dict_before_changing_it(x):
    first = {key: x[k] for k, key in enumerate("abc")}
    second, third = dict(first), {**first}
    for key in second:
        second[key] = second[key] * first["b"]
    third["it's\n"] = x[4]
    return math.prod(value for _, value in sorted(second.items())) * first["a"] + third["it's\n"] * len(third)


def slices_and_joins_lists(x):
    items = [value * value for value in x if value > -0.5]
    both = items[1:-1] + [x[0]] + items[::-1][:2] + items[-9:1]
    return functools.reduce(lambda total, item: np.sin(total) + item, both, 0.5) * functools.reduce(operator.mul, x)


def unpacks_derived_arrays(x):
    *scales, last = np.exp(x[1:])
    a, b = (scale * last for scale in scales[:2])
    return a * math.hypot(b, *x[:2])


def zips_an_array_with_constants(x):
    total = 0.0
    for area, (a, b) in zip(x, BARS):
        total += area * np.sin(x[a] - x[b])
    return total


def sums_arrays_from_a_generator(x):
    rows = np.sin(x[:, None] * x)
    return sum(row * weight for row, weight in zip(rows[1:], x)) @ x


def reads_what_an_earlier_pass_assigned(x):
    total, last = 0.0, None
    for i in range(len(x)):
        if i not in {0, -1}:
            total += x[i] * previous + last[i]  # noqa: F821
        previous, last = np.sin(total + x[i]), x * x[i]  # noqa: F841
    return total


def keeps_what_the_last_match_assigned(x):
    for i in range(len(x)):
        if x[i] < -0.5:
            break
        if x[i] > 0.5:
            found = np.sin(x * x[i])
    return found @ x


def searches_with_generators(x):
    total = max(value * value for value in x) * min(x)
    if any(x[i] > 1 for i in range(100)) and not all(a < b for a in x[:2] if a < 0 for b in (0.0, x[4], 1.0)):
        total = total * x[0]
    return total


def is_peeled_and_then_unrolled(x):
    total, y, last = 0, x * 1.0, None
    for i in range(3):
        y *= x[i]
        total = total + y
        if last is not None:
            y = y * (np.sin, np.cos, np.exp)[i](x)
        last = y
    return np.sum(total * y)


def formats_its_messages(x):
    for i, value in enumerate(x.tolist()):
        if value > 2:
            raise OverflowError("item %d is %.1f" % (i, value))  # noqa: UP031
        if type(value) is not float or value < -2:
            raise ValueError("item {} is {value:.1f}".format(i, value=value))  # noqa: UP032
    return x @ x


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_formatted_message_shows_the_values(backend):
    pytest.importorskip(backend)
    with pytest.raises(OverflowError, match=r"item 2 is 2\.6"):
        ag.grad(formats_its_messages, backend=backend)(2 * X)
    with pytest.raises(ValueError, match=r"item 2 is -2\.6"):
        ag.grad(formats_its_messages, backend=backend)(-2 * X)


class Scale:
    def __init__(self, factor):
        self.factor = factor


def assigns_an_attribute_in_a_first_pass(x):
    scale, total = Scale(3.0), 0
    for i in range(len(x)):
        total = total + x * x[i] * scale.factor
        scale.factor = 0.5
    return np.sum(total)


@pytest.mark.parametrize(
    "function",
    [
        assigns_through_nonlocal,
        keeps_its_state_in_a_dict,
        copies_a_dict_before_changing_it,
        slices_and_joins_lists,
        unpacks_derived_arrays,
        zips_an_array_with_constants,
        sums_arrays_from_a_generator,
        assigns_an_attribute_in_a_first_pass,
        reads_what_an_earlier_pass_assigned,
        is_peeled_and_then_unrolled,
        keeps_what_the_last_match_assigned,
        searches_with_generators,
        formats_its_messages,
    ],
)
def test_it_compiles_and_is_right_for_each_length(function):
    assert is_compiled(function, X)
    check(function, X)
    check(function, np.append(X, 0.3), order=1, forward=False)


def changes_a_list_that_it_walks_backwards(x):
    items, total = [x[0], x[1], x[2]], 0.0
    for item in reversed(items):
        total = total + item * item
        items[0] = total
    return total


def changes_a_dict_whose_values_it_walks(x):
    table, total = {"a": x[0], "b": x[1]}, 0.0
    for value in table.values():
        total = total + value * value
        table["b"] = total
    return total


def changes_one_of_two_dicts(x):
    first, second = {"a": x[0]}, {"a": x[1]}
    chosen = first if x[2] > 0 else second
    chosen["a"] = chosen["a"] * x[3]
    return first["a"] * np.sin(second["a"])


def adds_a_key_on_one_path(x):
    table = {"a": x[0]}
    if x[1] > 0:
        table["b"] = x[2]
    return sum(table.values()) ** 2


def shares_its_keywords(x):
    def scaled(**options):
        options["a"] = options["a"] * x[1]
        return options["a"]

    table = {"a": x[0]}
    return scaled(**table) * table["a"]


@pytest.mark.parametrize(
    "function",
    [
        changes_a_list_that_it_walks_backwards,
        changes_a_dict_whose_values_it_walks,
        changes_one_of_two_dicts,
        adds_a_key_on_one_path,
        shares_its_keywords,
    ],
)
def test_a_change_that_shows_elsewhere_is_not_lost(function):
    check(function, X)
    check(function, -X, order=1)


def test_a_dict_that_was_changed_can_be_returned():
    def loss(x):
        parts = {}
        parts["fit"] = np.sum(x * x)
        for value in x:
            parts["fit"] += value
        return parts["fit"], parts

    gradient = ag.grad(loss, has_aux=True)
    assert "_backward(saved" in ag.source(gradient, X)
    d_x, parts = gradient(X)
    np.testing.assert_allclose(d_x, 2 * X + 1)
    assert parts == loss(X)[1]


def test_a_method_of_list_on_an_array_raises_as_in_python():
    with pytest.raises(TypeError, match="pop"):
        ag.grad(lambda x: list.pop(x))(X)


def test_a_list_that_contains_itself_is_left_to_the_interpreter():
    def f(x):
        items = []
        items.append(items)
        return np.ndim(np.shape(items)) if x[0] > 5 else x @ x

    np.testing.assert_allclose(ag.grad(f)(X), 2 * X)


def test_a_display_unpacks_a_list_of_any_length():
    def f(x, n):
        rows = [x * k for k in range(n)]
        both = [x[:1], *rows, np.sin(x), *rows]
        rows.append(x)
        return np.sum(np.concatenate(both) ** 2) * len(both)

    for n in 0, 3:
        assert is_compiled(f, np.arange(3.0), n)
        check(f, np.arange(3.0), n)
