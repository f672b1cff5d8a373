"""Running checks on real ranks. Starting a job is slow, so each module of checks is one job.

`python -m tests.parallel.ranks MODULE`, under mpiexec, runs the module's `CHECKS` and prints what became of each.
"""

import copy
import functools
import importlib
import json
import os
import shutil
import subprocess
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np

import ast2grad as ag
from ast2grad import parallel
from ast2grad.optimize import Settings
from ast2grad.parallel.arrays import branches, map_sharded
from ast2grad.support import trees

ROOT = Path(__file__).parents[2]


def launch(count, *arguments):
    import pytest  # The ranks do without it, and start sooner.

    pytest.importorskip("mpi4py")
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}")
    if mpiexec is None:
        pytest.skip("there is no mpiexec")
    # There are more ranks than cores, so a waiting rank should sleep. The launcher ends a job that hangs.
    settings = {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1", "MPIEXEC_TIMEOUT": "600", "OMPI_MCA_rmaps_base_oversubscribe": "1"}
    settings |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}
    command = [mpiexec, "-n", str(count), sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=ROOT, env=os.environ | settings, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


@functools.cache
def _job(count, module):
    done = launch(count, "-m", "tests.parallel.ranks", module)
    return dict(json.loads(line) for line in done.stdout.splitlines() if line.startswith('["')), done.stderr


def require_passed(count, module, name):
    outcomes, errors = _job(count, module)
    assert name in outcomes, f"the job ended before this check:\n{errors}"
    assert not outcomes[name], outcomes[name]


def checks_in(namespace):
    return {name.removeprefix("check_"): check for name, check in namespace.items() if name.startswith("check_")}


def gathered(tree):
    return map_sharded(parallel.Sharded.gather, tree)


def assert_close(found, expected, tolerance=1e-10):
    found, expected = (dict(trees.walk(tree)) for tree in (found, expected))
    assert found.keys() == expected.keys()
    for path, leaf in expected.items():
        assert type(found[path]) is type(leaf), path
        if trees.is_number(leaf) or isinstance(leaf, np.ndarray):
            np.testing.assert_allclose(found[path], leaf, tolerance, tolerance, err_msg=str(path), strict=True)


def on_one_rank(mesh, compute):
    """The others sleep meanwhile, which costs less than if each worked it out."""
    result = None
    if mesh.rank == 0:
        try:
            result = compute()
        except Exception as error:
            result = error
    if isinstance(result := mesh.comm.bcast(result), Exception):
        raise result
    return result


def agrees(mesh, function, *args, argnums="all", tolerance=1e-10, **options):
    """Holds a call's value, gradients and writes to those of one process, and its bytes to the plan it returns."""
    plain = copy.deepcopy(gathered(args))
    expected = on_one_rank(mesh, lambda: (ag.value_and_grad(function, argnums, **options)(*plain), plain))
    step = ag.value_and_grad(function, argnums, mesh=mesh, **options)
    before = mesh.bytes_sent
    found = step(*args)
    sent = mesh.bytes_sent - before
    assert_close(gathered((found, args)), expected, tolerance)
    chosen = args if argnums == "all" else args[argnums] if type(argnums) is int else [args[i] for i in argnums]
    variables = dict(trees.walk(chosen, split=branches))
    for path, d in trees.walk(found[1], split=branches):
        if isinstance(x := variables[path], parallel.Sharded) and d is not None:
            assert (d.layout, d.shape, d.local.shape) == (x.layout, x.shape, x.local.shape)
    plan = parallel.plan(step, *args, devices=mesh.size, rank=mesh.rank)
    if all(each.times is not None and each.bytes is not None for each in plan.collectives):
        assert plan.bytes == sent, plan
    return plan


def kinds(plan):
    return [each.kind for each in plan.collectives]


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def rows(array, mesh):
    return parallel.distribute(array, (mesh.size,) + (1,) * (np.ndim(array) - 1), mesh)


def only_sums(plan):
    assert set(kinds(plan)) == {"all-reduce"}, plan


def main(module, *names):
    Settings.verifying = True
    warnings.simplefilter("error", UserWarning)  # A check must not pass because nothing was split.
    mesh = parallel.Mesh()
    for name, check in importlib.import_module(module).CHECKS.items():
        if names and name not in names:
            continue
        failure = ""
        try:
            check(mesh)
        except BaseException:
            failure = f"On rank {mesh.rank}: {traceback.format_exc()}"
        failures = mesh.comm.allgather(failure)
        if mesh.rank == 0:
            print(json.dumps([name, max(failures, key=bool)]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
