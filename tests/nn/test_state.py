import os

import numpy as np
import pytest
import safetensors.numpy

from ast2grad import nn
from tests.nn.cases import assert_same


def make():
    net = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Linear(2, 2))
    net[2].weight = net[0].weight = np.asfortranarray(net[0].weight)
    net(np.arange(6, dtype=np.float32).reshape(3, 2))
    return net


def test_a_file_is_loaded_in_place(tmp_path):
    saved, net, path = make(), make(), tmp_path / "net.safetensors"
    held = net.parameters()
    saved.save(path)
    net.load(str(path))
    assert_same(net.state_dict(), saved.state_dict(), 0)
    assert_same(held, saved.parameters(), 0)
    assert net[2].weight is net[0].weight
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata() == {"ast2grad.format_version": "1"}


def test_a_state_dict_is_a_snapshot():
    net = make()
    before = net.state_dict()
    net[1].weight += 1
    np.testing.assert_array_equal(before["1.weight"], [1, 1])


def test_a_tied_array_may_come_under_any_of_its_names():
    net, state = make(), make().state_dict()
    state["2.weight"] = state.pop("0.weight")
    net.load_state_dict(state)
    np.testing.assert_array_equal(net[0].weight, state["2.weight"])
    net.load_state_dict(state | {"0.weight": state["2.weight"].copy()})
    with pytest.raises(nn.StateError, match="tied"):
        net.load_state_dict(state | {"0.weight": state["2.weight"] + 1})


def test_every_misfit_is_reported_before_anything_changes():
    net, state = make(), make().state_dict()
    before = net.state_dict()
    del state["1.bias"]
    with pytest.raises(nn.StateError) as caught:
        net.load_state_dict(state | {"extra": np.ones(1), "2.bias": np.ones(1), "1.weight": np.ones(2, complex)})
    for words in ("'1.bias' is missing", "'extra' is not", "'2.bias' has shape (1,), not (2,)", "complex128"):
        assert words in str(caught.value)
    with pytest.raises(nn.StateError, match="not a list"):
        net.load_state_dict([])
    assert_same(net.state_dict(), before, 0)


@pytest.mark.parametrize("kept", [0, 5, 40, -1])
def test_a_truncated_file_changes_nothing(tmp_path, kept):
    net, path = make(), tmp_path / "net.safetensors"
    before = net.state_dict()
    make().save(path)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(nn.StateError, match=r"net\.safetensors is truncated"):
        net.load(path)
    assert_same(net.state_dict(), before, 0)


def test_a_missing_file_and_a_newer_format(tmp_path):
    path = tmp_path / "net.safetensors"
    with pytest.raises(FileNotFoundError):
        make().load(path)
    safetensors.numpy.save_file(make().state_dict(), path, {"ast2grad.format_version": "2"})
    with pytest.raises(nn.StateError, match="format version 2"):
        make().load(path)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("no space left")

    path = tmp_path / "net.safetensors"
    make().save(path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        make().save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == before


@pytest.mark.parametrize("dtype", [np.complex128, object, "U3"])
def test_a_dtype_that_the_format_lacks_is_named(tmp_path, dtype):
    net = nn.Linear(2, 2)
    net.table = nn.Buffer(np.ones(2, dtype))
    with pytest.raises(nn.StateError, match=f"'table' is {np.dtype(dtype)}"):
        net.save(tmp_path / "net.safetensors")
    assert not list(tmp_path.iterdir())


def test_complex_weights_go_through_savez(tmp_path):
    saved, net = nn.Module(), nn.Module()
    saved.w, net.w = nn.Parameter(np.array([1 + 2j])), nn.Parameter(np.array([0j]))
    np.savez(tmp_path / "net.npz", **saved.state_dict())
    with np.load(tmp_path / "net.npz") as file:
        net.load_state_dict(file)
    assert net.w == 1 + 2j


def test_a_count_may_be_a_whole_float():
    net = make()
    net.load_state_dict(net.state_dict() | {"1.num_batches_tracked": np.float16(7)})
    assert net[1].num_batches_tracked == 7
    for count in (7.5, np.nan, np.inf):
        with pytest.raises(nn.StateError, match="float64, not int64"):
            net.load_state_dict(net.state_dict() | {"1.num_batches_tracked": count})


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float8_e4m3fn", "float64"])
def test_tensors_of_any_precision_that_need_gradients(dtype):
    torch = pytest.importorskip("torch")
    net = make()
    state = {name: torch.full(x.shape, 2.0).to(getattr(torch, dtype)) for name, x in net.state_dict().items()}
    net.load_state_dict(state | {"2.weight": torch.nn.Parameter(state["0.weight"])})
    assert all(np.all(x == 2) for x in net.state_dict().values())
