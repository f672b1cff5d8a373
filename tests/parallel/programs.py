"""Seeded random programs with random strategies and layouts.

`mpiexec -n 6 python -m tests.parallel.programs 0 500` tries more seeds than the tests do.
"""

import functools
import math
import random
import sys

import numpy as np

from ast2grad import parallel
from tests.harness import define
from tests.parallel import ranks

LENGTHS = (1, 2, 3, 4, 5, 6, 7, 8)


class Writer:
    """Each method of `STEPS` adds a statement or a few. Values stay moderate, so that rounding cannot grow."""

    def __init__(self, seed, devices):
        self.random, self.devices = random.Random(seed), devices
        self.inputs, self.shapes, self.lines, self.indent = {}, {}, [], "    "
        self.frozen = set()  # Views and their bases, to which a write would show twice.

    def shape(self, rank=None):
        return tuple(self.random.choices(LENGTHS, k=rank or self.random.choice((1, 2, 2, 3))))

    def pieces(self, rank):
        pieces, left = [], self.devices
        for _ in range(rank):
            pieces.append(self.random.choice([n for n in range(1, left + 1) if left % n == 0]))
            left //= pieces[-1]
        self.random.shuffle(pieces)
        return tuple(pieces)

    def new_input(self, shape):
        self.inputs[name := f"x{len(self.inputs)}"] = shape
        return name

    def pick(self, least=1):
        names = [name for name, shape in self.shapes.items() if len(shape) >= least][-3:]
        if not names:
            shape = self.shape(least + self.random.randrange(2))
            self.shapes[name := self.new_input(shape)] = shape
            return name, shape
        return (name := self.random.choice(names)), self.shapes[name]

    def like(self, shape, may_broadcast=True):
        if may_broadcast and self.random.random() < 0.4:
            shape = tuple(self.random.choice((1, n, n)) for n in shape[self.random.randrange(len(shape) + 1) :])
        same = [name for name, own in self.shapes.items() if own == shape]
        return (self.random.choice(same) if same and self.random.random() < 0.6 else self.new_input(shape)), shape

    def write(self, line):
        self.lines.append(self.indent + line)

    def let(self, expression, shape):
        self.write(f"{(name := f'v{len(self.lines)}')} = {expression}")
        self.shapes[name] = tuple(shape)
        return name

    def sharded(self, function, strategy):
        return f"shard({function}, {strategy})" if self.random.random() < 0.6 else function

    def unary(self):
        a, shape = self.pick()
        function = self.random.choice(["np.tanh", "np.sin", "np.negative", "np.copy", "(lambda a: np.cos(a) * a)"])
        self.let(f"{self.sharded(function, (self.pieces(len(shape)),))}({a})", shape)

    def binary(self):
        a, shape = self.pick()
        b, other = self.like(shape)
        pieces = self.pieces(len(shape))
        second = pieces[len(shape) - len(other) :] if self.random.random() < 0.8 else self.pieces(len(other))
        function = self.random.choice(["np.add", "np.multiply", "np.subtract", "np.logaddexp"])
        self.let(f"{self.sharded(function, (pieces, second))}({a}, {b})", shape)

    def where(self):
        a, shape = self.pick()
        self.let(f"np.where({self.new_input(shape[-1:])} > 0, {a}, {self.like(shape)[0]})", shape)

    def matmul(self):
        a, shape = self.pick()
        columns = self.shape(1)[: self.random.random() < 0.8]
        *pieces, last = self.pieces(len(shape) + 1)
        strategy = tuple(pieces), (pieces[-1], last)[: 1 + len(columns)]
        b = self.like((shape[-1], *columns), False)[0]
        self.let(f"np.tanh({self.sharded('np.matmul', strategy)}({a}, {b}) / 2)", shape[:-1] + columns)

    def contraction(self):
        a, shape = self.pick(2)
        n, labels = self.shape(1)[0], "abcde"[: len(shape)]
        b = self.like((n, shape[0]), False)[0]
        options = [
            (f"np.einsum('{labels},za->{labels[:0:-1]}z', {a}, {b})", (*shape[:0:-1], n)),
            (f"np.tensordot({b}, {a}, 1)", (n, *shape[1:])),
            (f"{a} @ {a}.mT", (*shape[:-1], shape[-2])),
        ]
        expression, result = self.random.choice(options)
        self.let(f"np.sin({expression} / 2)", result)

    def reduction(self):
        a, shape = self.pick()
        axes = tuple(sorted(self.random.sample(range(len(shape)), self.random.randint(1, len(shape)))))
        function = self.random.choice(["sum", "mean", "max", "min", "var", "prod"])
        keepdims = self.random.random() < 0.5
        result = np.sum(np.zeros(shape), axes, keepdims=keepdims).shape
        call = self.sharded(f"np.{function}", (self.pieces(len(shape)),))
        self.let(f"np.tanh({call}({a}, {axes}, keepdims={keepdims}))", result)

    def reshape(self):
        a, shape = self.pick()
        size, new = math.prod(shape), []
        for _ in range(self.random.randrange(3)):
            new.append(self.random.choice([n for n in range(1, size + 1) if size % n == 0]))
            size //= new[-1]
        self.frozen |= {a, self.let(f"{a}.reshape({(*new, -1)})", (*new, size))}

    def transpose(self):
        a, shape = self.pick(2)
        order = self.random.sample(range(len(shape)), len(shape))
        self.frozen |= {a, self.let(f"np.transpose({a}, {tuple(order)})", [shape[k] for k in order])}

    def index(self, shape):
        return ", ".join(self.random.choice([":", ":", ":", "-1", "::-1", f":{(n + 1) // 2}"]) for n in shape)

    def subscript(self):
        a, shape = self.pick()
        picks = [self.random.randrange(shape[-1]) for _ in range(shape[0])]
        options = [self.index(shape), f"..., np.array({picks})"]
        options += [f"np.arange({shape[0]}), ..., np.array({picks})"] * (len(shape) > 1)
        index = self.random.choice(options)
        self.let(f"{a}[{index}] * 1.5", eval(f"np.zeros({shape})[{index}]").shape)

    def along_an_axis(self):
        a, shape = self.pick()
        axis = self.random.randrange(len(shape))
        call = self.random.choice(
            ["np.cumsum(#, @)", "np.roll(#, 1, @)", "np.concatenate((#, -#), @)", "np.stack([#, -#])"]
        )
        call = call.replace("@", str(axis)) if len(shape) < 4 else "np.flip(#)"
        self.let(f"np.sin({call.replace('#', a)})", eval(call.replace("#", f"np.zeros({shape})")).shape)

    def in_place(self):
        a, shape = self.pick()
        if a in self.frozen or self.random.random() < 0.5:
            a = self.let(self.random.choice([f"np.zeros({shape})", f"{a} * 0.5"]), shape)
        index = self.index(shape)
        part = eval(f"np.zeros({shape})[{index}]").shape
        self.write(f"{a}[{index}] {self.random.choice(['=', '+=', '*='])} np.sin({self.like(part)[0]})")

    def _block(self, name, shape):
        shapes, self.indent = dict(self.shapes), self.indent + "    "
        self.shapes[name] = self.shapes.pop(name)
        self.random.choice([self.unary, self.binary, self.where, self.along_an_axis, self.matmul])()
        last = list(self.shapes)[-1]
        value = last if self.shapes[last] == shape else f"np.mean({last})"
        call = self.sharded("np.sin", (self.pieces(len(shape)),))
        self.write(self.random.choice([f"{name} = {call}({name} + {value})", f"{name} += {call}({name} * {value})"]))
        self.shapes, self.indent = shapes, self.indent[:-4]

    def loop(self):
        a, shape = self.pick()
        name = self.let(self.random.choice([f"np.ones({shape})", f"{a} * 0.5"]), shape)
        is_kept = self.random.random() < 0.3 and len(shape) < 4
        self.write(f"{name}s = []")
        self.write("for _ in range(2):")
        self._block(name, shape)
        if is_kept:
            self.write(f"    {name}s.append({name} * {a})")
            self.let(f"np.stack({name}s)", (2, *shape))

    def branch(self):
        a, shape = self.pick()
        name = self.let(f"{a} * 0.5", shape)
        self.write(f"if np.sum({a}) > 0.123:")
        self._block(name, shape)
        self.write("else:")
        self._block(name, shape)

    STEPS = (unary, binary, binary, where, matmul, matmul, contraction, reduction, reduction, reshape, reshape)
    STEPS += (transpose, subscript, along_an_axis, in_place, loop, branch)

    def text(self):
        for _ in range(self.random.randint(3, 6)):
            self.random.choice(self.STEPS)(self)
        total = " + ".join(f"np.sum(np.cos({name} + 0.5))" for name in list(self.shapes)[-3:])
        return "\n".join([f"def program({', '.join(self.inputs)}):", *self.lines, f"    return {total}\n"])


def check_seed(seed, mesh):
    writer, rng = Writer(seed, mesh.size), np.random.default_rng(seed)
    text, args = writer.text(), []
    for shape in writer.inputs.values():
        array = rng.uniform(-1, 1, shape)
        is_sharded = shape and writer.random.random() < 0.5
        args.append(parallel.distribute(array, writer.pieces(len(shape)), mesh) if is_sharded else array[()])
    try:
        ranks.agrees(mesh, define(text, shard=parallel.shard), *args, tolerance=1e-9)
    except Exception as error:
        error.add_note(f"{text}{[getattr(x, 'layout', None) for x in args]} {writer.inputs}")
        raise


def seeded(start, stop):
    return {f"seed {seed}": functools.partial(check_seed, seed) for seed in range(start, stop)}


if __name__ == "__main__":
    CHECKS = seeded(*map(int, sys.argv[1:]))
    ranks.main("__main__")
