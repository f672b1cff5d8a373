"""`ast2grad show`, `ssa`, `explain`, `check` and `export`."""

from __future__ import annotations

import argparse
import ast
import contextlib
import functools
import inspect
import os
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from .. import __version__
from ..display.highlight import for_terminal
from ..errors import Ast2GradError
from ..exporting.module import export, is_source
from ..support.atomic import write_whole
from ..support.origin import is_library_file
from ..transforms.base import Transformed
from ..transforms.checking import check_grad
from ..transforms.differentiable import Differentiable
from ..transforms.inspection import explain, source, ssa
from ..transforms.matrices import hessian, jacobian
from ..transforms.reverse import grad, value_and_grad
from . import examples
from .examples import UsageError

_COMMANDS = {
    "show": "print the generated forward and backward functions",
    "ssa": "print the SSA program behind them",
    "explain": "say for each line what is differentiated, what is saved and what is machine code",
    "check": "compare the gradient with finite differences",
    "export": "write a standalone module that needs only NumPy",
}
_TRANSFORMS: dict[str, Any] = {"grad": grad, "value_and_grad": value_and_grad, "jacobian": jacobian, "hessian": hessian}
_EXAMPLES = """example arguments:
  0.5  3  True  "'text'"   Python literals; a list of numbers becomes an array
  f64[5]  f32[2,3]  3x4    a random array of that dtype and shape
  data.npy                 an array from a file
  steps=100                any of these, by keyword

example:
  ast2grad show heat.py:diffuse f64[50] 0.1 steps=100 --argnums 0,1
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    layout: dict[str, Any] = {"epilog": _EXAMPLES, "formatter_class": argparse.RawDescriptionHelpFormatter}
    parser = _Parser("ast2grad", description="Gradients of unchanged NumPy code, as readable Python.", **layout)
    parser.add_argument("--version", action="version", version=f"ast2grad {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="command", required=True)
    commands = {
        name: subparsers.add_parser(name, help=text, description=text, **layout) for name, text in _COMMANDS.items()
    }
    for name, command in commands.items():
        command.set_defaults(command=name)
        add = command.add_argument
        add("function", help="file.py:function or module:function")
        add("arguments", nargs="*", default=[], help="example arguments; see below")
        add("--argnums", type=_argnums, help="the arguments to differentiate in: 1, or 0,2, or all (default: 0)")
        add("--order", type=_order, default=1, help="differentiate this many times")
        add("--backend", choices=["numpy", "native", "numba"], help="native runs loops as machine code")
        add("--checkpoint", action="store_true", default=None, help="keep about the square root of a loop's steps")
        add("--seed", type=int, default=0, help="for the random arrays")
        add("--traceback", action="store_true", help="report an error in full")
        if name != "check":
            add("--transform", choices=list(_TRANSFORMS), help="default: grad")
            add("--sparse", action="store_true", help="for a jacobian or hessian: find and colour its pattern")
            add("--sum-outputs", action="store_true", default=None, help="differentiate the sum of all the outputs")
            add("--has-aux", action="store_true", default=None, help="the function returns (value, aux)")
            purpose = "write to this file; a .svg gets a graph" if name == "ssa" else "write to this file"
            add("-o", "--output", metavar="FILE", type=str.lstrip, help=purpose)
            add("--color", choices=["auto", "always", "never"], default="auto", help="default: on a terminal")
    return parser, commands


def _argnums(text: str) -> int | tuple[int, ...] | str:
    if not re.fullmatch(r"all|\d+(,\d+)*,?", text):
        raise argparse.ArgumentTypeError(f"expected 1, or 0,2, or all, not {text.strip()!r}")
    return text if text == "all" else ast.literal_eval(text)


def _order(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text.strip()!r}")
    return int(text)


def main(argv: Sequence[str] | None = None) -> int:
    """The exit code: 1 if the work fails or a gradient is wrong, and 2 if the command is."""
    # The space keeps argparse from taking -1e-3 for an option.
    words = [f" {word}" if re.match(r"-[\d.]", word) else word for word in (sys.argv[1:] if argv is None else argv)]
    parser, commands = _parsers()
    given = argparse.Namespace(traceback=False)
    try:
        is_command = bool(words) and words[0] in commands
        given = commands[words[0]].parse_intermixed_args(words[1:]) if is_command else parser.parse_args(words)
        with contextlib.redirect_stdout(sys.stderr):  # What the user's module prints is no part of the result.
            text = _run(given)
        _deliver(text, given)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if given.traceback:
            raise
        print(f"ast2grad: error: {_in_one_line(error)}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    return 0


def _run(given: argparse.Namespace) -> str:
    function = examples.load(given.function)
    args, kwargs = examples.parse(given.arguments, given.seed)
    if (output := vars(given).get("output")) and os.path.isfile(output):
        if is_source(output, function) or any(path.samefile(output) for path in examples.files(given.arguments)):
            raise UsageError(f"-o {output} would overwrite a file that this command reads")
    _require_fit(function, args, kwargs, is_optional=given.command in ("show", "ssa", "explain"))
    options: dict[str, Any] = {
        key: vars(given).get(key) for key in ("argnums", "backend", "checkpoint", "sum_outputs", "has_aux")
    }
    options = {key: value for key, value in options.items() if value is not None}
    if isinstance(function, Differentiable):
        options.setdefault("argnums", function.argnums)
    if given.command == "check":
        check_grad(functools.partial(function, **kwargs) if kwargs else function, *args, order=given.order, **options)
        return f"ok: {given.function} agrees with finite differences to order {given.order}\n"
    if given.sparse and given.transform not in ("jacobian", "hessian"):
        raise UsageError("--sparse needs --transform jacobian or hessian")
    is_derivative = isinstance(function, Transformed) and not isinstance(function, Differentiable)
    if not is_derivative or options or given.transform or given.order > 1:
        for _ in range(given.order - 1):
            function = grad(function, **options)
        function = _TRANSFORMS[given.transform or "grad"](
            function, **options, **({"sparse": True} if given.sparse else {})
        )
    if given.command == "ssa" and (given.output or "").endswith(".svg"):
        return ssa(function, *args, **kwargs).graph()
    commands: dict[str, Any] = {"show": source, "ssa": ssa, "explain": explain, "export": export}
    return str(commands[given.command](function, *args, **kwargs))


def _require_fit(function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any], is_optional: bool) -> None:
    try:
        signature = inspect.signature(function)
        if args or kwargs or not is_optional:
            signature.bind(*args, **kwargs)
    except ValueError:
        return
    except TypeError as error:
        raise UsageError(f"the example arguments do not fit {signature}: {error}") from None


def _deliver(text: str, given: argparse.Namespace) -> None:
    if output := vars(given).get("output"):
        return write_whole(output, text.encode())
    is_terminal = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    color = vars(given).get("color") if given.command != "explain" else "never"
    sys.stdout.write(for_terminal(text) if color == "always" or (color == "auto" and is_terminal) else text)
    sys.stdout.flush()


def _in_one_line(error: Exception) -> str:
    if isinstance(error, Ast2GradError):
        place = f"{error.position.filename}:{error.position.line}: " if error.position else ""
        text = f"{place}{error.reason}" + (f". {error.remedy}" if error.remedy else "")
    else:
        frames = traceback.extract_tb(error.__traceback__)
        users = [frame for frame in frames if not is_library_file(frame.filename) and frame.filename[0] != "<"]
        text = f"{users[-1].filename}:{users[-1].lineno}: " if users else ""
        text += f"{type(error).__name__}: {error}"
    return " ".join(text.split())
