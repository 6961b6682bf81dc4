import json
import zipfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def test_the_notebook_runs_on_the_cpu(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[1] / "notebooks" / "colab.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert "image/png" in notebook.cells[-1].outputs[0].data
    assert "no evidence about other recognisers" in json.dumps(notebook.cells[-3].outputs)
    with zipfile.ZipFile(tmp_path / "first.zip") as archive:
        rates = json.loads(archive.read("results.json"))["rates"]["scout"]
    assert rates["painted"] < 0.5 < rates["clean"]
