"""Sharded gradients on real ranks: speed on two, peak memory on up to eight, and planned bytes against bytes sent.

Run from the repository's root: `python -m benchmarks.sharding [speed] [memory] [bytes] [plans]`. It starts its own
jobs with mpiexec, one thread a rank, and fails if a bound is crossed. `plans` needs no MPI.
"""

import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import ast2grad as ag
from ast2grad import nn, parallel
from ast2grad.nn import functional as F

LEAST_SPEEDUP = 1.6
MOST_EXCESS = 1.1  # A rank's peak memory times the number of ranks, over the peak of one rank alone.
ROUNDS = 9


def network(*widths: int) -> nn.Sequential:
    rng = np.random.default_rng(0)
    layers = [layer for n, m in itertools.pairwise(widths) for layer in (nn.Linear(n, m, rng=rng), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def classify(net: nn.Module, x: np.ndarray, y: np.ndarray) -> float:
    return F.cross_entropy(net(x), y)


def product(x: np.ndarray, y: np.ndarray) -> float:
    return np.sum(F.relu(x.reshape(len(x), -1, 1) * y))


def two_layers(w1: np.ndarray, w2: np.ndarray, x: np.ndarray) -> float:
    return np.mean((F.relu(x @ w1) @ w2) ** 2)


def by_columns(devices: int) -> Callable[..., float]:
    turned = parallel.shard(np.tanh, ((1, devices),))
    return lambda x: np.sum(turned(x * x))


def workloads(devices: int, make: Callable[..., Any], scale: int) -> dict[str, tuple[Any, Any, tuple[Any, ...]]]:
    """Each function with its argnums and arguments. `make(shape, layout, dtype)` gives an array."""
    n, rows, f4 = 1024 * scale, (devices, 1), np.float32
    labelled = network(256, 256, 256, 10), make((8 * n, 256), rows, f4), make((8 * n,), (devices,), int)
    weights = make((256, 8 * n), (1, devices), f4), make((8 * n, 256), rows, f4), make((256, 256), None, f4)
    return {
        "reshape, multiply, ReLU, sum": (product, "all", (make((40 * n, 36), rows), make((40 * n, 36, 1), (*rows, 1)))),
        "data-parallel MLP": (classify, 0, labelled),
        "two layers, by columns then rows": (two_layers, (0, 1), weights),
        "rows to columns": (by_columns(devices), 0, (make((n, 1024), rows),)),
    }


def maker(mesh: parallel.Mesh) -> Callable[..., Any]:
    def make(shape: tuple[int, ...], layout: Any, dtype: Any = float) -> Any:
        rng = np.random.default_rng(0 if layout is None else mesh.rank)
        local = rng.random(np.floor_divide(shape, layout or 1)).astype(dtype)
        return local if layout is None else parallel.Sharded(local, layout, mesh)

    return make


# On the ranks


def speed_on_ranks() -> Any:
    """Each round times one process with no mesh while the other sleeps, then the mesh, then two unrelated halves."""
    mesh, rng = parallel.Mesh(), np.random.default_rng(0)
    net, x, y = network(1024, 1024, 1024, 10), rng.random((4096, 1024), np.float32), rng.integers(10, size=4096)
    pieces = parallel.distribute(x, (mesh.size, 1), mesh), parallel.distribute(y, (mesh.size,), mesh)
    alone, together = ag.value_and_grad(classify), ag.value_and_grad(classify, mesh=mesh)

    def timed(step: Callable[[], Any]) -> float:
        request = mesh.comm.Ibarrier()
        while not request.Test():
            time.sleep(0.001)
        start = time.perf_counter()
        step()
        return time.perf_counter() - start

    steps = [
        lambda: mesh.rank == 0 and alone(net, x, y),
        lambda: together(net, *pieces),
        lambda: (alone(net, *[piece.local for piece in pieces]), mesh.comm.Barrier()),
    ]
    times = [list(map(timed, steps)) for _ in range(ROUNDS + 1)][1:]
    return [list(map(summary, zip(*times))) for summary in (min, statistics.median)]


def memory_on_ranks() -> Any:
    """The most that any rank has allocated at once, its arguments and gradients included."""
    mesh, peaks = parallel.Mesh(), {}
    for name, (function, argnums, args) in workloads(mesh.size, maker(mesh), 4).items():
        step = ag.value_and_grad(function, argnums, mesh=mesh)
        step(*args)
        arrays = [each for x in args for each in (x.parameters().values() if isinstance(x, nn.Module) else [x])]
        tracemalloc.start()
        step(*args)
        peak = tracemalloc.get_traced_memory()[1] + sum(getattr(x, "local", x).nbytes for x in arrays)
        tracemalloc.stop()
        peaks[name] = max(mesh.comm.allgather(peak))
    return peaks


def bytes_on_ranks() -> Any:
    """The bytes are counted outside the library, by a communicator that notes each buffer it is given to send."""
    from mpi4py import MPI

    sent: list[int] = []

    def counting(name: str) -> Callable[..., Any]:
        def method(self: Any, source: Any, target: Any, *rest: Any) -> Any:
            buffer = target if source is MPI.IN_PLACE else source
            if name == "Alltoallw":
                _, (counts, _), kinds = buffer
                sent.extend(count * kind.size for count, kind in zip(counts, kinds))
            else:
                sent.append((buffer[0] if isinstance(buffer, list) else buffer).nbytes)
            return getattr(MPI.Intracomm, name)(self, source, target, *rest)

        return method

    names = "Allreduce", "Allgather", "Allgatherv", "Alltoallw", "Reduce_scatter"
    mesh = parallel.Mesh(type("Counting", (MPI.Intracomm,), {name: counting(name) for name in names})(MPI.COMM_WORLD))
    found = {}
    for name, (function, argnums, args) in workloads(mesh.size, maker(mesh), 1).items():
        step = ag.value_and_grad(function, argnums, mesh=mesh)
        planned = parallel.plan(step, *args, devices=mesh.size, rank=mesh.rank).bytes
        sent.clear()
        step(*args)
        found[name] = mesh.comm.allgather([planned, sum(sent)])
    return found


# Starting them


def job(count: int, part: str) -> Any:
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    settings = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    settings |= {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1"} if count > (os.cpu_count() or 1) else {}
    command = [mpiexec or "mpiexec", "-n", str(count), sys.executable, "-m", "benchmarks.sharding", "--on-ranks", part]
    return json.loads(subprocess.run(command, env=os.environ | settings, stdout=subprocess.PIPE, check=True).stdout)


def speed() -> bool:
    best, median = job(2, "speed")
    for name, (alone, together, apart) in [("Best", best), ("Median", median)]:
        print(
            f"{name}: one process {1e3 * alone:.0f} ms, two ranks {1e3 * together:.0f} ms: {alone / together:.2f}x.",
            end=" ",
        )
        print(f"With no communication at all this machine gives {alone / apart:.2f}x.")
    return bool(median[0] / median[1] >= LEAST_SPEEDUP)


def memory() -> bool:
    peaks = {count: job(count, "memory") for count in (1, 2, 4, 8)}
    print("Peak MB on a rank, among 1, 2, 4 and 8")
    for name in peaks[1]:
        print(f"  {name:34}", *[f"{found[name] / 1e6:7.1f}" for found in peaks.values()])
    return all(count * found[name] <= MOST_EXCESS * peaks[1][name] for count, found in peaks.items() for name in found)


def planned_and_sent() -> bool:
    found = job(4, "bytes")
    print("Bytes planned and sent on each of 4 ranks")
    for name, by_rank in found.items():
        print(f"  {name:34}", *[f"{planned:,} = {sent:,};" for planned, sent in by_rank])
    return all(planned == sent > 0 for by_rank in found.values() for planned, sent in by_rank)


def plans() -> bool:
    print("Bytes on rank 0 among 8, 64 and 1,024 devices: planned, not measured")
    table: dict[str, list[int]] = {}
    for devices in (8, 64, 1024):
        for name, (function, argnums, args) in workloads(devices, parallel.Spec, 1024).items():
            plan = parallel.plan(ag.value_and_grad(function, argnums), *args, devices=devices)
            table.setdefault(name, []).append(plan.bytes)
    for name, sizes in table.items():
        print(f"  {name:34}", *[f"{size:14,}" for size in sizes])
    return True


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["--on-ranks"]:
        result = {"speed": speed_on_ranks, "memory": memory_on_ranks, "bytes": bytes_on_ranks}[arguments[1]]()
        if parallel.Mesh().rank == 0:
            print(json.dumps(result))
        return 0
    parts = {"speed": speed, "memory": memory, "bytes": planned_and_sent, "plans": plans}
    failed = [name for name in arguments or parts if not parts[name]()]
    print(f"Out of bounds: {', '.join(failed)}" if failed else "Within bounds")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
