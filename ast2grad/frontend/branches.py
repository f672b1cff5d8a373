"""What a test reads, and what the code that it skips would store. Caches are found from these."""

from __future__ import annotations

import dis
import functools
import itertools
import types
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import gast

from ..errors import SourceError
from .scopes import assigned_names, local_names
from .source import syntax_tree

Node: TypeAlias = gast.AST
# A variable, and the steps from it: (".", attribute), ("[", literal key) or ("?", the variable that holds the key).
Path = tuple[tuple[str, object], ...]

_MUTATORS = ("append", "appendleft", "insert", "extend", "add", "update", "setdefault", "clear")
_NOT_MATCHES = (gast.Lt, gast.LtE, gast.Gt, gast.GtE, gast.Is, gast.IsNot)
_LAYOUT = ("shape", "ndim", "size", "dtype", "flags", "len", "type", "isinstance", "hasattr", "result_type")
_DISPLAYS = (gast.List, gast.Dict, gast.ListComp, gast.DictComp)
_NESTED = (gast.FunctionDef, gast.AsyncFunctionDef, gast.ClassDef, gast.Lambda)


class Effects(NamedTuple):
    """A store comes with what its value is computed from, and a call with its arguments, None where not a path."""

    loads: tuple[Path, ...]
    stores: tuple[tuple[Path, tuple[Path, ...]], ...]
    calls: tuple[tuple[Path, tuple[Path | None, ...]], ...]


class Branch:
    """An `if`, or a `try`, whose body counts as a test that has passed. Few are ever looked at, so it is read late."""

    def __init__(self, summary: Summary, test: list[Node], skipped: tuple[list[Node], list[Node]]) -> None:
        self.summary, self._test, self._skipped = summary, test, skipped

    @functools.cached_property
    def test(self) -> Effects:
        return self.summary.of_test(self._test)

    @functools.cached_property
    def skipped(self) -> tuple[Effects, ...]:
        """If the test fails, and if it passes."""
        return tuple(map(self.summary.of_statements, self._skipped))

    @functools.cached_property
    def shared(self) -> tuple[list[Path], ...]:
        """For each outcome, the paths that the test reads and the skipped code itself stores in."""
        stored = [[each for path, _ in arm.stores for each in self.summary.spellings(path)] for arm in self.skipped]
        return tuple([path for path in self.test.loads if any(_meets(path, x) for x in paths)] for paths in stored)


_summaries: weakref.WeakKeyDictionary[Node, Summary] = weakref.WeakKeyDictionary()


def summary(function: types.FunctionType) -> Summary:
    try:
        return summary_of(syntax_tree(function))
    except SourceError:
        found = Summary([], frozenset())
        branch = found.branches[0, 0] = Branch(found, [], ([], []))
        found.whole = branch.test = _from_bytecode(function.__code__)
        branch.skipped = (found.whole,)
        return found


def summary_of(definition: Node) -> Summary:
    if definition not in _summaries:
        body = definition.body if isinstance(definition.body, list) else [definition.body]
        _summaries[definition] = Summary(body, local_names(definition), assigned_names([definition.args]))
    return _summaries[definition]


def _from_bytecode(code: types.CodeType) -> Effects:
    """With no source, every store counts as skipped, and every attribute as one of the first argument."""
    places: list[Path] = []
    for step in dis.get_instructions(code):
        if step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
            places.append((("", step.argval),))
        elif step.opname == "STORE_ATTR" and code.co_argcount:
            places.append((("", code.co_varnames[0]), (".", step.argval)))
    return Effects(tuple(places), tuple((place, ()) for place in places), ())


def _path(node: Node) -> Path | None:
    """A subscript by anything but a literal or a variable stands for the whole container."""
    if isinstance(node, gast.Name):
        return (("", node.id),)
    if not isinstance(node, (gast.Attribute, gast.Subscript)) or (owner := _path(node.value)) is None:
        return None
    if isinstance(node, gast.Attribute):
        return (*owner, (".", node.attr))
    if isinstance(node.slice, gast.Constant) and node.slice.value is not ...:
        return (*owner, ("[", node.slice.value))
    return (*owner, ("?", node.slice.id)) if isinstance(node.slice, gast.Name) else owner


def _meets(a: Path, b: Path) -> bool:
    """Whether one may be, or be an item of, the other."""
    for first, second in itertools.zip_longest(a, b, fillvalue=("?", "")):
        if "?" in (first[0], second[0]):
            return "." not in (first[0], second[0])
        if first != second:
            return False
    return True


def _walk(nodes: Iterable[Node]) -> Iterator[Node]:
    pending = list(nodes)
    for node in pending:
        if not isinstance(node, _NESTED):
            yield node
            pending += gast.iter_child_nodes(node)


def _assignments(node: Node) -> Iterator[tuple[Node, Node]]:
    """The targets of one node, each with its value. An update such as `+=` keeps state, not a result."""
    pairs = []
    if isinstance(node, gast.Assign):
        pairs = [(target, node.value) for target in node.targets]
    elif isinstance(node, (gast.AnnAssign, gast.NamedExpr)) and node.value:
        pairs = [(node.target, node.value)]
    elif isinstance(node, (gast.For, gast.comprehension)):
        pairs = [(node.target, node.iter)]
    elif isinstance(node, gast.Delete):
        pairs = [(target, gast.Constant(None, None)) for target in node.targets]
    elif isinstance(node, gast.Call):
        written = [keyword.value for keyword in node.keywords if keyword.arg == "out"]
        if (name := getattr(node.func, "attr", "")) in _MUTATORS:
            written.append(node.func.value)
        elif name == "copyto":
            written += node.args[:1]
        given = gast.List([arg for arg in node.args if arg not in written], gast.Load())
        pairs = [(gast.Subscript(each, gast.Slice(None, None, None), gast.Store()), given) for each in written]
    for target, value in pairs:
        if isinstance(target, (gast.Tuple, gast.List)):
            is_matched = isinstance(value, gast.Tuple) and len(value.elts) == len(target.elts)
            pairs += zip(target.elts, value.elts if is_matched else [value] * len(target.elts))
        else:
            yield target, value


class Summary:
    """The effects of a function as a whole, and its branches by line and column."""

    def __init__(self, body: list[Node], local_names: frozenset[str], parameters: Collection[str] = ()) -> None:
        self._body, self.locals, self._parameters = body, local_names, parameters
        self.branches: dict[tuple[int, int], Branch] = {}
        self._reads: dict[str, tuple[Path, ...]] = {}
        self._sources: dict[str, list[Node]] = defaultdict(list)  # What each variable is assigned, and on what tests.
        self._is_display: dict[str, bool] = defaultdict(lambda: True)
        self._block(body, [], [])

    @functools.cached_property
    def whole(self) -> Effects:
        return self.of_statements(self._body)._replace(loads=self._loads(self._body))

    def _block(self, statements: list[Node], after: list[Node], tests: list[Node]) -> None:
        for k, node in enumerate(statements):
            if isinstance(node, _NESTED):
                continue
            blocks = [getattr(node, name, []) for name in ("body", "orelse", "finalbody", "handlers", "cases")]
            blocks = [block for block in blocks if isinstance(block, list) and block]
            inner = {id(part) for block in blocks for part in block}
            own = [part for part in gast.iter_child_nodes(node) if id(part) not in inner]
            for target, value in (pair for part in (node, *_walk(own)) for pair in _assignments(part)):
                if isinstance(target, gast.Name):
                    self._sources[target.id] += [value, *tests]
                    is_display = isinstance(value, _DISPLAYS) and isinstance(node, gast.Assign)
                    self._is_display[target.id] &= is_display and target.id not in self._parameters
            rest = statements[k + 1 :] + after if blocks else []
            if isinstance(node, gast.If):
                if_false, if_true = node.body + _left(node.orelse, rest), node.orelse + _left(node.body, rest)
                self.branches[node.lineno, node.col_offset] = Branch(self, [node.test], (if_false, if_true))
            elif isinstance(node, gast.Try):
                skipped = node.handlers + _left(node.orelse or node.body, rest)
                self.branches[node.lineno, node.col_offset] = Branch(self, node.body, ([], skipped))
            for block in blocks:
                later = node.orelse if isinstance(node, (gast.For, gast.While)) and block is node.body else []
                self._block(block, later + rest, [*tests, node.test] if isinstance(node, gast.If) else tests)

    def is_made_here(self, name: str) -> bool:
        """Whether a variable only ever holds lists and dicts that are written out in this function."""
        return name in self.locals and self._is_display.get(name, False)

    def spellings(self, path: Path) -> list[Path]:
        """`path`, and what it is in terms of `self.memo` after `memo = self.memo`."""
        origins = filter(None, map(_path, self._sources.get(str(path[0][1]), ())))
        return [path, *(origin + path[1:] for origin in origins)]

    def of_test(self, test: list[Node]) -> Effects:
        names = self._behind(self._loads(test))
        sources = [node for name in names for node in self._sources.get(name, ())]
        return Effects(self._all_loads(test), (), self._calls([*test, *sources]))

    def of_statements(self, statements: Sequence[Node]) -> Effects:
        stores = []
        for target, value in (pair for node in _walk(statements) for pair in _assignments(node)):
            is_local = isinstance(target, gast.Name) and target.id in self.locals
            if not is_local and (place := _path(target)):
                stores.append((place, self._all_loads([value])))
        return Effects((), tuple(stores), self._calls(statements))

    def _all_loads(self, nodes: list[Node]) -> tuple[Path, ...]:
        """The loads of some code, and those of the code that its variables are computed by."""
        direct = self._loads(nodes)
        return tuple(
            dict.fromkeys([*direct, *(path for name in self._behind(direct) for path in self._read_for(name))])
        )

    def _behind(self, paths: Iterable[Path]) -> list[str]:
        """The variables that some paths start from, and those that these are computed from in turn."""
        seen = {str(path[0][1]) for path in paths}
        names = sorted(seen)
        for name in names:
            new = {str(path[0][1]) for path in self._read_for(name)} - seen
            seen |= new
            names += sorted(new)
        return names

    def _read_for(self, name: str) -> tuple[Path, ...]:
        if name not in self._reads:
            self._reads[name] = self._loads(list(dict.fromkeys(self._sources.get(name, ()))))
        return self._reads[name]

    def _loads(self, nodes: Sequence[Node]) -> tuple[Path, ...]:
        """The longest paths whose values are read. A bound, as in `x > self.highest`, is no key, and is left out."""
        found: dict[Path, None] = {}
        pending = list(nodes)
        for node in pending:
            if _is_about_layout(node):
                continue
            if isinstance(node, gast.Compare) and all(isinstance(op, _NOT_MATCHES) for op in node.ops):
                sides = (node.left, *node.comparators)
                pending += [x for x in sides if not _path(x) or getattr(x, "id", None) in self.locals]
            elif isinstance(node, gast.Call) and isinstance(node.func, gast.Attribute):
                pending += [node.func.value, *node.args, *node.keywords]
            elif path := _path(node):
                found[path] = None
                pending += [part.slice for part in _walk([node]) if isinstance(part, gast.Subscript)]
            elif not isinstance(node, _NESTED):
                pending += gast.iter_child_nodes(node)
        return tuple(found)

    def _calls(self, nodes: Sequence[Node]) -> tuple[tuple[Path, tuple[Path | None, ...]], ...]:
        calls = [node for node in _walk(nodes) if isinstance(node, gast.Call)]
        return tuple({(path, tuple(map(_path, call.args))): None for call in calls if (path := _path(call.func))})


def _is_about_layout(node: Node) -> bool:
    if isinstance(node, gast.Call):
        return getattr(node.func, "id", None) in _LAYOUT or _is_about_layout(node.func)
    if isinstance(node, gast.Subscript):
        return _is_about_layout(node.value)
    return isinstance(node, gast.Attribute) and (node.attr in _LAYOUT or _is_about_layout(node.value))


def _left(arm: list[Node], rest: list[Node]) -> list[Node]:
    """What is skipped after an arm that ends in a jump."""
    return rest if arm and isinstance(arm[-1], (gast.Return, gast.Break, gast.Continue)) else []
