import numpy as np

import ast2grad as ag

X = np.linspace(0.1, 1.0, 6)


def smooth(u, k, steps):
    scale = np.sqrt(steps)
    for _ in range(steps):
        wave = np.sin(u[1:])
        u[:-1] += k * wave * wave
    return scale * np.sum(u)


def solving(u, steps):
    for _ in range(steps):
        u = np.sort(np.cos(u))
    return np.sum(u)


def facts(function, *args, **options):
    lines = ag.explain(ag.grad(function, **options), *args).splitlines()[1:]
    return {source[7:]: said.strip() for source, said in zip(lines[::2], lines[1::2])}


def test_each_line_says_what_is_differentiated_and_saved():
    said = facts(smooth, X, 0.1, 3)
    assert said["scale = np.sqrt(steps)"] == "constant; saves scale (a number) once; NumPy"
    assert said["wave = np.sin(u[1:])"] == "differentiated; saves an array, wave (an array) on each pass; NumPy"


def test_machine_code_and_what_keeps_a_loop_from_it():
    assert facts(smooth, X, 0.1, 3, backend="native")["u[:-1] += k * wave * wave"].endswith("; machine code")
    assert "keeps its loop there because of" in facts(solving, X, 3, backend="native")["u = np.sort(np.cos(u))"]


def test_what_a_kernel_calls_back_is_named():
    def mixing(u, steps):
        for _ in range(steps):
            u = np.sort(u)
            for i in range(1, len(u)):
                u[i] += 0.1 * np.sin(u[i - 1]) * u[i]
        return np.sum(u)

    assert "machine code; calls Python back for numpy." in facts(mixing, X, 3, backend="native")["u = np.sort(u)"]


def test_checkpointed_loops_are_named():
    said = facts(smooth, X, 0.1, 3, checkpoint=True)
    assert said["for _ in range(steps):"].endswith("; checkpointed")
    assert "on each pass of one stretch" in said["wave = np.sin(u[1:])"]


def test_a_function_that_is_not_compiled_points_at_the_cause():
    def distinct(x):
        return np.sum(x) * len({1, 2})

    text = ag.explain(ag.grad(distinct), X)
    assert text.startswith("distinct is not compiled as a whole: it uses a set")
    assert "    return np.sum(x) * len({1, 2})\n                           ^^^^^^" in text


def test_a_loop_that_stays_in_numpy_only_on_the_way_back():
    def traces(a):
        for _ in range(2):
            a = a * np.einsum("ii->", a)
        return a[0, 0]

    said = facts(traces, np.outer(X, X), backend="native")['a = a * np.einsum("ii->", a)']
    assert "machine code, but its backward loop stays in NumPy because of the derivative of an einsum" in said
