"""Random programs full of control flow, views, aliases and writes, as text. Equal seeds give equal programs.

Every value stays bounded and every function smooth, so finite differences can judge them. Branches test either
integers or floats; a float that lands within a step of its threshold is rare enough to have never come up.
"""

import random

import numpy as np

N = 5
HELPERS = """
def bump(target, amount):
    target += amount
    return target

def scale_then_add(out, source):
    out *= 0.5
    out += np.sin(source)

def first_above(v, limit):
    for k in range(len(v)):
        if v[k] > limit:
            return v[k] * v[0]
    return limit

def filled(v, s):
    out = np.empty(len(v))
    for k, item in enumerate(v):
        out[k] = np.cos(item * s)
    return out

def pair(a, b=0.5):
    return np.tanh(a * b), a + b
"""


def arguments(seed):
    rng = np.random.default_rng(seed)
    layouts = [rng.normal(size=(N, N)), np.asfortranarray(rng.normal(size=(N, N)))]
    return rng.normal(size=N), rng.normal(size=N), layouts[seed % 2], float(rng.normal()), 2 + seed % 2


def program(seed):
    return HELPERS + _Writer(random.Random(seed)).function()


class _Writer:
    SCALARS, VECTORS, MATRICES = ("s", "t", "p"), ("x", "u", "v", "c"), ("m", "w")

    def __init__(self, rng):
        self.rng, self.indices, self.depth = rng, [], 0

    def pick(self, *options):
        """One option, with its fields filled: {s} a number, {v} a vector, {m} a matrix; capitals can be written to."""
        text = self.rng.choice(options)
        fields = {"s": self.scalar, "v": self.vector, "m": self.matrix, "i": self.index, "b": self.condition}
        fields |= {"S": lambda: self.rng.choice(self.SCALARS), "V": self.vector_place, "M": self.matrix_place}
        fields |= {"U": lambda: self.rng.choice(self.VECTORS), "W": lambda: self.rng.choice(self.MATRICES)}
        self.depth += 1
        head, *parts = text.split("{")
        text = head + "".join(fields[part[0]]() + part[2:] for part in parts)
        self.depth -= 1
        return text

    def is_leaf(self):
        return self.rng.random() < 0.3 * (self.depth - 0.5)

    def index(self):
        looped = [form.format(i) for i in self.indices for form in ("{}", "{} - 1", "({} + 2) % 5")]
        return self.rng.choice([*looped, *looped, "0", "2", "-1", "n"])

    def vector_place(self):
        return self.pick("{U}", "{U}", "{U}", "{W}[{i}]", "{W}[:, {i}]", "{U}[::-1]", "{W}.T[{i}]")

    def matrix_place(self):
        return self.pick("{W}", "{W}", "{W}.T", "{W}[::-1]")

    def scalar(self):
        if self.is_leaf():
            return self.pick("{S}", "{S}", "{V}[{i}]", "{M}[{i}, {i}]", "0.7", "h[-1]", "h[0]")
        return self.pick(
            *("({s} + {s})", "({s} - {s})", "np.tanh({s} * {s})", "math.sin({s})", "({s} / (2 + {s} ** 2))"),
            *("np.mean({v})", "np.sin({v} @ {v})", "({s} if {b} else {s})", "max({s}, {s} + 0.0123)", "float({s})"),
            *("first_above({V}, 0.31)", "pair({s}, {s})[0]", "np.cos(np.sum({m}))", "({v})[{i}]", "np.sin(sum(h))"),
        )

    def vector(self):
        if self.is_leaf():
            return self.vector_place()
        return self.pick(
            *("({v} + {v})", "({v} - {s})", "np.sin({v} * {v})", "np.cos({s} * {v})", "np.tanh({m} @ {v})"),
            *("({v})[[0, 2, 2, -1, 1]]", "np.where({v} > 0.21, {v}, {s})", "np.mean({m}, axis=0)", "({v}).copy()"),
            *("np.concatenate([({v})[:2], ({v})[2:]])", "np.array([{s}, {s}, 1.0, {S}, {S}])", "filled({V}, {s})"),
            *("({V} if {b} else {V})", "np.asarray({V})", "np.zeros(5)", "({m}).reshape(-1)[3:8]", "({v} * ({v})[:1])"),
        )

    def matrix(self):
        if self.is_leaf():
            return self.matrix_place()
        return self.pick("np.sin({m} * {v})", "np.tanh({m} @ {m})", "np.outer({v}, np.sin({v}))", "({m} + {s})")

    def condition(self):
        return self.pick("{s} > 0.11", "{i} % 2 == 0", "{S} < 0.23 or n > 2", "not {V}[{i}] > -0.17")

    def simple(self):
        return self.pick(
            *("{S} = {s}", "{S} += {s}", "{S} *= np.cos({s})", "s, t = t, s", "{S}, {S} = pair({s})"),
            *("{U} = {v}", "{U} = {v}", "{U} = {V}", "u, v = v, u", "{W} = {m}", "{U} = bump({V}, {s})"),
            *("{V}[{i}] = {s}", "{V}[{i}] += {s}", "{M}[{i}, {i}] *= np.cos({s})", "{V}[{i}] -= {s}"),
            *("{V} += {v}", "{V} *= np.cos({v})", "{V}[1:] = ({v})[:-1]", "{V}[:2] -= {s}", "{M}[{i}] = {v}"),
            *("{V}[[1, 3, 1]] = ({v})[:3]", "{V}[[0, 0, 2]] += {s}", "{U}[{v} > 0.13] = {s}", "{W} += {v}"),
            *("np.add.at({V}, [0, 2, 0], ({v})[:3])", "np.sin({v}, out={V})", "scale_then_add({V}, {V})"),
            *("h.append({s})", "h[0] = {s}", "h[-1] += {s}", "{V}.fill({s})"),
        )

    def block(self, level, count):
        lines = []
        for _ in range(count):
            kind = self.rng.random() if level < 3 else 1.0
            if kind < 0.12:
                lines += [f"if {self.condition()}:", *self.nested(level)]
                lines += ["else:", *self.nested(level)] if self.rng.random() < 0.5 else []
            elif kind < 0.3:
                lines += self.loop(level)
            elif kind < 0.38 and level:
                exits = ["break", "continue"] * 2 * bool(self.indices) + [f"return {self.outcome()}"]
                lines += [f"if {self.condition()}:", f"    {self.rng.choice(exits)}"]
            else:
                lines.append(self.simple())
        return lines

    def nested(self, level):
        return [f"    {line}" for line in self.block(level + 1, self.rng.randint(1, 3))]

    def loop(self, level):
        i = f"i{level}"
        heads = [
            [f"for {i} in {over}:"] for over in ("range(n)", "range(1, n)", "reversed(range(n))", "range(4, 0, -2)")
        ]
        heads += [
            [f"{i} = 0", f"while {i} < n:", f"    {i} += 1"],
            [f"for {i}, p in enumerate({self.vector_place()}[:2]):"],
        ]
        head = self.rng.choice(heads)
        self.indices.append(i)
        body = self.nested(level)
        self.indices.pop()
        return head + body + (["else:", f"    {self.simple()}"] if self.rng.random() < 0.1 else [])

    def outcome(self):
        terms = ["np.sin(s)", "np.sin(t + p)", "np.sum(np.sin(u) * np.cos(x))", "np.sum(np.sin(v + c))", "np.sin(h[0])"]
        return " + ".join(self.rng.sample([*terms, "np.sum(np.cos(m))", "np.sin(w[1, 2])"], 4))

    def function(self):
        start = ["t, p, h = 0.3, s * x[0], [s, 0.2]", "u, v, w = np.sin(x), np.ones(5), np.cos(m)"]
        lines = [*start, *self.block(0, self.rng.randint(3, 7)), f"return {self.outcome()}"]
        return "\ndef generated(x, c, m, s, n):\n" + "".join(f"    {line}\n" for line in lines)
