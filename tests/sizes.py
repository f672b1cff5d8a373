"""Large functions of a vector `x` of eight elements, as text. Each shape strains a different part of the compiler."""


def _function(lines, result):
    return "def large(x):\n" + "".join(f"    {line}\n" for line in [*lines, f"return {result}"])


def numbers(size):
    """A new name in each statement."""
    lines = [f"t{k + 1} = np.sin(t{k}) + 0.5 * x[{k % 8}]" for k in range(size)]
    return _function(["t0 = x[0]", *lines], f"t{size}")


def arrays(size):
    """One name, bound again and again."""
    return _function(["u = x", *(f"u = np.sin(u) + {k % 7 / 8} * x" for k in range(size))], "np.sum(u)")


def writes(size):
    """One array, read and written throughout."""
    forms = ["u[{a}] = np.sin(u[{b}]) + x[{a}]", "u[1:] += 0.01 * np.cos(u[:-1])", "u *= 0.9 + 0.01 * x"]
    lines = [forms[k % 3].format(a=k % 8, b=k % 5) for k in range(size)]
    return _function(["u = x * 1.0", *lines], "np.sum(u * u)")


def branches(size):
    lines = [f"if x[{k % 8}] > 0.5: t{k // 8} = np.sin(t{k // 8}) + x[{k % 5}]" for k in range(size // 2)]
    lines = [
        f"t{k // 8} = t{k // 8 - 1} * 0.5\n    {line}" if k and k % 8 == 0 else line for k, line in enumerate(lines)
    ]
    return _function(["t0 = x[0]", *lines], f"t{(size // 2 - 1) // 8}")


def loops(size):
    lines = [f"for i in range(1, len(x)): u[i] = np.sin(u[i - 1]) + {k % 7 / 8} * x[i]" for k in range(size // 2)]
    return _function(["u = x * 1.0", *lines], "np.sum(u * u)")


def loop_body(size):
    lines = [f"    t = np.sin(t) + x[i] * x[{k % 8}]" for k in range(size)]
    return _function(["t = x[0]", "for i in range(len(x)):", *lines], "t")


def terms(size):
    return _function([], " + ".join(f"{1 + k / size} * x[{k % 8}] * x[{k % 5}]" for k in range(size)))


def array_terms(size):
    return _function([], "np.sum(" + " + ".join(f"np.sin({1 + k / size} * x)" for k in range(size)) + ")")


SHAPES = {each.__name__: (each, 2000) for each in (numbers, arrays, writes, branches, loops, loop_body)}
SHAPES |= {each.__name__: (each, 500) for each in (terms, array_terms)}


def exits(size):
    """Each exit puts the rest of the function a level deeper."""
    lines = [f"if x[{k % 8}] > {1 + k}: return t\n    t = np.sin(t) + x[{k % 8}]" for k in range(size)]
    return _function(["t = x[0]", *lines], "t")


def nested_loops(size):
    lines = [f"{' ' * k}for i{k} in range(len(x) // 8):" for k in range(size)]
    return _function(["t = x[0]", *lines, f"{' ' * size}t = np.sin(t) * x[1]"], "t")


def nested_calls(size):
    helpers = "".join(f"def f{k + 1}(t): return np.sin(f{k}(t))\n" for k in range(size - 2))
    return f"def f0(t): return t\n{helpers}" + _function([], f"f{size - 2}(x[0])")


def unrolled_loops(size):
    """Loops over tuples are unrolled, so the code doubles with each. They never run."""
    clauses = " ".join(f"for i{k} in (0, 1)" for k in range(size))
    return _function([f"if x[0] > 1: return sum(x[i0] * x[i1] {clauses})"], "x[0] * x[1]")


# For each, a size within the limit, one beyond it, and what the warning then says.
PAST_THE_LIMITS = {
    "exits": (exits, 64, 200, "nest more than 64 deep"),
    "nested_loops": (nested_loops, 16, 19, "loops nest more than 16 deep"),
    "nested_calls": (nested_calls, 40, 100, "calls nest more than 40 deep"),
    "unrolled_loops": (unrolled_loops, 5, 30, "too much code"),
}
