import socket
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from camojax.errors import InputError
from camojax.files.trees import load_tree, save_tree

JOB = """
import pathlib, sys, time
import jax, numpy as np
from camojax.files.trees import load_tree, save_tree
address, process, path = sys.argv[1], int(sys.argv[2]), pathlib.Path(sys.argv[3])
jax.distributed.initialize(address, 2, process, coordinator_bind_address=address)
jax.devices()
if process == 0:
    save_tree(path, {"a": np.arange(3)})
    save_tree(path, {"a": np.arange(3) + 1})
    path.with_name("done").touch()
while not path.with_name("done").exists():
    time.sleep(0.05)
for _ in range(process + 1):
    print(load_tree(path)["a"])
"""


def test_a_tree_comes_back_as_numpy_from_a_relative_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tree(Path("a/b"), {"conv.0": {"kernel": jnp.arange(6.0).reshape(2, 3)}, "step": 7})
    tree = load_tree(Path("a/b"))
    assert type(tree["conv.0"]["kernel"]) is np.ndarray
    assert tree["conv.0"]["kernel"].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert tree["step"] == 7


def test_a_save_replaces_the_last_one_unless_it_fails(tmp_path):
    for value in (1, 2):
        save_tree(tmp_path / "tree", {"a": np.array([value])})
    with pytest.raises(ValueError, match="zero size"):
        save_tree(tmp_path / "tree", {"a": np.array([])})
    assert load_tree(tmp_path / "tree") == {"a": 2}
    assert [len(list(folder.iterdir())) for folder in (tmp_path, tmp_path / "tree")] == [1, 1]


def test_a_missing_or_cut_checkpoint_is_named(tmp_path):
    with pytest.raises(InputError, match="holds no checkpoint"):
        load_tree(tmp_path / "tree")
    save_tree(tmp_path / "tree", {"a": np.arange(10_000)})
    max((p for p in tmp_path.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size).write_bytes(b"cut")
    with pytest.raises(InputError, match="damaged"):
        load_tree(tmp_path / "tree")


def test_processes_of_one_job_save_and_load_without_each_other(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    commands = [[sys.executable, "-c", JOB, address, process, tmp_path / "tree"] for process in "01"]
    jobs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    try:
        assert [job.communicate(timeout=120)[0].count("[1 2 3]") for job in jobs] == [1, 2]
    finally:
        for job in jobs:
            job.kill()
