import importlib.metadata
import importlib.util
import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from camojax.recognisers.zoo import BUILT_IN, ZOO


def read_notebook():
    return nbformat.read(Path(__file__).parents[1] / "notebooks" / "colab.ipynb", as_version=4)


def execute(folder, settings=""):
    notebook = read_notebook()
    notebook.cells[1].source += f"\n{settings}"
    return NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()


def test_the_notebook_runs_on_the_cpu(tmp_path):
    notebook = execute(tmp_path)
    assert "image/png" in notebook.cells[-3].outputs[0].data
    assert "this is only a trial run" in json.dumps(notebook.cells[-5].outputs)
    with zipfile.ZipFile(tmp_path / "first.zip") as archive:
        rates = json.loads(archive.read("results.json"))["rates"]["scout"]
    assert rates["painted"] < 0.5 < rates["clean"]


@pytest.mark.parametrize(
    ("plugin", "wanted"),
    [
        ("libtpu", "camojax[tpu]"),
        ("jax_cuda12_plugin", "camojax[cuda12]"),
        ("jax_cuda13_plugin", "camojax[cuda13]"),
        ("unrelated", "camojax"),
    ],
)
def test_the_notebook_installs_the_extra_of_the_plugin_that_is_there(plugin, wanted, tmp_path, monkeypatch):
    (tmp_path / f"{plugin}-0.7.2.dist-info").mkdir()
    commands, cell = [], read_notebook().cells[3].source
    with monkeypatch.context() as patch:
        patch.setattr(sys, "path", [str(tmp_path)])
        patch.setattr(importlib.util, "find_spec", lambda name: None)
        patch.setattr(subprocess, "run", lambda words, **_: commands.append(words))
        patch.setattr(subprocess, "check_output", lambda *_, **__: "cpu")
        exec(cell, {"SOURCE": "file:///camojax"})
    assert [words[-1] for words in commands] == [f"{wanted} @ git+file:///camojax"]


def test_the_notebook_offers_only_models_that_run_on_one_person():
    offered = json.loads(re.search(r"MODELS = .*@param (\[.*\])", read_notebook().cells[1].source)[1])
    names = set(",".join(offered).split(",")) - {"", BUILT_IN}
    assert names
    assert all("threshold" in ZOO[name].settings for name in names)


@pytest.mark.slow
def test_the_notebook_goes_from_uploaded_photos_to_a_guide(data, assets, tmp_path):
    shutil.copytree(data / "lfw/photos/Nancy_Pelosi", tmp_path / "camojax-runs" / "first-photos")
    notebook = execute(tmp_path, 'FACES, PAINTS, AVOID = "upload", "#151210,#f0e8e0", "chin"')
    assert "of your 8 photos" in json.dumps(notebook.cells[-5].outputs)
    assert "image/png" in notebook.cells[-1].outputs[-1].data
    with zipfile.ZipFile(tmp_path / "first-guide.zip") as archive:
        assert "#151210" in archive.read("guide.html").decode()
