import contextlib
import gc
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from camojax.files.trees import load_tree, save_tree
from camojax.runtime.run_folder import RunFolder
from camojax.sweep.resumable import run_search
from camojax.sweep.run_record import RunRecord
from launch.interrupts import raising_on_interrupt
from tests.tiny_search import make_task


@pytest.fixture(autouse=True)
def usual_handler():
    """A test run in the background starts with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def press(*_):
    signal.raise_signal(signal.SIGINT)


def in_a_gc_callback():
    gc.callbacks.append(lambda *_: (gc.callbacks.pop(), press()))
    gc.collect(0)


def in_a_finaliser():
    type("Dying", (), {"__del__": press})()


def in_a_bare_except():
    with contextlib.suppress(BaseException):
        press()


def in_an_import():
    try:
        press()
    except KeyboardInterrupt as error:
        raise ImportError from error


@pytest.mark.parametrize("lose", [press, in_a_gc_callback, in_a_finaliser, in_a_bare_except, in_an_import])
def test_ctrl_c_stops_the_work_wherever_it_lands(lose):
    worked = 0
    with pytest.raises(KeyboardInterrupt), raising_on_interrupt():
        lose()
        while worked < 500:
            time.sleep(0.01)
            worked += 1
    assert worked < 500
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_during_a_commands_imports_gives_one_line(tmp_path):
    script = """
import signal, sys
from launch.command import run
class Finder:
    def find_spec(self, name, *_):
        if name == "numpy":
            try:
                signal.raise_signal(signal.SIGINT)
            except BaseException:
                pass
sys.meta_path.insert(0, Finder())
sys.exit(run("prepare", "", {}, []))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "camojax: Interrupted.\n")


def test_ctrl_c_during_a_searchs_last_save_stops_the_run(tmp_path):
    class Pressed(RunFolder):
        def save(self, states, seconds, if_older_than=None):
            if if_older_than is None:
                press()
            super().save(states, seconds, if_older_than)

    task = make_task((2, 1, 2, 0.1))
    outcome = run_search(task, Pressed(tmp_path), RunRecord({}, [], task.schedule), 4, "float32", 30)
    assert not outcome.finished and load_tree(tmp_path / "checkpoint")["0-done"] == 1


def test_ctrl_c_is_never_raised_inside_orbax(tmp_path, monkeypatch):
    import orbax.checkpoint as ocp

    save_tree(tmp_path / "tree", {"a": np.array([1])})
    save, ended = ocp.Checkpointer.save, []

    def pressed(*arguments):
        time.sleep(0.1)  # until the caller waits
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        ended.append(save(*arguments))

    monkeypatch.setattr(ocp.Checkpointer, "save", pressed)
    with pytest.raises(KeyboardInterrupt), raising_on_interrupt():
        save_tree(tmp_path / "tree", {"a": np.array([2])})
    assert ended and load_tree(tmp_path / "tree") == {"a": 1} and len(list(tmp_path.iterdir())) == 1
