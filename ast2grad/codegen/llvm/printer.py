"""Printing procedures as a module of LLVM's IR.

Each becomes a C function of its frame, which returns its status. It is called with the GIL, and releases it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TypeVar

from ...loops.expressions import ADDRESS, BOOL, FALSE, DType, Expr, Var, cast, known
from ...loops.frames import CHILD_WORD, HOST_WORD, POLL_WORK, RAISED, THREAD_WORD, Service, sent_as, slot_word
from ...loops.sizes import is_unrolled
from ...loops.statements import (
    GIVE_UP,
    Allocate,
    Bind,
    Block,
    Buffer,
    Call,
    Check,
    For,
    If,
    Invoke,
    Let,
    Load,
    OnStack,
    Peek,
    Place,
    Poll,
    Pop,
    Procedure,
    Product,
    Push,
    Request,
    Statement,
    Store,
    While,
    combined,
    held_as,
)
from .products import ProductPrinter
from .values import SUFFIXES, TYPES, Values

PYTHON_FUNCTIONS = ("PyEval_SaveThread", "PyEval_RestoreThread", "PyObject_CallFunction", "Py_DecRef")

_SUPPORT = f"""
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare void @Py_DecRef(ptr)
@three_words = private constant [4 x i8] c"LLL\\00"

define internal i1 @serve(ptr %frame, i64 %request, i64 %slot, i64 %size) noinline cold nounwind {{
  %thread.at = getelementptr i64, ptr %frame, i64 {THREAD_WORD}
  %thread = load ptr, ptr %thread.at
  %host.at = getelementptr i64, ptr %frame, i64 {HOST_WORD}
  %host = load ptr, ptr %host.at
  call void @PyEval_RestoreThread(ptr %thread)
  %answer = call ptr (ptr, ptr, ...) @PyObject_CallFunction(
    ptr %host, ptr @three_words, i64 %request, i64 %slot, i64 %size
  )
  call void @Py_DecRef(ptr %answer)
  call ptr @PyEval_SaveThread()
  %served = icmp ne ptr %answer, null
  ret i1 %served
}}
"""
_ENTRY = """
define i32 @procedure{number}(ptr %frame) nounwind {{
  %thread = call ptr @PyEval_SaveThread()
  %thread.at = getelementptr i64, ptr %frame, i64 {word}
  store ptr %thread, ptr %thread.at
  %status = call i32 @body{number}(ptr %frame)
  call void @PyEval_RestoreThread(ptr %thread)
  ret i32 %status
}}
"""
_FRAME = object()  # Its region.

E = TypeVar("E", bound=Expr)


def to_llvm(procedures: Sequence[Procedure], slot_count: int) -> str:
    """They are named `procedure0`, `procedure1` and so on."""
    module = _Module([each.name for each in procedures])
    texts = [_Function(module, slot_word(slot_count)).text(each, number) for number, each in enumerate(procedures)]
    metadata = [f"!{number} = {node}" for number, node in enumerate(module.nodes)]
    return "\n".join([_SUPPORT, *texts, *module.declarations.values(), *metadata, ""])


class _Module:
    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.declarations: dict[str, str] = {}
        self.nodes: list[str] = []
        self._tags: dict[object, str] = {}
        self._root = self.node('!{!"ast2grad"}')
        self.likely = self.node('!{!"branch_weights", i32 2000, i32 1}')
        self.unrolled = self.node('!{!"llvm.loop.unroll.full"}')

    def node(self, text: str) -> str:
        self.nodes.append(text)
        return f"!{len(self.nodes) - 1}"

    def tag(self, region: object) -> str:
        """To LLVM's type-based alias analysis, each region is a type."""
        if region not in self._tags:
            kind = self.node(f'!{{!"region {len(self._tags)}", {self._root}, i64 0}}')
            self._tags[region] = f", !tbaa {self.node(f'!{{{kind}, {kind}, i64 0}}')}"
        return self._tags[region]


def _in_memory(element: DType) -> str:
    return TYPES[element] if element.kind in "fc" or element == ADDRESS else f"i{8 * element.itemsize}"


def _alignment(element: DType) -> str:
    return f"align {min(element.itemsize, 8)}"


class _Function:
    def __init__(self, module: _Module, message_word: int) -> None:
        self.module, self.message_word = module, message_word
        self.values = Values(module.declarations)
        self.locals = ["  %fuel = alloca i64", f"  store i64 {POLL_WORK}, ptr %fuel"]
        self.statuses: dict[int, None] = {}
        self.groups: list[tuple[str, set[Buffer]]] = []  # For each independent loop around: what it allocates itself.

    def text(self, procedure: Procedure, number: int) -> str:
        self._receive(procedure.params)
        self._block(procedure.body)
        self._send(procedure.results)
        exits = [f"end{status}:\n  ret i32 {status}" for status in self.statuses]
        header = f"define internal i32 @body{number}(ptr %frame) noinline nounwind {{"
        lines = [header, *self.locals, *self.values.lines, "  ret i32 0", *exits, "}"]
        return "\n".join(lines) + _ENTRY.format(number=number, word=THREAD_WORD)

    # The frame

    def _word(self, word: int | str, frame: str = "%frame") -> str:
        return f"ptr {self.values.emit(f'getelementptr i64, ptr {frame}, i64 {word}')}{self.module.tag(_FRAME)}"

    def _receive(self, variables: Sequence[Var], frame: str = "%frame") -> None:
        for variable, place, dtype in self._message(variables, frame):
            self.values.define(word := Var("word", dtype), self.values.emit(f"load {TYPES[dtype]}, {place}"))
            self.values.define(variable, self.values(cast(word, variable.dtype)))

    def _send(self, exprs: Sequence[Expr], frame: str = "%frame") -> None:
        for expr, place, dtype in self._message(exprs, frame):
            self.values.do(f"store {TYPES[dtype]} {self.values(cast(expr, dtype))}, {place}")

    def _message(self, exprs: Sequence[E], frame: str) -> Iterator[tuple[E, str, DType]]:
        word = self.message_word
        for expr in exprs:
            yield expr, self._word(word, frame), (dtype := sent_as(expr.dtype))
            word += dtype.itemsize // 8

    def _serve(self, request: int, slot: int | str = 0, size: str = "0") -> None:
        self._require(self.values.emit(f"call i1 @serve(ptr %frame, i64 {request}, i64 {slot}, i64 {size})"), RAISED)

    def _start_of(self, slot: int | str, field: int = 0) -> str:
        """The address in a slot, or in field 1 its capacity."""
        emit = self.values.emit
        if isinstance(slot, int):
            place = self._word(slot_word(slot) + field)
        else:
            place = self._word(emit(f"add i64 {emit(f'mul i64 {slot}, 2')}, {slot_word(0) + field}"))
        return emit(f"load {'i64' if field else 'ptr'}, {place}")

    def _holding(self, slot: int | str, size: str, service: Service) -> str:
        with self._unless(self.values.emit(f"icmp sle i64 {size}, {self._start_of(slot, 1)}")):
            self._serve(int(service), slot, size)
        return self._start_of(slot)

    # Control flow

    def _label(self, label: str) -> None:
        self.values.lines.append(f"{label}:")

    def _require(self, condition: str, status: int) -> None:
        self.statuses[status], label = None, self.values.fresh("b")
        self.values.do(f"br i1 {condition}, label %{label}, label %end{status}, !prof {self.module.likely}")
        self._label(label)

    @contextlib.contextmanager
    def _unless(self, likely: str) -> Iterator[None]:
        rare, after = self.values.fresh("b"), self.values.fresh("b")
        self.values.do(f"br i1 {likely}, label %{after}, label %{rare}, !prof {self.module.likely}")
        self._label(rare)
        yield
        self.values.do(f"br label %{after}")
        self._label(after)

    def _block(self, block: Block) -> None:
        for statement in block:
            self._statement(statement)

    def _if(self, statement: If) -> None:
        then, otherwise, after = (self.values.fresh("b") for _ in range(3))
        self.values.do(f"br i1 {self.values(statement.condition)}, label %{then}, label %{otherwise}")
        for label, block in zip((then, otherwise), statement.blocks()):
            self._label(label)
            with self.values.scope():
                self._block(block)
            self.values.do(f"br label %{after}")
        self._label(after)

    def _while(self, loop: While) -> None:
        head, body, after = (self.values.fresh("b") for _ in range(3))
        self.values.do(f"br label %{head}")
        self._label(head)
        self.values.do(f"br i1 {self._load(loop.going[()])}, label %{body}, label %{after}")
        self._label(body)
        with self.values.scope():
            self._block(loop.body)
        self.values.do(f"br label %{head}")
        self._label(after)

    def _for(self, loop: For) -> None:
        values, module = self.values, self.module
        before, body, latch, after = (values.fresh("b") for _ in range(4))
        count, following, hints = values(loop.index.count), values.fresh("%v"), []
        values.do(f"br i1 {values.emit(f'icmp sgt i64 {count}, 0')}, label %{before}, label %{after}")
        values.lines += [f"{before}:", f"  br label %{body}", f"{body}:"]
        index, depth = values.emit(f"phi i64 [0, %{before}], [{following}, %{latch}]"), len(self.groups)
        if is_unrolled(loop):
            hints.append(module.unrolled)
        elif loop.is_independent:
            self.groups.append((group := module.node("distinct !{}"), set()))
            hints.append(module.node(f'!{{!"llvm.loop.parallel_accesses", {group}}}'))
        with values.scope():
            values.define(loop.index, index)
            self._block(loop.body)
        del self.groups[depth:]
        values.lines += [f"  br label %{latch}", f"{latch}:", f"  {following} = add nuw nsw i64 {index}, 1"]
        goes_on = values.emit(f"icmp slt i64 {following}, {count}")
        hint = module.node(f"distinct !{{{', '.join([f'!{len(module.nodes)}', *hints])}}}")
        values.do(f"br i1 {goes_on}, label %{body}, label %{after}, !llvm.loop {hint}")
        self._label(after)

    # Memory

    def _access(self, place: Place) -> str:
        buffer, address, kind = place.buffer, self.values(place.buffer), _in_memory(place.buffer.element)
        for at, step in zip(place.subscripts, buffer.steps):  # An axis at a time, so that a row's start is shared.
            address = self.values.moved(address, kind, at, step)
        # Every pass has the same memory for what a loop allocates, so that must not be declared independent.
        groups = [group for group, own in self.groups if buffer.shape and buffer.origin not in own]
        in_group = f", !llvm.access.group {groups[-1]}" if groups else ""
        return f"ptr {address}, {_alignment(buffer.element)}{self.module.tag(buffer.origin.region)}{in_group}"

    def _load(self, place: Place, access: str = "") -> str:
        element, kind = place.buffer.element, _in_memory(place.buffer.element)
        loaded = self.values.emit(f"load {kind}, {access or self._access(place)}")
        if element == BOOL:
            return self.values.emit(f"icmp ne i8 {loaded}, 0")
        if held_as(element) != element:
            return self.values.emit(f"{'zext' if element.kind == 'u' else 'sext'} {kind} {loaded} to i64")
        return loaded

    def _store(self, statement: Store) -> None:
        place, element = statement.place, statement.place.buffer.element
        access, kind = self._access(place), _in_memory(element)
        value = (
            self._updated(statement, self._load(place, access)) if statement.operator else self.values(statement.value)
        )
        if kind != TYPES[held_as(element)]:
            value = self.values.emit(f"zext i1 {value} to i8" if element == BOOL else f"trunc i64 {value} to {kind}")
        self.values.do(f"store {kind} {value}, {access}")

    def _updated(self, update: Store, old: str) -> str:
        dtype, values = update.value.dtype, self.values
        if update.commutes and dtype.kind == "f":  # In these forms LLVM may vectorise a reduction.
            kind, term = values.typed(update.value)
            if update.operator in ("max", "min"):
                name = f"llvm.{update.operator}imum.{SUFFIXES[dtype]}"
                return values.call(kind, name, (kind, old), (kind, term), flags="nsz")
            if not update.place.subscripts:
                return values.emit(f"f{update.operator} reassoc nsz {kind} {old}, {term}")
        values.define(before := Var("old", dtype), old)
        return values(combined(update.operator, before, update.value))

    def _allocate(self, statement: Allocate) -> str:
        buffer, values = statement.buffer, self.values
        for _, own in self.groups:
            own.add(buffer)
        if statement.slot is None:
            name, kind = values.fresh("%v"), _in_memory(buffer.element)
            self.locals.append(f"  {name} = alloca [{known(buffer.size)} x {kind}], align {32 if buffer.shape else 8}")
            return name
        slot: int | str = statement.slot
        for later in range(statement.slot + 1, statement.slot + 1 + len(statement.held)):
            start, capacity, is_held = self._start_of(slot), self._start_of(slot, 1), "false"
            for address in statement.held:
                words = [values.emit(f"ptrtoint ptr {each} to i64") for each in (values(address), start)]
                is_inside = values.emit(f"icmp ult i64 {values.emit('sub i64 ' + ', '.join(words))}, {capacity}")
                is_held = values.emit(f"or i1 {is_held}, {is_inside}")
            slot = values.emit(f"select i1 {is_held}, i64 {later}, i64 {slot}")
        return self._holding(slot, values(buffer.byte_count), Service.REPLACE)

    def _on_stack(self, statement: OnStack) -> str:
        stack, values = statement.stack, self.values
        if isinstance(statement, Peek):
            start, offset = self._start_of(stack.slot), values(statement.offset)
        else:
            offset, size = self._load(stack[()]), values(statement.buffer.byte_count)
            if isinstance(statement, Push):
                top = values.emit(f"add i64 {offset}, {size}")
                start = self._holding(stack.slot, top, Service.BRANCH if stack.is_fixed else Service.EXTEND)
            else:
                offset = top = values.emit(f"sub i64 {offset}, {size}")
                self._require(values.emit(f"icmp sge i64 {top}, 0"), GIVE_UP)
                start = self._start_of(stack.slot)
            values.do(f"store i64 {top}, {self._access(stack[()])}")
        return values.emit(f"getelementptr i8, ptr {start}, i64 {offset}")

    # Calls

    def _call(self, statement: Call) -> None:
        values = self.values
        (_, function), *args = map(values.typed, statement.args)
        call = f"{function}({', '.join(map(' '.join, args))}) nounwind"
        if not statement.results:
            values.do(f"call void {call}")
        for result in statement.results:
            is_status = result.dtype == BOOL
            outcome = values.emit(f"call {'i32' if is_status else TYPES[result.dtype]} {call}")
            values.define(result, values.emit(f"icmp ne i32 {outcome}, 0") if is_status else outcome)

    def _invoke(self, statement: Invoke) -> None:
        values = self.values
        with self._unless(values.emit(f"icmp ne ptr {values.emit(f'load ptr, {self._word(CHILD_WORD)}')}, null")):
            self._serve(int(Service.DESCEND))
        child, thread = (values.emit(f"load ptr, {self._word(word)}") for word in (CHILD_WORD, THREAD_WORD))
        values.do(f"store ptr {thread}, {self._word(THREAD_WORD, child)}")
        self._send(statement.args, child)
        status = values.emit(f"call i32 @body{self.module.names.index(statement.name)}(ptr {child})")
        with self._unless(values.emit(f"icmp eq i32 {status}, 0")):
            values.do(f"ret i32 {status}")
            self._label(values.fresh("b"))
        self._receive(statement.results, child)

    def _poll(self, statement: Poll) -> None:
        values = self.values
        fuel = values.emit(f"sub i64 {values.emit('load i64, ptr %fuel')}, {values(statement.work)}")
        values.do(f"store i64 {fuel}, ptr %fuel")
        with self._unless(values.emit(f"icmp ult i64 {fuel}, {POLL_WORK}")):
            values.do(f"store i64 {POLL_WORK}, ptr %fuel")
            self._serve(int(Service.POLL))

    def _statement(self, statement: Statement) -> None:
        values = self.values
        match statement:
            case Let(variable, value):
                values.define(variable, values(value))
            case Load(variable, place):
                values.define(variable, self._load(place))
            case Store():
                self._store(statement)
            case Check(condition, status, unless):
                self._require(values(condition if unless is FALSE else condition | unless), status)
            case For():
                self._for(statement)
            case While():
                self._while(statement)
            case If():
                self._if(statement)
            case Allocate(buffer):
                values.define(buffer, self._allocate(statement))
            case Bind(buffer, address):
                values.define(buffer, values(address))
            case Push() | Pop() | Peek():
                values.define(statement.buffer, self._on_stack(statement))
            case Call():
                self._call(statement)
            case Product():
                tags = [self.module.tag(each.origin.region) for each in statement.writes + statement.reads]
                ProductPrinter(values, statement, tags).print()
            case Request(args, results):
                self._send(args)
                self._serve(statement.number)
                self._receive(results)
            case Invoke():
                self._invoke(statement)
            case Poll():
                self._poll(statement)
