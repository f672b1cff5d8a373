"""Programs aimed at the loop compiler: nests, stencils and buffers, over arrays whose lengths are left open.

A shape is named by its axes, so "nm" is a matrix and "s" a number. In a template, `{nm}` is any expression of that
shape, `{&nm}` a variable to read and `{=nm}` one to change. `X` stands for one shape throughout, and a hole that ends
in a digit is filled alike wherever it appears. `{i}` and `{j}` are subscripts, `{c}` is a condition, `{o}` a small
offset and `{r}` a range. A line that is `...` is a block, in which the loops' own `I` and `J` may be used.
"""

import random
import re

import numpy as np

ARGUMENTS = {"s": ["p"], "n": ["a", "b"], "m": ["c"], "nm": ["A", "B"], "nn": ["S"], "nml": ["T"]}
LOCALS = {"s": ["s", "t"], "n": ["u", "v", "y"], "m": ["w", "x"], "nm": ["U", "V"], "nn": ["Q", "R"], "nml": ["W", "Y"]}
SHAPES = {name: shape for shape, names in ARGUMENTS.items() for name in names}
OTHERS = ("z", "places", "counts", "mask", "k", "rng")
_FAMILIES = ["n", "n", "n", "n m nm", "n m nm", "nm", "n nn", "n nm nn", "nm nml", "n m nm nml"]


def _table(text):
    return [each.strip() for each in text.strip().replace("\n", " ¦ ").split(" ¦ ")]


_ANY = _table("""
    ({X} + {X}) ¦ ({X} - {X}) ¦ ({X} * {X}) ¦ ({X} * {X}) ¦ ({X} * {s}) ¦ (0.5 * {X}) ¦ ({X} + {s}) ¦ (-{X})
    np.tanh({X}) ¦ np.sin({X}) ¦ np.exp(-{X} ** 2) ¦ ({X} / (1.5 + {X} ** 2)) ¦ np.sqrt(1 + {X} ** 2)
    np.maximum({X}, 0.1) ¦ np.where({&X} > 0.2, {X}, {X}) ¦ np.log(2 + {X} ** 2) ¦ np.clip({X}, -0.7, 0.6) ¦ abs({X})
    np.where({&X1} > 0, np.sqrt({&X1}), 0.0) ¦ helper({X}, {s})
""")
_ARRAY = _table("""
    {&X}[::-1] ¦ {X}[..., ::-1] ¦ np.roll({X}, {o}, axis=-1) ¦ np.roll({X}, k, axis=0) ¦ np.cumsum({X}, axis=0)
    ({&X1} - {&X1}.mean(axis=-1, keepdims=True)) ¦ np.concatenate(({&X}[k:], {&X}[:k])) ¦ {&X}.copy()
    {&X1}.ravel()[::-1].reshape({&X1}.shape) ¦ np.full_like({&X}, {s}) ¦ ({X} * {&X}[:1]) ¦ np.sort({&X1}, axis=0)
    ({&X1} + 0.1 * rng.standard_normal({&X1}.shape)) ¦ np.broadcast_to({&X1}[-1:], {&X1}.shape)
""")
_EXPRESSIONS = {
    "s": _table("""
        {&n}[{i}] ¦ {&n}[{i}] ¦ {&n}[{i}] ¦ {&m}[{j}] ¦ {&nm}[{i}, {j}] ¦ {&nm}[{i}, {j}] ¦ {&nn}[{i}, {i}]
        {&nml}[{i}, {j}, -1] ¦ np.mean({n}) ¦ np.mean({nm}) ¦ np.mean({nml}) ¦ 0.1 * np.sum({n}[:{i}]) ¦ np.max({n})
        0.1 * ({n} @ {n}) ¦ 0.1 * np.dot({&n}[{i1}:], {&n}[{i1}:]) ¦ 0.1 * np.trace({nn}) ¦ np.std({&n} + np.arange(n))
        max({s}, {s}) ¦ min({s}, 1) ¦ ({s} if {c} else 0) ¦ 0.1 * {i} ¦ rng.normal() ¦ 0.1 * np.sum({&n}[mask])
        np.prod(np.cos({n})) ¦ 0.1 * counts[{i}] ¦ (z[{i}] * {s}).real ¦ np.median({&n}) ¦ np.linalg.norm({n} + 3) / 9
        0.1 * np.sum({&nm}[{i}:, :{j}]) ¦ float({s}) ¦ {&n}[np.argmax({&n})] ¦ math.cos({s}) ¦ np.min({&nm}[{i}])
    """),
    "n": _table("""
        {&nm}[:, {j}] ¦ {&nn}[{i}] ¦ {&nn}[:, {i}] ¦ np.diag({&nn}) ¦ {nm}.mean(axis=1) ¦ np.max({nm}, axis=1)
        ({nm} @ {m} / m) ¦ ({nn} @ {n} / n) ¦ ({n} @ {nn} / n) ¦ {nml}.mean(axis=(1, 2)) ¦ {&n}[places] ¦ {n}[places]
        np.where(mask, {n}, {s}) ¦ (counts * {n} / 3) ¦ np.linspace(0.0, 1.0, n) * {s} ¦ (z * {n}).imag
        np.abs(z + {n}) ¦ np.fft.ifft(np.fft.fft({n}) * z).real ¦ np.pad({&n}[1:], (0, 1)) ¦ np.cumprod(np.cos({n}))
        np.convolve({&n}, {&n}[:3], "same") ¦ np.interp({n}, np.linspace(-2.0, 2.0, n), {&n}) ¦ (mask * {n})
        np.einsum("ij,ij->i", {nm}, {nm}) / m ¦ np.linalg.solve(np.tanh({nn}) + (n + 1) * np.eye(n), {n})
        np.tile({&n}, 2)[::2] ¦ np.repeat({&n}, 2)[:n] ¦ np.array([{&n}[q] * {s} for q in range(n)])
    """),
    "m": _table("""
        {&nm}[{i}] ¦ {&nm}[{i}] ¦ {nm}.mean(axis=0) ¦ ({n} @ {nm} / n) ¦ ({&nm}.T @ {n} / n) ¦ {&nml}[{i}, :, 0]
        np.min({nm}, axis=0) ¦ {nml}.mean(axis=(0, 2)) ¦ 0.1 * {&nm}[:{i}].sum(axis=0) ¦ np.var({nm}, axis=0)
    """),
    "nm": _table("""
        np.outer({n}, {m}) ¦ ({nm} * {m}) ¦ ({nm} + {n}[:, None]) ¦ ({nn} @ {nm} / n) ¦ ({&nn}.T @ {&nm} / n)
        {nml}.mean(axis=2) ¦ {&nml}[:, :, -1] ¦ {&nm}[places] ¦ ({nm} * {&nm}[{i}]) ¦ ({nm} - {&nm}[:, {j}, None])
        np.einsum("ijk,ijk->ij", {nml}, {nml}) ¦ ({nm}.T * {&nm}.T).T ¦ np.stack([{&nm}[q] * {s} for q in range(n)])
    """),
    "nn": _table("""
        {&nn}.T ¦ {nn}.T ¦ ({nn} @ {nn} / n) ¦ ({nm} @ {nm}.T / m) ¦ np.outer({n}, {n}) ¦ np.tril({nn}) ¦ np.diag({n})
        ({n}[:, None] - {n}) ¦ np.triu({nn}, 1) ¦ {&nn}[:, places] ¦ ({nn} + np.eye(n))
    """),
    "nml": _table("""
        ({nml} * {nm}[:, :, None]) ¦ ({nml} + {m}[:, None]) ¦ ({nml} * {n}[:, None, None]) ¦ {&nml}[:, ::-1]
        ({nml} @ ({&nml}[0].T @ {&nml}[-1]) / m) ¦ np.swapaxes(np.swapaxes({&nml}, 0, 2) * 0.5, 0, 2)
        ({nml} - {nml}.max(axis=1, keepdims=True)) ¦ np.cumsum({nml}, axis=1) / m
    """),
}
_SIMPLE = _table("""
    {=X} = {X} ¦ {=X} = {X} ¦ {=X} = {X} ¦ {=X} += {X} ¦ {=X} -= {X} ¦ {=X} *= np.cos({X}) ¦ {=X}[...] = {X}
    {=X} = {&X} ¦ {=X1}, {=X2} = {=X2}, {=X1} ¦ {=X1}, {=X2} = {X}, {=X1} ¦ {=X1}, {=X2}, {=X3} = {=X2}, {=X3}, {=X1}
    {=s} = {s} ¦ {=s} += {s} ¦ {=s} += {s} ¦ {=s} -= {s} ¦ {=s} += np.mean({X}) ¦ {=s1} = 0.5 * {=s1} + {s}
    {=X}[1:] = {X}[:-1] ¦ {=X1}[1:] += 0.5 * {=X1}[:-1] ¦ {=X1}[:-1] -= {=X1}[1:] * {&X}[1:] ¦ {=X}[::2] = {X}[::2]
    {=X}[1:-1] = {&X1}[2:] - 0.5 * {&X1}[1:-1] * {&X}[1:-1] + {&X1}[:-2] ¦ {=X}[{i1}:] += {X}[{i1}:]
    {=X}[..., 1:-1] += 0.3 * ({&X1}[..., 2:] - {&X1}[..., :-2]) ¦ {=X}[:{i1}] = {X}[:{i1}][::-1] ¦ {=X}[k:] *= 0.5
    {=X}[2:-2] = {&X1}[4:] * {&X1}[:-4] - {&X1}[1:-3] ¦ {=X}[{i1} : {i1} + 2] += {&X}[{i1} : {i1} + 2] * {s}
    {=X}[places] = {X} ¦ {=X}[places] += {X} ¦ np.add.at({=X}, places, {X}) ¦ {=X}[mask] = {X}[mask] ¦ {=X}[{i}] = {s}
    {=X1}[{=X1} > 0.3] *= 0.5 ¦ {=X}[{i}] += 0.5 * {&X}[{i}] ¦ {=X}[1::2] -= {X}[:-1:2] ¦ {=X}[:n - k] = {X}[k:]
    {=n}[{i}] = {s} ¦ {=n}[{i}] += {s} ¦ {=nm}[{i}, {j}] = {s} ¦ {=nm}[{i}, {j}] += {s} ¦ {=nm}[{i}] = {m}
    {=nm}[:, {j}] += {n} ¦ {=nn}[{i}] -= {n} ¦ {=nn}[:, {i}] = {n} ¦ {=nn}[{i}, {i}] *= np.cos({s}) ¦ {=nml}[{i}] *= 0.5
    {=nm}[1:-1, 1:-1] = 0.25 * ({&nm1}[2:, 1:-1] + {&nm1}[:-2, 1:-1] + {&nm1}[1:-1, 2:] * {&nm1}[1:-1, :-2])
    {=nml}[1:, 1:, 1:] += 0.3 * ({&nml1}[:-1, 1:, 1:] - {&nml1}[1:, :-1, 1:] * {&nml1}[1:, 1:, :-1])
    {=nn}[{i1}:, {i1}:] -= 0.2 * np.outer({&nn}[{i1}:, {i1}], {&nn}[{i1}, {i1}:]) ¦ {=nml}[:, {j}, 0] = {n}
    numbers.append({s}) ¦ numbers[-1] = numbers[0] * {s} ¦ {=s} += numbers[-1] ¦ vectors.append({n}) ¦ k = (k + 1) % 3
    {=n} = {n} + vectors[-1] ¦ z = z * (0.5 + 0.5j) + {n} ¦ z[{i}] *= 0.5j + {s} ¦ counts[{i}] += 1 ¦ mask = {n} > 0.1
    print("step", {i}) ¦ overwrite({=X}, {X}) ¦ {=X1}[1:], {=X2}[:-1] = {=X2}[:-1], {=X1}[1:] ¦ {=X} = {&X}[::-1]
    places = places[::-1] ¦ z[1:] += z[:-1].conj() * {&n}[1:] ¦ ragged = np.tanh(np.concatenate((ragged[1:], {&n}[:2])))
""")
_COMPOUND = [
    *["for _ in range({passes}):|    ..."] * 6,
    *["for I in {r}:|    ..."] * 5,
    *["if {c}:|    ...", "if {c}:|    ...|else:|    ..."] * 2,
    "for J in range(m):|    ...",
    "for I in range(n):|    for J in range(m):|        ...",
    "for I in range(n):|    ...|    if {c}:|        break",
    "for I in range(n):|    if {c}:|        continue|    ...",
    "I = 0|while I < min(n, 4) and {c}:|    ...|    I += 1",
    "for I in range(1, n - 1):|    {=n}[I] = {&n1}[I - 1] * {&n}[I] - 0.5 * {&n1}[I + 1] + {s}",
    "for I in range(2, n - 2):|    {=n}[I + {o}] += 0.3 * {&n1}[I + {o}] * {&n1}[I + {o}] - 0.2 * {&n}[I + {o}]",
    "for I in range(n - 3, 1, -1):|    {=n}[I + {o}] = 0.5 * {&n}[I + {o}] + 0.2 * {&n}[I + {o}] * {&n}[I]",
    "for I in range(2, n - 2):|    {=s} += {&n1}[I + {o}] * {&n1}[I + {o}] * {&n}[I + {o}]",
    "for I in {r}:|    {=n1}[I] = np.tanh({=n1}[I - 1] + {s})",
    "for I in range(n // 2):|    {=n}[2 * I + {o}] += 0.5 * {&n}[2 * I + 1] * {&n}[I]",
    "for I in range(n // 2):|    {=X1}[I], {=X1}[n - 1 - I] = {=X1}[n - 1 - I] * 0.9, {=X1}[I]",
    "for I in range(1, n - 1):|    for J in range(1, m - 1):|        {=nm}[I, J] = 0.3 * ({&nm1}[I + {u}, J + {u}]"
    " + {&nm1}[I + {u}, J + {u}] * {&nm}[I + {u}, J + {u}])",
    "for J in range(1, m):|    for I in range(n - 1):|        {=nm}[I, J] += 0.4 * {&nm}[I + 1, J - 1] * {s}",
    "for I in range(n):|    for H in range(I):|        {=n}[I] -= 0.1 * {&nn}[I, H] * {&n}[H]",
    "for I in range(n):|    for H in range(I + {u}, n):|        {=nn}[H, I] += 0.2 * {&nn}[I, H] * {s}",
    "for I in range(n):|    for H in range(I + 1, n):|        {=s} += ({&n1}[I] - {&n1}[H]) ** 2 / n",
    "for I in range(n):|    h = 0.0|    for J in range(m):|        h += {&nm}[I, J] * {s}|    {=n}[I] = np.sin(h)",
    "for I in range(n):|    e = {X} * {&n}[I]|    for _ in range(2):|        e = np.sin(e) + {X}|    {=s} += e.mean()",
    "for I in range(n):|    e = {&n}[: I + 1] * {s}|    e[0] += {s}|    {=n}[I] = np.mean(e * e[::-1])",
    "for I in range(n):|    e = np.zeros(3)|    e[I % 3] = {s}|    e[1] += {s}|    {=s} += e @ e",
    "for I in range(n):|    {=n}[places[I]] += {s}",
    "for I in range(n):|    {=X1}[0] += {s}|    {=X1} = np.tanh({=X1} * {X})|    {=s} += np.mean({=X1})",
    "for I in range(n):|    e = np.zeros_like({=n1})|    e[1:] = {=n1}[:-1] * {s}|    {=n1} = e|    {=s} += e[I] ** 2",
    "for row in {&nm}:|    {=m} = np.tanh(row * {m})",
    "view = {=X}[1:]|...|view *= np.cos({X}[:-1])",
    "old = {&X}|...|{=X} = {X} + old",
    "old = {X}|...|{=s} += np.mean(old * {X})",
    "for _ in range({passes}):|    {=X1}[1:-1] = {=X2}[2:] * {&X}[1:-1] - {=X2}[:-2]|    {=X1}, {=X2} = {=X2}, {=X1}",
]
_RANGES = ["range(n)"] * 4 + ["range(1, n)", "range(n - 1, -1, -1)", "range(0, n, 2)", "range(k, n)", "range(n - 1)"]
_CONDITIONS = ["{s} > 0.13", "{s} > 0.13", "{i} % 2 == 0", "k > 1", "mask[{i}]", "np.any({n} > 0.93)", "n > 3"]
_EXTRAS = {
    "numbers": ("numbers = [0.5 * {&s}]", "np.mean(np.sin(np.array(numbers)))"),
    "vectors": ("vectors = [{&n} * 0.5]", "np.mean(np.sin(np.stack(vectors)))"),
    "ragged": ("ragged = {&n}[:1] * 1.0", "np.sum(ragged)"),
}
_HELPERS = """
def helper(x, scale):
    for _ in range(2):
        if scale > 0.4:
            return x
        x, scale = np.sin(x), scale + 0.3
    return x * scale

def overwrite(target, source):
    for i in range(len(target)):
        target[i] = 0.5 * (target[i - 1] + source[i])

"""
_HOLE = re.compile(r"\{([&=]?)([A-Za-z]+)(\d?)\}")


def _words(text):
    return set(re.findall(r"\w+", text))


class Writer:
    """Writes one program. Each leaves out most of the grammar, so that what is left meets itself more often."""

    def __init__(self, random):
        self.random, self.indices, self.serial = random, [], 0
        self.shapes = random.choice(_FAMILIES).split()
        self.banned = {word for word in (*OTHERS, *_EXTRAS) if random.random() < 0.6}
        self.banned |= {word for word in ("sort", "median", "fft", "print") if random.random() < 0.7}
        self.writes_arguments, self.width = random.random() < 0.4, random.choice([1, 2, 2, 3])

    def _allows(self, template):
        shapes = {name for _, name, _ in _HOLE.findall(template) if name in ARGUMENTS}
        needs_m = "{j" in template or not _words(template).isdisjoint("Jm")
        has_m = any("m" in shape for shape in self.shapes)
        return shapes <= {"s", *self.shapes} and not _words(template) & self.banned and (has_m or not needs_m)

    def _pick(self, templates):
        return self.random.choice([each for each in templates if self._allows(each)])

    def _filled(self, template, depth, shape=None):
        shape, bound = shape or self.random.choice([each for each in self.shapes if each != "m"]), {}

        def fill(match):
            role, name, number = match.groups()
            if not number or match[0] not in bound:
                bound[match[0]] = self._hole(role, shape if name == "X" else name, depth)
            return bound[match[0]]

        return _HOLE.sub(fill, template)

    def _hole(self, role, name, depth):
        choice = self.random.choice
        if role:
            is_open = role == "&" or self.writes_arguments
            return choice(LOCALS[name][: self.width] + ARGUMENTS[name][: self.width] * is_open)
        if name in "ij":
            return self._subscript(name)
        if name == "c":
            return self._filled(self._pick(_CONDITIONS), 0)
        if name == "r":
            return self._pick(_RANGES)
        if name in ("o", "u", "passes"):
            return str(choice({"o": [-2, -1, 0, 0, 1, 2], "u": [-1, 0, 1], "passes": [2, 3, 3, 5, "k"]}[name]))
        return self._expression(name, depth)

    def _subscript(self, letter):
        length, own = "n" if letter == "i" else "m", [each for each in self.indices if each[0] == letter]
        if own and self.random.random() < 0.9:
            forms = ["I"] * 8 + ["I - 1", "I - 1", "(I + 1) % N", "N - 1 - I", "I // 2", "-I", "min(I + 1, N - 1)"]
            forms += ["places[I]"] * (letter == "i") + ["I + 1"] * (self.random.random() < 0.2)
            return self._pick(forms).replace("I", self.random.choice(own)).replace("N", length)
        return self._pick(["0", "-1", "1", f"{length} // 2", f"{length} - 1", "k"])

    def _expression(self, shape, depth):
        roll, own = self.random.random(), list(filter(self._allows, _EXPRESSIONS[shape]))
        if shape == "s" and self.indices and roll < 0.5:
            return self._filled(self._pick(own[:3] or ["{&s}"]), 0)
        if depth <= 0 or roll < 0.2:
            return self._hole("&", shape, 0)
        templates = own if own and roll > 0.7 else _ARRAY if shape != "s" and roll > 0.58 else _ANY
        text = self._filled(self._pick(templates), depth - 1, shape)
        return f"({text})" if re.search(r"^0\.1 \*| / \w$|\) \* ", text) else text

    def block(self, count, depth):
        lines = []
        for _ in range(count):
            if depth and self.random.random() < (0.25, 0.6)[depth > 1]:
                lines += self.compound(depth)
            else:
                lines.append(self._filled(self._pick(_SIMPLE), self.random.choice([1, 1, 2])))
        return lines

    def compound(self, depth, templates=_COMPOUND):
        template, outer = self._pick(templates), self.indices
        while len(outer) + template.count(" in range(") > 2 and re.search("for [IJ]", template):
            template = self._pick(templates)
        self.serial += 1
        names = {letter: f"{letter.lower()}{self.serial}" for letter in "IJH" if letter in _words(template)}
        self.indices = outer + list(names.values())
        text, lines = self._filled(template, 1), []
        for line in re.sub(r"\b[IJH]\b", lambda match: names[match[0]], text).split("|"):
            margin, is_block = line[: -len("...")], line.strip() == "..."
            inner = self.block(self.random.choice([1, 1, 2, 3]), depth - 1) if is_block else None
            lines += [margin + each for each in inner] if inner else [line]
        self.indices = outer
        return lines

    def program(self):
        random = self.random
        loop = self.compound(2, [each for each in _COMPOUND if each.startswith("for")])
        body = [*self.block(random.choice([0, 0, 1]), 2), *loop, *self.block(random.choice([0, 0, 1, 2]), 2)]
        used = _words("\n".join(body))
        terms = [end for name, (_, end) in _EXTRAS.items() if name in used] + ["np.sum(np.abs(z))"] * ("z" in used)
        head = [self._filled(start, 0) for name, (start, _) in _EXTRAS.items() if name in used]
        used |= _words("\n".join(head))
        for shape, names in LOCALS.items():
            for name in (name for name in names if name in used):
                starts = ["0.0", "0", "@"] if shape == "s" else ["@.copy()", "@ * 0.5", "np.zeros_like(@)", "np.cos(@)"]
                starts += ["@", "@[::-1]"] * (self.writes_arguments and shape != "s")
                head.insert(0, f"{name} = {random.choice(starts).replace('@', random.choice(ARGUMENTS[shape]))}")
            ends = ["@"] if shape == "s" else ["np.sum(np.sin(@))", "np.sum(@ * @[::-1])", "np.sum(@[1:] ** 2)"]
            kept = [name for name in names + ARGUMENTS[shape] if name in used and random.random() < 0.85]
            terms += [random.choice(ends).replace("@", name) for name in kept]
        first = ARGUMENTS[self.shapes[0]][0]
        terms = terms if any("np." in term for term in terms) else [*terms, f"np.sum({first})"]
        lines = [*head, *body, f"return {' + '.join(terms)}"]
        lines[:0] = [f"n = len({first})"] + [f"m = {'A.shape[1]'}"] * ("m" in used)
        used = _words("\n".join(lines))
        header = f"def f({', '.join(name for name in (*SHAPES, *OTHERS) if name in used)}):"
        helpers = "" if used.isdisjoint({"helper", "overwrite"}) else _HELPERS
        return helpers + "\n".join([header, *(f"    {line}" for line in lines), ""])


def program(seed):
    return Writer(random.Random(seed)).program()


def returning_variables(text):
    """The program with the arrays that go into its result as results too."""
    start, _, result = text.rpartition("return ")
    arrays = {name for table in (ARGUMENTS, LOCALS) for shape in table.keys() - {"s"} for name in table[shape]}
    return f"{start}return {', '.join([result.strip(), *sorted(_words(result) & arrays)])},\n"


# Arguments

LAYOUTS = ("C", "Fortran", "strided", "reversed", "padded", "read-only", "broadcast")


def _laid_out(array, layout):
    if layout == "Fortran":
        return np.asfortranarray(array)
    if layout == "reversed":
        return np.flip(np.flip(array).copy())
    if layout == "broadcast":
        return np.broadcast_to(array[:1], array.shape)
    if layout in ("strided", "padded"):
        step = 2 if layout == "strided" else 1
        whole = np.full([step * length + 2 for length in array.shape], 7, array.dtype)
        view = whole[(slice(1, -1, step),) * array.ndim]
        view[...] = array
        return view
    array.flags.writeable = layout != "read-only"
    return array


def _shared(first, kind):
    """Two arrays like `first`, in the same memory."""
    if kind == "shifted":
        whole = np.concatenate((first, first[:1] * 0.5))
        return whole[: len(first)], whole[len(whole) - len(first) :]
    return first, first if kind == "same" else first[::-1]


def arguments(names, lengths, seed, dtype="float64", layouts=(), sharing=None, special=None, nudge=0.0):
    """The same each time. Some of the floats are `special`, if that is given.

    `nudge` moves them a little, to show how far rounding could move the results.
    """
    rng, n = np.random.default_rng(seed), lengths["n"]
    found = {"k": int(rng.integers(4)), "rng": np.random.default_rng(seed), "mask": rng.random(n) < 0.5}
    found |= {"places": rng.integers(-n, max(n, 1), n), "counts": rng.integers(4, size=n, dtype=np.int32)}
    found["z"] = rng.uniform(-1, 1, n) + 1j * rng.uniform(-1, 1, n)
    for name, shape in SHAPES.items():
        if name in names:
            size = [lengths[axis] for axis in shape.strip("s")]
            values = rng.uniform(-1, 1, size)
            values = values if special is None else np.where(rng.random(size) < 0.2, special, values)
            values = values * (1 + nudge * rng.uniform(-1, 1, size))
            is_single = dtype == "float32" or (dtype == "mixed" and name in "bBc")
            found[name] = np.asarray(values, np.float32 if is_single else np.float64) if size else float(values)
    for name, layout in zip([name for name in names if isinstance(found[name], np.ndarray)], layouts):
        found[name] = _laid_out(found[name], layout)
    for first, second in ("ab", "AB") if sharing and dtype != "mixed" else ():
        if first in names and second in names:
            found[first], found[second] = _shared(found[first], sharing)
    return [found[name] for name in names]
