"""What the compiler made of each line of the user's source."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ..analysis import effects
from ..analysis.activity import Activity
from ..analysis.aliases import Aliases
from ..autodiff.checkpointing import obstacle
from ..codegen.module import Module
from ..compiler.derivatives import Pair
from ..dynamic.history import History
from ..errors import Position
from ..ir.nodes import Function, Op, Value, is_list, ndim, values_in
from ..support import trees
from ..support.origin import is_library_file

Line = tuple[str, int]


def report(
    primal: Function, modules: Sequence[Module], pair: Pair | None, inputs: Sequence[int], outputs: Sequence[int]
) -> str:
    """`inputs` and `outputs` are the places of those that are differentiated."""
    lines: dict[Line, list[Op]] = defaultdict(list)
    places: dict[Line, Position] = {}
    for op in primal.body.walk():
        for position in op.position.chain() if op.position else ():  # A call counts for all that it does.
            lines[_line(position)].append(op)
            places[_line(position)] = position
    aliases = Aliases(primal.body)
    activity, saved = _activity(aliases, inputs, outputs), _saved(pair) if pair else {}
    obstacles = {_line(position): why for module in modules for position, why in module.obstacles}
    native = {position: size for module in modules for position, size in module.native.items()}
    called_back = {_line(position): what for module in modules for position, what in module.called_back}
    text, function = [], None
    for line in sorted(lines):
        ops, position = lines[line], places[line]
        if function != (position.function, position.filename):
            function = position.function, position.filename
            text.append(f"{position.function}, in {position.filename}")
        touched = [value for op in ops for value in (*op.results, effects.written(op))]
        facts = ["differentiated" if any(value in activity for value in touched) else "constant"]
        facts += saved.get(line, [])
        facts.append(_placement(ops, native, obstacles.get(line)))
        if line in called_back:
            facts.append(f"calls Python back for {called_back[line]}")
        for op in ops if pair and pair.checkpoint else ():
            if op.is_loop and op.position == position and not any(outer.is_loop for outer in op.block.enclosing()):
                why = obstacle(op, aliases)
                facts.append(f"not checkpointed, because {why}" if why else "checkpointed")
        text += [f"{position.line:5}  {position.text.strip()}", f"{'':9}{'; '.join(facts)}"]
    return "".join(f"{line}\n" for line in text)


def report_of_regions(history: History) -> str:
    """For a call that the interpreter held together: the lines that it took, and then each region of the user's."""
    stops = {link.stop.position: link.stop.reason for link in history.runs if link.stop}
    text = _listing("Compiled code stops at these lines:", stops)
    text += _listing("These lines are interpreted:", dict(history.interpreted.values())) or "No line is interpreted.\n"
    for link, runs in history.runs.items():
        positions = [op.position for op in link.function.body.walk() if op.position]
        if any(not is_library_file(each.filename) for position in positions for each in position.chain()):
            times = "once" if runs == 1 else f"{runs} times"
            text += f"\n{link.function.name} ran {times}\n"
            text += report(link.function, [link.pair.running[0]], link.pair, link.pair.inputs, link.pair.outputs)
    return text


def _listing(heading: str, reasons: dict[Position | None, str]) -> str:
    lines = {}
    for position, reason in reasons.items():
        own = [each for each in (position.chain() if position else ()) if not is_library_file(each.filename)]
        if own:
            why = reason if own[0] is position else "it calls a library function that does not compile"
            lines[_line(own[0])] = (
                f"{own[0].line:5}  {own[0].text.strip()}\n{'':9}in {own[0].function}, because {why}\n"
            )
    return f"{heading}\n{''.join(lines[line] for line in sorted(lines))}" if lines else ""


def _line(position: Position) -> Line:
    return position.filename, position.line


def _activity(aliases: Aliases, inputs: Sequence[int], outputs: Sequence[int]) -> Activity:
    params, results = aliases.body.params, list(trees.leaves(aliases.body.yields))
    return Activity(aliases, [params[k] for k in inputs], values_in([results[k] for k in outputs]))


def _saved(pair: Pair) -> dict[Line, list[str]]:
    found: dict[Line, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for value, position, when in _savings(pair):
        kind = "an array" if ndim(value) else "a number"
        if position:
            found[_line(position)][when].append(f"{value.name} ({kind})" if value.name else kind)
    return {line: [f"saves {_listed(names)} {when}" for when, names in each.items()] for line, each in found.items()}


def _listed(names: list[str]) -> str:
    """Several unnamed values of one kind are counted."""
    plurals = {"a number": "numbers", "an array": "arrays"}
    return ", ".join(
        f"{n} {plurals[name]}" if n > 1 and name in plurals else name for name, n in Counter(names).items()
    )


def _savings(pair: Pair) -> Iterator[tuple[Value, Position | None, str]]:
    forward = pair.functions[0].body
    for value in values_in(forward.yields[0][-1]):
        if value.op and not is_list(value):
            yield value, value.op.position, "once"
    for function, when in zip(pair.functions, ("on each pass", "on each pass of one stretch")):
        for op in function.body.walk():
            if op.target is list.append and op.args[0].type.is_tape and type(op.args[1]) is Value:
                owner = op.block.parent
                in_loop = any(outer.is_loop for outer in op.block.enclosing())
                yield op.args[1], op.position or (owner.position if owner else None), when if in_loop else "once"


def _placement(ops: list[Op], compiled: dict[Position | None, int], why: str | None) -> str:
    native = [op.position in compiled for op in ops]
    smallest = min((compiled[op.position] for op in ops if op.position in compiled), default=0)
    machine = f"machine code if an array has {smallest:,} elements or more" if smallest else "machine code"
    if all(native):
        return f"{machine}, but its backward loop stays in NumPy because of {why}" if why else machine
    where = f"partly {machine}" if any(native) else "NumPy"
    return f"{where}, and keeps its loop there because of {why}" if why else where
