"""The front end, on every function of the standard library and NumPy: `python -m tests.fuzz.sweep`.

None of them is run. Each is lowered for plausible arguments and, if that gives SSA, differentiated and printed.
Each is also rewritten for the interpreter.
"""

import ast
import collections
import contextlib
import faulthandler
import inspect
import math
import pathlib
import signal
import sys
import sysconfig
import tokenize
import traceback
import types
import warnings

import numpy as np

from ast2grad import Ast2GradError
from ast2grad.compiler.derivatives import Pair
from ast2grad.compiler.nesting import Request
from ast2grad.compiler.program import Program
from ast2grad.dynamic.instrument import instrumented
from ast2grad.errors import NotStatic
from ast2grad.frontend.guesses import plausible_arguments
from ast2grad.frontend.source import nested_code
from ast2grad.ir.nodes import is_numeric
from ast2grad.optimize import Settings

MOST_SECONDS = 20


def python_files():
    library, numpy = pathlib.Path(sysconfig.get_path("stdlib")), pathlib.Path(np.__file__).parent
    own = [path for path in library.rglob("*.py") if not {"site-packages", "dist-packages"} & set(path.parts)]
    return sorted(own) + sorted(numpy.rglob("*.py"))


def functions_in(path):
    """Made from the file's code objects, since importing it would run it. A module that is loaded lends its globals."""
    try:
        with tokenize.open(path) as file:
            text = file.read()
        module = compile(text, str(path), "exec", dont_inherit=True)
    except (SyntaxError, ValueError):  # The library's tests keep a few files that are broken on purpose.
        return
    loaded = [each for each in list(sys.modules.values()) if getattr(each, "__dict__", {}).get("__file__") == str(path)]
    namespace = vars(loaded[0]) if loaded else {"np": np, "numpy": np, "math": math, **_literals(text)}
    codes = [code for code in nested_code(module) if code.co_flags & inspect.CO_NEWLOCALS]
    functions = [
        types.FunctionType(code, namespace, closure=tuple(types.CellType(0.5) for _ in code.co_freevars))
        for code in codes
        if code.co_name == "<lambda>" or code.co_name.isidentifier()
    ]
    if not loaded:
        namespace.update({each.__name__: each for each in functions if each.__qualname__ == each.__name__})
    yield from functions


def _literals(text):
    assignments = [node for node in ast.parse(text).body if isinstance(node, ast.Assign)]
    return {
        target.id: node.value.value
        for node in assignments
        for target in node.targets
        if isinstance(target, ast.Name) and isinstance(node.value, ast.Constant)
    }


def lowered(function):
    """The outcome, by name. Any exception is a fault."""
    spare = dict.fromkeys(inspect.getargs(function.__code__).args, 1)
    for arguments in plausible_arguments(function, bound=False):
        given = spare | arguments
        args = tuple(given.pop(name) for name in function.__code__.co_varnames[: function.__code__.co_argcount])
        program = Program(function, args, given)
        if not program.refusal:
            body = program.function.body
            inputs = [k for k, param in enumerate(body.params) if is_numeric(param) and param.type.may_be("f")]
            with contextlib.suppress(NotStatic):
                assert Pair(
                    program.function, inputs, Request(sum_outputs=True).outputs(body.yields[0]), "numpy"
                ).running
                return "differentiated"
            return "lowered"
        if not arguments:
            break
    return "declined"


def rewritten(function):
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        return "async"  # The interpreter refuses these by their flags.
    instrumented(function, types.CellType())
    return "rewritten"


def _give_up(*_):
    raise TimeoutError(f"no answer in {MOST_SECONDS} s")


def sweep(paths):
    """Counts by outcome, and a description of each fault."""
    counts, faults = collections.Counter(), []
    earlier = signal.signal(signal.SIGVTALRM, _give_up)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for function in (each for path in paths for each in functions_in(path)):
            counts["functions"] += 1
            for step in (lowered, rewritten):
                signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
                try:
                    counts[step(function)] += 1
                except Ast2GradError as error:
                    counts[f"not {step.__name__}: {type(error).__name__}"] += 1
                except Exception:
                    code = function.__code__
                    faults.append(f"{code.co_filename}:{code.co_firstlineno}\n{traceback.format_exc(limit=-3)}")
                    print(faults[-1], flush=True)
                finally:
                    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, earlier)
    return counts, faults


if __name__ == "__main__":
    faulthandler.enable()
    Settings.verifying = True
    files = list(map(pathlib.Path, sys.argv[1:])) or python_files()
    counts, faults = sweep(files)
    print(f"{len(files)} files, {len(faults)} faults: {dict(counts)}")
    sys.exit(bool(faults))
