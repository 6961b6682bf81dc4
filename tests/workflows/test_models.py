import shutil
import tomllib

import numpy as np
import pytest

from camojax import workflows
from camojax.errors import InputError
from camojax.recognisers.zoo import ZOO
from camojax.workflows import listing
from launch import models as command
from launch.command import run


def test_the_listing_has_a_line_for_each_model(capsys):
    assert run("models", "", command.FLAGS, []) == 0
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines()}
    assert all(entry.licence in lines[name] and entry.verified in lines[name] for name, entry in ZOO.items())
    assert "fetch by hand" in lines["ir50"]


def test_files_on_disk_are_seen(assets):
    rows = workflows.models(models="opencv-sface,auraface")
    assert [(row["on_disk"], row["megabytes"]) for row in rows] == [(True, 11), (False, 261)]


def test_download_fetches_what_it_can_and_directs_to_the_rest(monkeypatch, capsys):
    fetched = []
    monkeypatch.setattr(listing, "fetch", fetched.append)
    assert run("models", "", command.FLAGS, ["--models", "paper-search", "--download"]) == 2
    assert fetched == [ZOO["facenet-casia"].download]
    printed = capsys.readouterr()
    assert ZOO["transface"].by_hand in printed.out
    assert "Not downloaded: idiff-face, ir50, transface" in printed.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"check": True}, "--check needs --models"),
        ({"download": True}, "--download needs"),
        ({"faces": "x"}, "for --check"),
    ],
)
def test_flags_that_need_another_say_so(flags, message):
    with pytest.raises(InputError, match=message):
        workflows.models(**flags)


def test_check_gives_accuracy_and_a_threshold_in_toml(assets, data, tmp_path, capsys):
    people = (sorted(folder.iterdir()) for folder in sorted((data / "lfw" / "aligned").glob("A*")))
    for photos in [photos for photos in people if len(photos) > 1][:30]:
        (tmp_path / photos[0].parent.name).mkdir()
        for photo in photos[:2]:
            shutil.copy(photo, tmp_path / photo.parent.name)
    (row,) = workflows.models(models="opencv-sface", check=True, faces=tmp_path, aligned=True)
    table, toml = capsys.readouterr().out.split("\n\n")
    assert row["accuracy"] > 0.9
    assert f"{row['accuracy']:.2%}" in table and "99.42%" in table
    assert tomllib.loads(toml) == {"threshold": np.round(row["threshold"], 3)}
    assert 0.15 < row["threshold"] < 0.5
