"""Lists of records, deques, and containers from outside are changed in a loop that stays one compiled loop."""

import collections
import copy
import dataclasses
import heapq
import types
import typing

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check, define, is_compiled

X = np.linspace(0.2, 1.4, 20)  # Too long to unroll.


class Sample(typing.NamedTuple):
    time: float
    level: float


@dataclasses.dataclass
class Event:
    step: int
    size: float


def program(body):
    lines = "".join(f"    {line}\n" for line in body.strip().splitlines())
    names = {"deque": collections.deque, "heapq": heapq, "Sample": Sample, "Event": Event}
    return define(f"def f(x, o):\n{lines}", **names)


def outside():
    return types.SimpleNamespace(
        log=[], numbers=[0.5, 0.25, 2.0], queue=collections.deque([0.3, 0.6], 3), state={"v": 0.1}, mixed=["a", 1.0]
    )


def runs(function, *args):
    """How many times compiled code was entered for a call. Nothing may be interpreted."""
    gradient = ag.grad(function, strict=True)
    gradient(*copy.deepcopy(args))
    before = ag.cache_info().hits
    gradient(*copy.deepcopy(args))
    return ag.cache_info().hits - before


OWN = {
    "tuples": """
rows = [(0.0, x[0])]
for v in x:
    rows.append((rows[-1][0] + v, np.sin(rows[-1][1]) * v))
return sum(t * y for t, y in rows) + np.sum(np.array(rows) ** 2)
""",
    "named tuples": """
rows = [Sample(k * 0.1, v * v) for k, v in enumerate(x) if v > 0.5]
return rows[2].level * rows[-1].time + sum(row.level for row in rows[1:]) + len(rows)
""",
    "dicts with labels": """
rows = []
for v in x:
    if v > 0.9:
        rows.append({"side": "sell", "size": v * v, "book": x * v})
    else:
        rows.append({"side": "buy", "size": np.exp(v), "book": x})
return sum(row["size"] * (1 if row["side"] == "buy" else -2) + row["book"][1] for row in rows)
""",
    "objects": """
events = []
for k in range(len(x)):
    if not events or x[k] > events[-1].size:
        events.append(Event(k, 1.1 * x[k]))
return sum(event.size ** 2 * event.step for event in reversed(events))
""",
    "a stack": """
stack, total = [(x[0], 0)], 0.0
while stack:
    value, depth = stack.pop()
    total += value * x[depth]
    if depth < 3:
        stack.append((np.sin(value), depth + 1))
        stack.append((value * x[1], depth + 1))
return total
""",
    "a window": """
window, total = deque(maxlen=3), 0.0
for v in x:
    window.append(v * v)
    total += np.mean(window) * window[0] + sum(window) * window[-1] / len(window)
return total
""",
    "a queue": """
waiting, total = deque([(0, x[0])]), 0.0
for k, v in enumerate(x):
    waiting.append((k, v * v))
    while waiting and waiting[0][0] < k - 2:
        total += np.sin(waiting.popleft()[1]) * v
return total + isinstance(waiting, deque) + hasattr(waiting, "rotate")
""",
    "a delay line": """
line, total = deque([0.0] * 4, 4), 0.0
for v in x:
    line.appendleft(np.tanh(v + line[3]))
    line[1] *= v
    total += line[0] * line[2]
return total + line.pop()
""",
}
BORROWED = {
    "appended numbers": "for v in x:\n    o.log.append(v * v)\nreturn x @ x",
    "appended records": "for k, v in enumerate(x):\n    o.mixed.append({'k': k, 'v': (v * v, 'm')})\nreturn x @ x",
    "appended objects": "for k, v in enumerate(x):\n    o.log += [Event(k, v * v)]\nreturn x @ x",
    "appended and read": "for v in x:\n    o.numbers.append(np.sin(o.numbers[-2]) * v)\nreturn o.numbers[-1]",
    "assigned items": "for k, v in enumerate(x):\n    o.numbers[k % 3] += o.numbers[0] * v / 9\nreturn sum(o.numbers)",
    "under two names": "same = o.log\nfor v in x:\n    same.append(v * v)\nreturn o.log[3] * len(same)",
    "a deque": "for v in x:\n    o.queue.append(np.sin(v * o.queue[0]))\nreturn o.queue[1]",
    "a deque as a log": "for v in x:\n    o.queue.append(v * v)\nreturn x @ x",
    "a dict": "o.state['n'] = 0\nfor v in x:\n    o.state['v'] += np.cos(o.state['v']) * v\nreturn o.state['v']",
}


@pytest.mark.parametrize("name", OWN)
def test_a_container_of_its_own_compiles_whole(name):
    function = program(OWN[name])
    assert is_compiled(function, X, None)
    check(function, X, None)


@pytest.mark.parametrize("name", BORROWED)
def test_a_container_from_outside_is_changed_as_in_a_plain_call(name):
    function, plain, own = program(BORROWED[name]), outside(), outside()
    for _ in range(3):
        assert ag.value_and_grad(function, strict=True)(X, own)[0] == function(X, plain)
        assert own == plain
    assert runs(function, X, outside()) <= 3
    check(function, X, outside(), argnums=(0,))


@pytest.mark.parametrize("name", BORROWED)
def test_what_is_left_in_it_keeps_its_derivative(name):
    inner = program(BORROWED[name])

    def afterwards(x, o):
        inner(x, o)
        kept = ag.flatten([[], *map(list, [o.log, o.numbers, o.queue]), o.mixed[2:], heapq.heappop([o.state])])[0]
        return np.sum(np.sin(kept))

    check(afterwards, X, outside(), argnums=(0,), order=1)


def test_a_growing_history_is_compiled_for_once():
    gradient, o = ag.grad(program(BORROWED["appended numbers"])), outside()
    gradient(X, o)
    before = ag.cache_info().compiles
    for _ in range(5):
        gradient(X, o)
    assert ag.cache_info().compiles == before and len(o.log) == 6 * len(X)


def test_two_lists_that_turn_out_to_be_one():
    function = program("for v in x:\n    o.log.append(v * v)\nreturn o.numbers[-1] * x[0]")
    check(function, X, outside(), argnums=(0,))
    shared = outside()
    shared.log = shared.numbers
    check(function, X, shared, argnums=(0,))


def test_appends_before_an_exception_are_made():
    function = program("for k in range(30):\n    o.log.append(x[k] * 2)\nreturn x[0]")
    with pytest.raises(IndexError):
        ag.grad(function)(X, o := outside())
    assert o.log == list(2 * X)


@pytest.mark.parametrize(
    "body",
    [
        "rows = [Event(0, v) for v in x]\nrows[3].size *= x[0]\nreturn rows[3].size * rows[4].size",
        "e = Event(0, x[0])\nrows = [e for v in x]\nheapq.heappop([rows])[0].size *= x[1]\nreturn rows[5].size",
        "rows = []\nfor v in x:\n    rows.append(e := {'v': v})\n    e['v'] *= v\nreturn rows[2]['v']",
        "rows = []\nfor v in x:\n    rows.append(e := [v, v])\nheapq.heappop([e])[0] = x[0]\nreturn rows[-1][0] ** 2",
        "a = [{'v': v} for v in x]\nb = a[1:]\nheapq.heappop([b])[0]['v'] = x[5] ** 2\nreturn a[1]['v']",
        "for key in o.state:\n    set()\n    o.state[key] = x[0] * x[1]\nreturn o.state['v']",
        "t = 0.0\nfor v in o.queue:\n    set()\n    t += np.sin(v * x[0] + o.queue[0] * x[1])\nreturn t",
    ],
)
def test_objects_keep_their_identity(body):
    check(program(body), X, outside(), argnums=(0,))
