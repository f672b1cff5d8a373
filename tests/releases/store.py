"""Writes what a release's users would have stored, with the results that it must go on giving.

Run it once for each release, with that release installed: `python -m tests.releases.store CHECKOUT FOLDER`.
"""

import pickle
import re
import sys
from pathlib import Path

import numpy as np

import ast2grad as ag
from tests.releases import programs


def store_examples(checkout, folder):
    for page in [checkout / "README.md", *(checkout / "docs").glob("*.md")]:
        if blocks := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
            (folder / f"{page.stem.lower()}.example").write_text("".join(blocks), encoding="utf-8")


def store_data(folder):
    def keep(name, thing):
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing))

    model, results = programs.Everything(0), {}
    model.loss(programs.X)  # It moves the running statistics.
    model.save(folder / "model.safetensors")
    keep("model", model)
    results["evaluated"] = model.eval().loss(programs.X)
    results["trained"] = model.train().loss(programs.X)
    for name, make in programs.OPTIMISERS.items():
        optimiser = make(params := {"w": programs.X.copy(), "b": np.ones((2, 2), np.float32)})
        programs.stepped(optimiser, params)
        optimiser.save(folder / f"{name}.safetensors")
        keep(name, (optimiser, params))
        results[name] = programs.stepped(optimiser, params)
    keep("functions", functions := programs.transformed_functions())
    results["functions"] = {name: function(*args) for name, (function, *args) in functions.items()}
    (folder / "energy.exported").write_text(ag.export(ag.grad(programs.energy), programs.X), encoding="utf-8")
    keep("results", results)


if __name__ == "__main__":
    store_examples(*map(Path, sys.argv[1:]))
    store_data(Path(sys.argv[2]))
