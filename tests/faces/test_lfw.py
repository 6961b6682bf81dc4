import functools
import shutil
import threading
from dataclasses import replace
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from camojax.errors import InputError
from camojax.faces.datasets import archives
from camojax.faces.loading import Preparation, load_split
from camojax.files.hashing import hash_file
from camojax.files.locations import cache_folder


@pytest.fixture
def mirror(tmp_path, write_crops, monkeypatch):
    """Serves a small LFW on loopback."""
    write_crops(tmp_path / "lfw", [f"p{n}/p{n}_{photo:04}.jpg" for n in range(5) for photo in (1, 2, 3)])
    shutil.move(shutil.make_archive(str(tmp_path / "lfw"), "gztar", tmp_path, "lfw"), tmp_path / "lfw.tgz")
    shutil.rmtree(tmp_path / "lfw")
    (tmp_path / "pairs.txt").write_text("".join(f"p{n}\t1\t3\n" for n in range(5)))
    monkeypatch.chdir(tmp_path)
    with HTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        for constant in ("PHOTOS", "PAIRS"):
            asset = getattr(archives, constant)
            url = f"http://127.0.0.1:{server.server_port}/{asset.name}"
            monkeypatch.setattr(
                archives, constant, replace(asset, url=url, sha256=hash_file(tmp_path / asset.name))
            )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield tmp_path
        server.shutdown()


def test_lfw_is_downloaded_once_and_only_listed_photos_are_prepared(mirror):
    split = load_split("lfw", preparation=Preparation(aligned=True))
    assert len(split.faces.names) == 10 and split.description["source"] == "lfw"
    (mirror / "lfw.tgz").unlink()
    shutil.rmtree(cache_folder("downloads"))
    assert load_split("lfw", preparation=Preparation(aligned=True)).description == split.description


def test_a_changed_archive_is_not_unpacked(mirror):
    with (mirror / "lfw.tgz").open("ab") as archive:
        archive.write(b"\0")
    with pytest.raises(InputError, match="sha256"):
        load_split("lfw")
    assert not list(cache_folder("lfw").rglob("*.jpg"))
