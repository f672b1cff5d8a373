"""The examples in each release's docs run unchanged, and what it stored opens whole. `store.py` wrote the folders."""

import pickle
import runpy
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import ast2grad as ag
from tests.releases import programs

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/results.pickle"))
EXAMPLES = sorted(path for release in RELEASES for path in release.glob("*.example"))

each_release = pytest.mark.parametrize("release", RELEASES, ids=[release.name for release in RELEASES])


def stored(release, name):
    return pickle.loads((release / f"{name}.pickle").read_bytes())


def assert_same(got, want):
    assert_allclose(
        ag.flatten(got)[0], ag.flatten(want)[0], rtol=1e-6 if "float32" in repr(want) else 1e-10, atol=1e-12
    )


def test_there_is_a_release():
    assert RELEASES and EXAMPLES


@pytest.mark.parametrize("path", EXAMPLES, ids=[f"{path.parent.name}-{path.stem}" for path in EXAMPLES])
def test_examples_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "example.py").write_bytes(path.read_bytes())
    runpy.run_path(str(tmp_path / "example.py"), run_name="__main__")


@each_release
def test_weights(release):
    model = programs.Everything(1)
    model.load(release / "model.safetensors")
    assert_same(model.eval().loss(programs.X), stored(release, "results")["evaluated"])


@each_release
def test_a_pickled_module(release):
    model, results = stored(release, "model"), stored(release, "results")
    assert model.out.weight is model.words.weight
    assert_same(model.eval().loss(programs.X), results["evaluated"])
    assert_same(ag.value_and_grad(model.train().loss)(programs.X)[0], results["trained"])


@each_release
@pytest.mark.parametrize("name", programs.OPTIMISERS)
def test_optimisers(release, name):
    want = stored(release, "results")[name]
    assert_same(programs.stepped(*stored(release, name)), want)
    params = stored(release, name)[1]
    optimiser = programs.OPTIMISERS[name](params, lr=9.0)
    optimiser.load(release / f"{name}.safetensors")
    assert_same(programs.stepped(optimiser, params), want)


@each_release
def test_pickled_functions(release):
    wanted = stored(release, "results")["functions"]
    for name, (function, *args) in stored(release, "functions").items():
        assert_same(function(*args), wanted[name])


@each_release
def test_an_exported_module(release):
    gradient = runpy.run_path(str(release / "energy.exported"))["energy_grad"]
    assert_same(gradient(programs.X), stored(release, "results")["functions"]["grad"])
