import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from camojax.errors import InputError
from camojax.recognisers import specs
from camojax.recognisers.loading import load_recogniser, load_recognisers, made_up_recogniser
from camojax.recognisers.networks.building import FAMILIES
from camojax.recognisers.preprocessing import parse_settings
from camojax.recognisers.specs import parse_specs
from camojax.recognisers.zoo import BUILT_IN, GROUPS, ZOO
from tests.toy_faces import toy_recogniser


@pytest.fixture
def no_downloads(monkeypatch):
    monkeypatch.setattr(specs, "fetch", lambda asset: pytest.fail(f"fetched {asset.name}"))


@pytest.mark.parametrize("entry", ZOO.values(), ids=ZOO)
def test_an_entry_is_pinned_and_can_be_loaded(entry):
    parse_settings(entry.settings)
    assert [entry.name == BUILT_IN, bool(entry.download), bool(entry.by_hand)].count(True) == 1
    assert not entry.network or entry.network.split("-")[0] in FAMILIES
    assert entry.non_commercial == bool(re.search("NC|non-commercial|research", entry.licence))
    if asset := entry.download:
        assert re.fullmatch("[0-9a-f]{64}", asset.sha256)
        for url in (asset.url, *asset.mirrors):
            assert re.match("https://.*/([0-9a-f]{40}|releases/download)/", url)
        assert entry.network or asset.name.endswith(".onnx")
        assert entry.licence in asset.notice
        assert ("NOT FOR COMMERCIAL USE" in asset.notice) == entry.non_commercial


def test_the_papers_groups():
    assert len({choice.name for choice in parse_specs("paper")}) == 10
    names = {choice.name for choice in parse_specs("Paper-Search")}
    assert names == {"idiff-face", "facenet-casia", "ir50", "transface"}
    assert [choice.name for choice in parse_specs("paper,paper-search")] == GROUPS["paper"]


@pytest.mark.parametrize("specs", ["paper,ir50={}", "ir50={},paper"])
def test_a_file_fills_its_place_in_a_group(specs, small_file):
    choices = parse_specs(specs.format(small_file))
    assert len(choices) == 10
    assert {choice.name: choice.path for choice in choices if choice.path} == {"ir50": small_file}


def test_a_file_fetched_by_hand_is_found_among_the_assets(tmp_path, monkeypatch):
    monkeypatch.setenv("CAMOJAX_ASSETS", str(tmp_path))
    (tmp_path / "swinface.pt").touch()
    assert [choice.path for choice in parse_specs("swinface,ir18")] == [tmp_path / "swinface.pt", None]


def test_two_checkpoints_of_one_network_go_by_their_labels(small_file):
    toy = toy_recogniser()
    models = load_recognisers([f" EdgeFace_XXS={small_file}", toy, f"edgeface-xxs@new = {small_file}"])
    assert [model.name for model in models] == ["edgeface-xxs", "toy", "edgeface-xxs@new"]
    assert models[1] is toy is load_recogniser(toy)
    assert models[0].network == models[2].network


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("ir50", r"1drv\.ms.*--models ir50=FILE.*NOT FOR COMMERCIAL USE"),
        ("paper", "7 of --models cannot be downloaded.*--models ir18,ir50,ir100,idiff-face"),
        ("edgface-base", "Did you mean edgeface-base"),
        ("ir5=x.pth", "Did you mean ir50"),
        ("ir50=nowhere.pth", "no such file"),
        ("adaface-ir18=empty.ckpt", "the file is empty"),
        ("ir50=", "no such file"),
        ("~nobody-at-all/x.onnx", "start it with ~/"),
        ("small.safetensors", "does not say which network"),
        ("auraface=small.safetensors", r"ends in \.onnx"),
        ("scout=.", "distil"),
        ("bare.onnx", "needs bare.toml"),
        ("auraface", "two models called auraface"),
        ("edgeface-base", "pip install torch"),
    ],
)
def test_a_bad_spec_is_refused_before_any_download(spec, message, small_file, no_downloads, monkeypatch):
    monkeypatch.chdir(small_file.parent)
    monkeypatch.setitem(sys.modules, "torch", None)
    small_file.with_name("bare.onnx").touch()
    small_file.with_name("empty.ckpt").touch()
    with pytest.raises(InputError, match=message):
        load_recognisers(f"auraface,{spec}")


def test_calls_that_name_no_one_model_are_refused(no_downloads):
    with pytest.raises(InputError, match="names 0 models"):
        load_recognisers(" , ")
    with pytest.raises(InputError, match="names 4 models"):
        load_recogniser("paper-search")
    with pytest.raises(InputError, match="not for auraface"):
        made_up_recogniser("auraface")


@pytest.mark.parametrize(
    "spec", [["scout"], ("scout", "scout"), [], None, 3, b"scout", {"scout"}, np.zeros(3), np.negative, ""]
)
def test_load_recogniser_refuses_what_is_not_one_model(spec):
    with pytest.raises(InputError):
        load_recogniser(spec)


def test_a_toml_file_beside_the_weights_stores_a_threshold(small_file):
    before = load_recogniser(f"edgeface-xxs={small_file}")
    small_file.with_suffix(".toml").write_text("Threshold = 0.25")
    after = load_recogniser(f"edgeface-xxs={small_file}")
    assert (before.threshold, after.threshold, after.network) == (None, 0.25, before.network)


def test_the_zoos_threshold_belongs_to_the_zoos_weights(assets, data, tmp_path):
    other = shutil.copy(data / "models" / "mobilefacenet.onnx", tmp_path)
    same = assets / ZOO["opencv-sface"].download.name
    models = load_recognisers(f"opencv-sface,opencv-sface@same={same},opencv-sface@other={other}")
    assert [model.threshold for model in models] == [0.327, 0.327, None]


def test_slow_libraries_are_imported_only_on_demand():
    script = "import sys, camojax.recognisers.loading; print(*{'flax', 'orbax', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""
