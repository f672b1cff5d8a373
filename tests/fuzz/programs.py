"""A Hypothesis strategy for whole programs, and the arguments to call them with."""

import ast
import collections
import contextlib
import copy
import functools
import json
import logging
import math
import re
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from tests.fuzz.grammar import CALLS, CORE, FEATURES
from tests.harness import define

PARAMETERS = ("x", "c", "s", "n", "m", "e", "g")
LAYOUTS = ("plain", "reversed", "strided", "shared", "boxed")
CONSTANTS = {"A": np.array([0.9, -0.4, 0.6, 1.3]), "B": np.array([-0.7, 1.1, 0.3, 0.8]), "K": np.array([3, 0, 0, 2])}
_HOLDERS = {"strided": np.float64, "boxed": np.array}
_LEAVES = {"s": "l", "v": "V", "m": "M"}
_GIVEN_LINES = {
    line.strip()
    for each in (CORE, *FEATURES.values())
    for line in (*each.setup.values(), *each.definitions.split("\n"))
}
_DEEPEST_BLOCK, _DEEPEST_EXPRESSION = 3, 5
_MODULES = {module.__name__: module for module in (collections, contextlib, copy, functools, json, math)}


class Outsider:
    """An object that is made before the call, and outlives it."""

    def __init__(self, u, t):
        self.u, self.t, self.calls = u, t, 0

    def scaled(self, factor):
        return self.t * factor + self.u[0]

    def push(self, amount):
        self.calls += 1
        self.t = self.t * 0.5 + amount
        return self.t


class _Printer(logging.Handler):
    def emit(self, record):
        print(record.lineno, record.getMessage())


_LOGGER = logging.getLogger(__name__)
_LOGGER.addHandler(_Printer())
_LOGGER.setLevel(logging.INFO)
_LOGGER.propagate = False


@dataclass(frozen=True)
class Program:
    """The text defines `generated`, whose parameters are some of `PARAMETERS`. `chosen` names the variables."""

    text: str
    chosen: str = "xs"
    layout: str = "plain"

    def __repr__(self):
        return f'Program("""\n{self.text}""", {self.chosen!r}, {self.layout!r})'

    @functools.cached_property
    def function(self):
        return define(self.text, LOGGER=_LOGGER, **_MODULES, **CONSTANTS)

    @functools.cached_property
    def parameters(self):
        return self.function.__code__.co_varnames[: self.function.__code__.co_argcount]

    @functools.cached_property
    def drawn_lines(self):
        """The lines that the grammar does not give whole."""
        lines = {line.strip() for line in self.text.splitlines()} - _GIVEN_LINES
        return {line for line in lines if not line.startswith("def ")}

    @property
    def argnums(self):
        return tuple(k for k, name in enumerate(self.parameters) if name in self.chosen)

    @property
    def is_single(self):
        return "single" in self.text

    def start(self, trial, is_reference=False):
        """Fresh arguments, with the globals reset. Trials differ in their values, paths and layouts, not their types.

        The reference, which finite differences move, has no single precision and its variables share no memory.
        """
        x, c, m, e, u, held, (s, t) = _numbers(trial)
        single = np.float64 if is_reference else np.float32
        self.function.__globals__.update(G=held.copy(), LOG=[], single=single)
        self.function.__globals__.update(LEVELS=u.tolist(), RECENT=collections.deque([0.4, t], 3), TOTALS={"a": 0.8})
        rows = [Outsider(row.copy(), float(row[0])) for row in m.T]
        self.function.__globals__.update(ROWS=rows, STATE=rows[1] if trial == 3 else Outsider(u * 0.5, 0.6))
        if "RANDOM" in self.text:
            self.function.__globals__["RANDOM"] = np.random.default_rng(trial)
        layout = "plain" if trial == 1 else self.layout
        x, c, m = (_laid_out(array, layout) for array in (x, c.astype(single if self.is_single else float), m))
        if layout == "shared" and not self.is_single:
            c = x.copy() if is_reference and {"x", "c"} & set(self.chosen) else x[:]
        values = {
            "x": x,
            "c": c,
            "s": _HOLDERS.get(self.layout, float)(s),
            "n": (3, 2, 0, 1)[trial],
            "m": m,
            "e": e.copy(),
        }
        values["g"] = {"u": u.copy(), "t": float(t)}
        return [values[name] for name in self.parameters]


@functools.cache
def _numbers(trial):
    rng = np.random.default_rng(trial)
    shapes = [4, 4, (4, 4), 1 if trial % 2 else 4, 4, 4, 2]
    return [rng.uniform(-1, 1, shape).astype(np.float32).astype(float) for shape in shapes]


def _laid_out(array, layout):
    if layout == "reversed":
        return array[::-1].copy()[::-1] if array.ndim == 1 else np.array(array, order="F")
    return np.repeat(array, 2, axis=-1)[..., ::2] if layout == "strided" else array.copy()


@st.composite
def programs(draw, looping=False, features=tuple(FEATURES)):
    """With `looping`, every program has a loop."""
    writer = _Writer(draw, features)
    text = writer.program(looping)
    return Program(text, writer.pick(["xcsmeg", "xs", "xm", "cse", "sg"]), writer.pick(("plain", *LAYOUTS)))


@functools.cache
def _templates(text):
    return [template.strip() for template in text.split(";")]


@functools.cache
def _below(count):
    return st.integers(0, count - 1)


def _indented(lines):
    return [f"    {line}" for line in lines]


def _words(lines):
    return set(re.findall(r"(?<![.'\w])\w+", "\n".join(lines)))


class _Writer:
    """The first option of each choice is the simplest, which is the way that Hypothesis shrinks."""

    def __init__(self, draw, features):
        self.draw, self.indices = draw, []
        names = dict.fromkeys(self.pick([None, *features]) for _ in range(self.pick([2, 2, 3])))
        self.features = [CORE, *(FEATURES[name] for name in names if name)]
        self.tables = [feature.pieces for feature in self.features]

    def pick(self, options):
        return options[self.draw(_below(len(options)))] if len(options) > 1 else options[0]

    def piece(self, kind, depth=0):
        if kind in _LEAVES and self.pick(range(4)) <= depth:
            kind = _LEAVES[kind]
        if kind == "i" and self.indices and self.pick([False, True, True]):
            return self.pick(["{}", "({} - 1)", "({} + 2) % 4"]).format(self.pick(self.indices))
        tables = [table for table in self.tables if kind in table]
        if depth > _DEEPEST_EXPRESSION:
            return self.filled(_templates(tables[0][kind])[0], depth)
        return self.filled(self.pick(_templates(self.pick(tables)[kind])), depth)

    def filled(self, template, depth=0):
        return re.sub(r"\$(\w)", lambda field: self.piece(field[1], depth + 1), template)

    def block(self, level, result, most=2):
        lines = self.statement(level, result)
        for _ in range(most - 1):
            lines += self.statement(level, result) if self.pick([False, True]) else []
        return lines

    def statement(self, level, result):
        """`result` is the kind of piece that a `return` gives."""
        kinds = ["simple"] * (5 + 3 * level) + ["if", "loop", "loop"] * (level < _DEEPEST_BLOCK)
        if level < _DEEPEST_BLOCK and any("w" in table for table in self.tables):
            kinds += ["compound"] * 3
        kind = self.pick(kinds + ["exit"] * (3 if self.indices else 1))
        if kind == "compound":
            return self.compound(level, result)
        if kind == "simple":
            return [self.piece("_", -1)]
        if kind == "loop":
            return self.loop(level, result)
        if kind == "if" and self.pick(range(8)) == 7:
            return ["with np.errstate(all='ignore'):", *_indented(self.block(level + 1, result))]
        lines = [f"if {self.piece('b')}:"]
        if kind == "exit":
            lines += _indented([self.piece("_")] if self.pick([False, False, True]) else [])
            way_out = self.pick([f"return ${result}"] + ["break", "continue"] * 2 * bool(self.indices))
            return lines + _indented([self.filled(way_out)])
        lines += _indented(self.block(level + 1, result))
        return lines + (["else:", *_indented(self.block(level + 1, result))] if self.pick([False, True]) else [])

    def compound(self, level, result):
        template = self.pick(_templates(self.pick([table for table in self.tables if "w" in table])["w"]))
        clauses = [f"{self.filled(clause.strip())}:" for clause in template.split("//")]
        subject = clauses.pop(0) if template.startswith("match") else None
        lines = [line for clause in clauses for line in (clause, *_indented(self.block(level + 1, result)))]
        return [subject, *_indented(lines)] if subject else lines

    def loop(self, level, result):
        i = f"i{level}"
        test = self.pick([None, None, None, f"{i} < n", f"{i} < 3 and ($b)"])
        if test:
            head = [f"{i} = 0", self.filled(f"while {test}:"), f"    {i} += 1"]
        else:
            head = [self.piece("r").replace("I", i, 1) + ":"]
        self.indices.append(i)
        body = self.block(level + 1, result)
        self.indices.pop()
        return head + _indented(body) + (["else:", f"    {self.piece('_')}"] if self.pick(range(8)) == 7 else [])

    def function(self, name, parameters, body):
        """The definition, which starts by assigning the names that it mentions."""
        setup = {name: line for feature in self.features for name, line in feature.setup.items()}
        for own, line in reversed(setup.items()):
            body = [line, *body] if own in _words(body) and own not in parameters else body
        kept = [each for each in parameters if each in "xcsn" or each in _words(body)]
        return [f"def {name}({', '.join(kept)}):", *_indented(body), ""]

    def closure(self):
        body = [*self.block(1, "s"), self.filled("return $s")]
        nodes = ast.walk(ast.parse("\n".join(["def inner():", *_indented(body)])))
        stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        shared = sorted(stored - {"t", "_", "key", "item", "row", "k", "found", "picked", "i1", "i2"})
        return ["def inner(t):", *_indented([f"nonlocal {', '.join(shared)}"] * bool(shared) + body)]

    def outcome(self, body):
        """Most of the terms about what the body mentions. One left out makes values inactive."""
        words = _words(body) - {"A", "B", "np", "if", "else", "is", "None", "0"}
        terms = [term for table in self.tables if "o" in table for term in _templates(table["o"])]
        return " + ".join([term for term in terms if _words([term]) & words and self.pick(range(5))] or ["B @ x * s"])

    def program(self, looping):
        lines, body = [], []
        callee = self.pick([None] * 5 + list(CALLS))
        if callee == "inner":
            body = self.closure()
        elif callee:
            result = "s" if callee == "helper" else "v"
            lines = self.function(callee, "xcsn", [*self.block(1, result), self.filled(f"return ${result}")])
        self.tables += [CALLS[callee]] if callee else []
        body += self.block(0, "s", most=3)
        body += [self.filled(self.pick(_templates(CALLS[callee]["_"])))] if callee else []
        body += self.loop(0, "s") if looping else self.statement(0, "s")
        lines += self.function("generated", PARAMETERS, [*body, f"return {self.outcome(body)}"])
        words = _words(lines)
        definitions = [f.definitions for f in self.features if words & set(re.findall(r"\n\w+ (\w+)", f.definitions))]
        return "".join(f"{text.strip()}\n\n" for text in definitions) + "\n".join(lines)
