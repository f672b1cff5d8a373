"""A function's statements as steps, with a site before each at which compiled code may take over.

At a site the interpreter looks at the step's operands. If one is differentiated, it runs the region that starts there,
and is told the number of the step to go on with:

    if _next_ <= 4 and (_next_ := _run_.at_operator(_sites_[1], _scope_, a, b)) <= 4:
        y = a * b
    if _next_ <= 5:
        log(y)
"""

from __future__ import annotations

import types

import gast

from ..compiler.regions import HAS_RETURNED, RESULT_VARIABLE, Site, Unit
from ..frontend.liveness import Liveness, Names, blocks_of
from ..frontend.scopes import own_nodes
from ..frontend.steps import COMPREHENSIONS, Splitter, Step, comprehension_function, is_temporary
from ..frontend.syntax import assign, cloned, constant, located, name
from ..rules.shapes import ATTRIBUTES

RUN, SITES, SCOPE, NEXT = "_run_", "_sites_", "_scope_", "_next_"
# A function that uses one of these would see the steps' variables among its own.
_LIST_VARIABLES = frozenset({"locals", "vars", "dir", "eval", "exec", "_getframe", "currentframe", "breakpoint"})


def helper(method: str, *args: gast.AST) -> gast.AST:
    """A call to the interpreter, which is not rewritten in its turn."""
    return as_it_is(gast.Call(gast.Attribute(name(RUN), method, gast.Load()), list(args), []))


def as_it_is(node: gast.AST) -> gast.AST:
    node.is_rewritten = True
    return node


def can_have_sites(function: gast.AST) -> bool:
    for node in gast.walk(function):
        if isinstance(node, gast.Call) and getattr(node.func, "id", getattr(node.func, "attr", "")) in _LIST_VARIABLES:
            if not node.args or getattr(node.func, "id", "") not in ("vars", "dir"):
                return False
    return True


class Sites:
    """`body` takes the place of the function's statements. It shares no node with them."""

    def __init__(self, function: gast.AST, code: types.CodeType) -> None:
        self._function, self._code = function, code
        self._splitter, self._liveness = Splitter(function), Liveness(function)
        self._count = 0
        self.sites: list[Site] = []
        self.comprehensions: dict[str, gast.AST] = {}  # Each as a function, by the name that it has in `body`.
        body = self._block(function.body)
        own = sorted({*self._splitter.temporaries, RESULT_VARIABLE})
        shared = [name(each) for each in (*code.co_varnames, *code.co_cellvars, *code.co_freevars, *own)]
        nothing = gast.arguments([], [], None, [], [], None, [])
        scope = gast.Lambda(nothing, gast.Tuple([each for each in shared if each.id.isidentifier()], gast.Load()))
        # Python makes a name local only if it sees it assigned.
        declared = gast.If(constant(False), [assign(name(each, gast.Store), constant(None)) for each in own], [])
        self.body = [located(node, function) for node in (declared, assign(name(SCOPE, gast.Store), scope))] + body

    def _block(self, statements: list[gast.AST]) -> list[gast.AST]:
        writer = _Block(self)
        for statement in statements:
            before, after = self._liveness.before[statement], self._liveness.after[statement]
            whole = writer.unit(statement, before, after)
            steps = self._splitter.steps(statement)
            if _is_worth_trying_whole(statement):
                writer.add([], self._site(whole, "at_statement"), statement)
            self._steps(writer, steps, before | after | _names_in([statement]), after)
            writer.end(whole, sorted(filter(is_temporary, _names_in([step.node for step in steps]))))
        return writer.finished()

    def _steps(self, writer: _Block, steps: list[Step], during: Names, after: Names) -> None:
        temporaries = [frozenset(filter(is_temporary, _names_in([step.node]))) for step in steps[1:]]
        for k, step in enumerate(steps):
            live = after if step is steps[-1] else during.union(after, *temporaries[k:])
            unit = writer.step(step.node, during, live)
            site = self._site_for(unit, in_loop_header=isinstance(steps[-1].node, gast.For))
            number = self.number()
            writer.add(self._code_for(step, during, live), site, step.node, number)
            unit.resume = self._count + 1

    def _arm(self, steps: list[Step], during: Names, after: Names) -> list[gast.AST]:
        writer = _Block(self)
        self._steps(writer, steps, during, after | during | _names_in(steps[-1].node.targets))
        return writer.finished()

    def number(self) -> int:
        self._count += 1
        return self._count

    @property
    def upcoming(self) -> int:
        return self._count + 1

    # What the interpreter runs for a step

    def _code_for(self, step: Step, during: Names, after: Names) -> list[gast.AST]:
        node = step.node
        if isinstance(node, gast.While):
            return self._while(step, during)
        if step.arms:
            arms = [self._arm(arm, during, after) for arm in step.arms]
            return [located(gast.If(cloned(node.value.test), *arms), node)]
        if isinstance(node, gast.Assign) and type(node.value) in COMPREHENSIONS:
            return self._comprehension(node)
        code = _without_blocks(node)
        for own, written in zip(blocks_of(code), blocks_of(node)):
            own += self._block(written)
        return [code]

    def _while(self, step: Step, during: Names) -> list[gast.AST]:
        node, (test,) = step.node, step.arms
        ended, holds = f"_ended_{self._count}_", name(test[-1].node.targets[0].id)
        leave = gast.If(gast.UnaryOp(gast.Not(), holds), [_set(ended, True), gast.Break()], [])
        loop = gast.While(constant(True), [*self._arm(test, during, during), leave, *self._block(node.body)], [])
        code = [_set(ended, False), loop]
        if node.orelse:
            code.append(gast.If(name(ended), self._block(node.orelse), []))
        return [located(each, node) for each in code]

    def _comprehension(self, node: gast.AST) -> list[gast.AST]:
        label = f"<{COMPREHENSIONS[type(node.value)]}> {self._count}"
        if (function := comprehension_function(node.value, label)) is None:
            return [cloned(node)]
        self.comprehensions[label] = function
        call = helper("comprehension", name(label), cloned(node.value.generators[0].iter))
        return [cloned(function), located(assign(cloned(node.targets[0]), located(call, node.value)), node)]

    # Sites

    def _site(self, unit: Unit, method: str, *operands: gast.AST) -> gast.AST:
        site = gast.Subscript(name(SITES), constant(len(self.sites)), gast.Load())
        self.sites.append(Site(unit, self._function, self._code))
        return helper(method, site, name(SCOPE), *map(cloned, operands))

    def _site_for(self, unit: Unit, in_loop_header: bool) -> gast.AST | None:
        """The call that decides whether a region starts at a step, if the step can do arithmetic."""
        node = unit.node
        if isinstance(node, gast.For):
            return None if _suspends(node) else self._site(unit, "at_statement")
        if isinstance(node, gast.AugAssign):
            return self._site(unit, "at_operator", name(node.target.id), node.value)
        if not isinstance(node, gast.Assign):
            return None
        target, value = node.targets[0], node.value
        if isinstance(target, gast.Subscript):
            return self._site(unit, "at_subscript", target.value, value)
        if isinstance(value, gast.BinOp):
            return self._site(unit, "at_operator", value.left, value.right)
        if isinstance(value, gast.UnaryOp) and isinstance(value.op, (gast.USub, gast.UAdd)):
            return self._site(unit, "at_operator", value.operand)
        if isinstance(value, gast.Attribute) and value.attr in ATTRIBUTES:
            return self._site(unit, "at_operator", value.value)
        if isinstance(value, gast.Subscript):
            return self._site(unit, "at_subscript", value.value)
        if isinstance(value, gast.Call) and (
            value.args or value.keywords or is_temporary(getattr(value.func, "id", ""))
        ):
            operands = [getattr(arg, "value", arg) if isinstance(arg, gast.Starred) else arg for arg in value.args]
            operands += [keyword.value for keyword in value.keywords]
            return self._site(unit, "at_header" if in_loop_header else "at_call", value.func, *operands)
        return None


class _Block:
    """The code for one block, and the chain of its units."""

    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._code: list[gast.AST] = []
        self._open: list[Unit] = []  # Those that the next statement follows.
        self._last_step: Unit | None = None
        self._has_site = False
        self._returning: gast.AST | None = None

    def unit(self, node: gast.AST, before: Names, after: Names) -> Unit:
        unit = self._new(node, before, after)
        for earlier in self._open:
            earlier.following = unit if _can_be_in_a_region(node) else None
        self._open, self._last_step = [], None
        return unit

    def step(self, node: gast.AST, before: Names, after: Names) -> Unit:
        unit = self._new(node, before, after)
        if self._last_step and _can_be_in_a_region(node):
            self._last_step.following = unit
        self._last_step = unit
        return unit

    def _new(self, node: gast.AST, before: Names, after: Names) -> Unit:
        returns = any(isinstance(part, gast.Return) for part in own_nodes([node]))
        self._returning = node if returns else self._returning
        return Unit(node, before, after, returns=returns)

    def end(self, whole: Unit, temporaries: list[str]) -> None:
        if temporaries and not isinstance(whole.node, gast.Return):  # They must not keep objects alive.
            cleared = gast.Assign([name(each, gast.Store) for each in temporaries], constant(None), None)
            self._code.append(located(cleared, whole.node))
        whole.resume = self._sites.upcoming
        self._open = [whole, *filter(None, [self._last_step])]

    def add(self, code: list[gast.AST], site: gast.AST | None, like: gast.AST, number: int = 0) -> None:
        number = number or self._sites.number()
        tests = [_not_beyond(name(NEXT), number)] if self._has_site else []
        if site:
            tests.append(_not_beyond(gast.NamedExpr(name(NEXT, gast.Store), site), number))
            self._has_site = True
        if not tests:
            self._code += code
            return
        test = as_it_is(gast.BoolOp(gast.And(), tests) if len(tests) > 1 else tests[0])
        self._code.append(located(gast.If(test, code or [gast.Pass()], []), like))

    def finished(self) -> list[gast.AST]:
        if self._has_site and self._returning:
            test = as_it_is(gast.Compare(name(NEXT), [gast.Eq()], [constant(HAS_RETURNED)]))
            self._code.append(located(gast.If(test, [gast.Return(name(RESULT_VARIABLE))], []), self._returning))
        return self._code


def _not_beyond(node: gast.AST, number: int) -> gast.AST:
    return gast.Compare(node, [gast.LtE()], [constant(number)])


def _set(variable: str, value: object) -> gast.AST:
    return assign(name(variable, gast.Store), constant(value))


def _names_in(roots: list[gast.AST]) -> Names:
    return frozenset(node.id for root in roots for node in gast.walk(root) if isinstance(node, gast.Name))


def _without_blocks(node: gast.AST) -> gast.AST:
    """A copy of a statement in which each block is empty."""
    blocks = list(map(id, blocks_of(node)))
    return cloned(node, lambda part: id(part) in blocks)


def _suspends(node: gast.AST) -> bool:
    return any(isinstance(part, (gast.Yield, gast.YieldFrom)) for part in own_nodes([node]))


def _leaves_its_loop(node: gast.AST) -> bool:
    if isinstance(node, (gast.Break, gast.Continue)):
        return True
    blocks = [node.orelse] if isinstance(node, (gast.For, gast.While)) else blocks_of(node)
    return any(_leaves_its_loop(inner) for block in blocks for inner in block)


def _can_be_in_a_region(node: gast.AST) -> bool:
    return not _suspends(node) and not _leaves_its_loop(node)


def _is_worth_trying_whole(node: gast.AST) -> bool:
    """Whether a statement has a loop, which its steps would show the compiler only in part."""
    is_simple = not blocks_of(node) and not isinstance(node, (gast.FunctionDef, gast.ClassDef))
    has_generator = is_simple and any(isinstance(part, gast.GeneratorExp) for part in own_nodes([node]))
    is_loop = isinstance(node, gast.While) or (isinstance(node, gast.For) and not isinstance(node.iter, gast.Name))
    return (is_loop or has_generator) and _can_be_in_a_region(node)
