import argparse
import sys
from collections import defaultdict
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file

from camojax.errors import InputError
from camojax.recognisers.loading import load_recogniser
from camojax.recognisers.old_checkpoints import read_old_checkpoint

KEY = "model.stages.2.blocks.1.mlp.fc1.weight"


def load(path):
    return load_recogniser(f"edgeface-xxs={path}")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def tensors(torch, small_weights, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMOJAX_CACHE", str(tmp_path / "cache"))
    return {key: torch.tensor(array) for key, array in small_weights.items()}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({KEY: None}, "lacks the weight stages.2.blocks.1.mlp.fc1.weight"),
        ({KEY: np.zeros((88, 352), "f")}, r"fc1.weight has the shape \[88, 352\], not \[352, 88\]"),
        ({KEY: np.full((352, 88), np.nan, "f")}, "fc1.weight holds NaN"),
        ({"model.extra.weight": np.zeros(1, "f")}, "unknown weight extra.weight"),
    ],
)
def test_a_bad_weight_is_named(change, message, small_weights, small_file):
    save_file(
        {key: array for key, array in (small_weights | change).items() if array is not None}, small_file
    )
    with pytest.raises(InputError, match=message):
        load(small_file)


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16, np.float64])
def test_other_precisions_are_read_as_float32(dtype, small_weights, small_file):
    def digest(arrays):
        save_file(arrays, small_file)
        return load(small_file).digest

    stored = {key: array.astype(dtype) for key, array in small_weights.items()}
    assert digest(stored) == digest({key: array.astype(np.float32) for key, array in stored.items()})


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda tensors: tensors,
        lambda tensors: {f"module.{key}": value for key, value in tensors.items()},
        lambda tensors: {"step": 7, "state_dict_backbone": tensors, "state_dict_other": {"x": tensors[KEY]}},
    ],
)
def test_a_pytorch_file_gives_the_same_model(wrap, zipped, torch, tensors, small_file, tmp_path):
    torch.save(wrap(tensors), tmp_path / "Small.PTH", _use_new_zipfile_serialization=zipped)
    assert load(tmp_path / "Small.PTH").digest == load(small_file).digest


def save_old(torch, saved, path):
    torch.save(saved, path, _use_new_zipfile_serialization=False)


def test_old_checkpoints_keep_views_and_types(torch, tmp_path):
    grid = torch.arange(24.0).reshape(4, 6)
    saved = {
        "turned": grid.T,
        "part": grid[1:, ::2],
        "parameter": torch.nn.Parameter(grid),
        "one": grid[2, 3],
    }
    saved |= {str(kind): grid.to(kind) for kind in (torch.bfloat16, torch.half, torch.long, torch.bool)}
    save_old(torch, saved, tmp_path / "a.pt")
    read = read_old_checkpoint(tmp_path / "a.pt")
    assert {key: each.tolist() for key, each in read.items()} == {k: v.tolist() for k, v in saved.items()}


@pytest.mark.parametrize("share", [1e-5, 0.01, 0.5, 0.999])
def test_an_old_checkpoint_that_is_cut_short_is_refused(share, torch, tensors, tmp_path):
    save_old(torch, tensors, path := tmp_path / "a.pt")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="cut short"):
        load(path)


@pytest.mark.parametrize(("offset", "length", "stride"), [(3, 2, 1), (-1, 2, 1), (0, 2, 4), (0, 10**9, 0)])
def test_an_old_checkpoint_cannot_reach_outside_a_storage(offset, length, stride, torch, tmp_path):
    class Outside:
        def __reduce__(self):
            rebuild, (storage, _, _, _, *rest) = torch.zeros(4).__reduce_ex__(2)
            return rebuild, (storage, offset, (length,), (stride,), *rest)

    save_old(torch, {"a": Outside()}, tmp_path / "a.pt")
    with pytest.raises((ValueError, TypeError)):
        read_old_checkpoint(tmp_path / "a.pt")


class AttributeDict(dict):
    """As Lightning and EasyDict keep a run's settings."""


def renamed(tensors, prefix):
    return {prefix + key.removeprefix("model."): value for key, value in tensors.items()}


def doubled(tensors):
    return {key: 2 * value for key, value in tensors.items()}


TRAINERS = {
    "lightning.ckpt": lambda t: {
        "state_dict": t | {"head.kernel": t[KEY], "head.batch_mean": t[KEY][0]},
        "callbacks": {AttributeDict: {"best": np.float64(0.99), "folder": Path("runs")}},
        "hyper_parameters": AttributeDict(rate=0.1, steps=np.arange(3), more=defaultdict(list, a=[1])),
        "optimizer_states": [{"state": {0: {"momentum_buffer": t[KEY]}}}],
    },
    "best.pth.tar": lambda t: {"args": argparse.Namespace(rate=0.1), "net": renamed(t, "module.backbone.")},
    "compiled.pt": lambda t: {k.replace("stages.", "stages._orig_mod."): v for k, v in t.items()},
    "flat.bin": lambda t: renamed(t, "_orig_mod.") | {"arcface.weight": t[KEY], "epoch": 3},
    "nested.pth": lambda t: ({"models": {"encoder": renamed(t, "")}}, 7),
    "averaged.pth": lambda t: {"model_ema": doubled(t), "model_state_dict": t},
}


@pytest.mark.parametrize("name", TRAINERS)
def test_a_checkpoint_as_a_trainer_saves_it(name, torch, tensors, small_file, tmp_path):
    torch.save(TRAINERS[name](tensors), tmp_path / name)
    wanted = load(small_file).digest
    assert [load(tmp_path / name).digest for _ in ("from the file", "from the cache")] == [wanted] * 2


def test_two_networks_in_one_file_are_not_chosen_between(torch, tensors, tmp_path):
    torch.save({"teacher": doubled(tensors), "student": tensors}, tmp_path / "a.pt")
    with pytest.raises(InputError, match=r"more than once, under 'teacher model\.' and 'student"):
        load(tmp_path / "a.pt")


def test_another_networks_checkpoint_is_refused(torch, tensors, tmp_path):
    loop = {"model": tensors}
    loop["self"] = loop
    torch.save(loop, tmp_path / "a.pt")
    load(tmp_path / "a.pt")
    with pytest.raises(InputError, match=r"a\.pt is not a checkpoint of that network"):
        load_recogniser(f"ir18={tmp_path / 'a.pt'}")


def test_pytorch_is_needed_once_for_each_file(torch, tensors, tmp_path, monkeypatch):
    torch.save(tensors, tmp_path / "a.pt")
    torch.save(tensors | {KEY: tensors[KEY] + 1}, tmp_path / "b.pt")
    digest = load(tmp_path / "a.pt").digest
    monkeypatch.setitem(sys.modules, "torch", None)
    assert load(tmp_path / "a.pt").digest == digest
    (tmp_path / "b.pt").replace(tmp_path / "a.pt")
    with pytest.raises(InputError, match="pip install torch"):
        load(tmp_path / "a.pt")


# After one read fails, orbax abandons the others.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_damaged_cache_is_made_again(torch, tensors, tmp_path):
    torch.save(tensors, tmp_path / "a.pt")
    digest = load(tmp_path / "a.pt").digest
    files = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    max(files, key=lambda path: path.stat().st_size).write_bytes(b"cut")
    assert load(tmp_path / "a.pt").digest == digest


@pytest.mark.parametrize("zipped", [True, False])
def test_code_in_a_pickle_is_not_run(zipped, torch, tensors, small_file, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"weight": Payload()}, tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputError, match="could run code"):
        load(tmp_path / "a.pt")
    torch.save({"settings": Payload(), "model": tensors}, tmp_path / "b.pt")
    assert load(tmp_path / "b.pt").digest == load(small_file).digest
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("suffix", [".pt", ".safetensors"])
@pytest.mark.parametrize("damage", [lambda _: b"<html>Sign in</html>", lambda whole: whole[:-999]])
def test_a_damaged_file_is_named(suffix, damage, torch, tensors, small_file):
    path = small_file.with_suffix(suffix)
    if suffix == ".pt":
        torch.save(tensors, path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"small{suffix} cannot be read"):
        load(path)
