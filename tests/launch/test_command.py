import subprocess
import sys

import pytest

from camojax import InputError, workflows
from launch import sweep
from launch.command import run


@pytest.mark.parametrize("command", workflows.__all__)
def test_help_is_short_and_imports_nothing_heavy(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "launch", command, "--help"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0
    assert 4 < len(done.stdout.splitlines()) <= 60
    assert "absl" in done.stderr
    assert "numpy" not in done.stderr


@pytest.mark.parametrize(
    ("argv", "words"),
    [
        (["--restart", "4"], "Did you mean --restarts?"),
        (["--restarts", "many"], "--restarts"),
        (["--restarts"], "--restarts"),
        (["--restarts", "0"], "--restarts is 0"),
        (["--models", "a.onnx", "b.onnx"], "commas"),
        (["--out="], "--out needs a value"),
        (["--models", "absent.onnx"], "absent.onnx"),
        (["--faces", "absent"], "absent"),
        (["--faces", "~Pictures/me"], "start it with ~/"),
        (["--out", "~runs/mine"], "start it with ~/"),
    ],
)
def test_bad_flags_give_one_line_and_leave_nothing(argv, words, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("sweep", sweep.__doc__, sweep.FLAGS, argv) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert not any(tmp_path.iterdir())


def test_an_out_that_cannot_be_made_is_refused_before_any_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"--out .* cannot be written"):
        workflows.evaluate(pattern="absent", faces="absent", models="absent", out=tmp_path / "file" / "out")
