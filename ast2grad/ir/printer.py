"""SSA as text."""

from ..support.origin import public_name
from .nodes import Block, Callee, Function, Intrinsic, Op, Value


def show(function: Function) -> str:
    printer = Printer()
    return "\n".join([f"function {function.name}", *printer.block(function.body, "")]) + "\n"


class Printer:
    def __init__(self) -> None:
        self.names: dict[Value, str] = {}

    def operand(self, item: object) -> str:
        if type(item) is Value:
            return self.names.setdefault(item, f"%{item.name}{'.' if item.name else ''}{len(self.names)}")
        if isinstance(item, (tuple, list)):
            inside = ", ".join(map(self.operand, item))
            return f"[{inside}]" if isinstance(item, list) else f"({inside}{',' * (len(item) == 1)})"
        if type(item) is slice:
            return ":".join("" if part is None else self.operand(part) for part in (item.start, item.stop, item.step))
        if type(item) is dict:
            return "{" + ", ".join(f"{key!r}: {self.operand(part)}" for key, part in item.items()) + "}"
        return public_name(item) if callable(item) else repr(item)

    def declared(self, values: list[Value]) -> str:
        return ", ".join(f"{self.operand(value)}: {value.type}" for value in values)

    def block(self, block: Block, indent: str) -> list[str]:
        lines = [f"{indent}block({self.declared(block.params)}):"]
        for op in block.ops:
            lines.append(f"{indent}  {self.op(op)}")
            for inner in op.blocks:
                lines += self.block(inner, indent + "    ")
        return [*lines, f"{indent}  yield {', '.join(map(self.operand, block.yields))}".rstrip()]

    def call(self, op: Op, short: bool = False) -> str:
        name = op.target.value if isinstance(op.target, Intrinsic) else public_name(op.target).lstrip("_")
        name = op.target.name if type(op.target) is Callee else name
        arguments = [*map(self.operand, op.args), *(f"{key}={self.operand(x)}" for key, x in op.kwargs.items())]
        return f"{name.rpartition('.')[2] if short else name}({', '.join(arguments)})"

    def op(self, op: Op) -> str:
        call = self.call(op)
        text = f"{self.declared(op.results)} = {call}" if op.results else call
        return f"{text}  # line {op.position.line}" if op.position else text
