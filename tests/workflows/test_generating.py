import base64
import csv
import email
import io
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from PIL import Image

from camojax.errors import InputError
from camojax.faces.alignment import warp
from camojax.faces.detection.detectors import Aligned
from camojax.faces.portraits import read_portrait
from camojax.patterns.storage import write_pattern
from camojax.study.generating.edit_requests import CONTROL_PROMPT, PAINT_PROMPT, cut_out_head
from camojax.workflows import generate
from launch import generate as command
from launch.command import run
from tests.toy_faces import GREY, LOUD, toy_faces, toy_recogniser, write_crops

KEY = "made-up-key-for-tests"


def saved_again(picture, change=lambda pixels: pixels):
    buffer = io.BytesIO()
    Image.fromarray(change(np.asarray(Image.open(picture)))).save(buffer, "PNG")
    return buffer.getvalue()


class Editor(BaseHTTPRequestHandler):
    """Gives the server's scripted answers first, and then returns each request's last picture."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        form = email.message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body)
        fields = {
            part.get_filename() or part.get_param("name", header="content-disposition"): part.get_payload(
                decode=True
            )
            for part in form.get_payload()
        }
        self.server.requests.append((self.path, self.headers["Authorization"], fields))
        picture = saved_again(io.BytesIO(fields.get("3-blend.png", fields["1-photo.png"])))
        scripted = self.server.script.pop(0) if self.server.script else None
        status, answer = scripted or (
            200,
            {"created": 1, "data": [{"b64_json": base64.b64encode(picture).decode()}]},
        )
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


def failure(status, code):
    return status, {"error": {"code": code, "message": f"No.\nYour key is {KEY}"}}


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Every test's SDK points at loopback."""
    with HTTPServer(("127.0.0.1", 0), Editor) as server:
        server.requests, server.script = [], []
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def out(tmp_path):
    """Twelve kits: two photos each of two people, with the control, a pattern and a random one."""
    faces = toy_faces(40)
    write_pattern(tmp_path / "<script>.json", LOUD)
    photos = write_crops(tmp_path / "faces", faces.names, faces.crops)
    flags = {"aligned": True, "skin": "drawn", "people": 2}
    assert (
        generate(pattern=tmp_path / "<script>.json", faces=photos, out=tmp_path / "out", **flags)["kits"]
        == 12
    )
    return tmp_path / "out"


def fill(out, change=lambda pixels: pixels, kinds="*"):
    for kit in out.glob(f"kits/*-{kinds}"):
        (kit / "Chat Image, 10_42.PNG").write_bytes(saved_again(sorted(kit.glob("[13]-*"))[-1], change))


def score(out):
    return generate(out=out, models=[toy_recogniser(threshold=0.6)])


def test_kits_are_written_and_nothing_is_sent(out, server):
    assert {path.name for path in (out / "kits/0001-control").iterdir()} == {"1-photo.png", "prompt.txt"}
    assert len(list((out / "kits/0004-pattern-2").iterdir())) == 4
    assert "rates" not in score(out)
    assert not server.requests


def test_imported_results_give_table_4(out):
    fill(out)
    shutil.rmtree(out.parent / "faces")  # the kits hold all that scoring needs
    results = score(out)
    original, control, painted, random = results["generated"]["columns"]
    assert original["mean"] == control["mean"] == 1
    assert painted["mean"] == painted["flat_mean"] == results["rates"]["toy"]["painted"] < 1
    assert random["rates"]["toy"]["total"] == 4
    assert not results["warnings"]
    with (out / "scores-1/pairs.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 24
    assert all(row["photo"][:4] != row["anchor"][:4] for row in rows)  # never against its own source
    assert "<script" not in (out / "scores-1/report.html").read_text(encoding="utf-8")
    assert "mean with flat paint" in (out / "scores-1/tables/generated.tex").read_text()
    score(out)
    assert (out / "scores-2/results.json").exists()


def test_a_model_that_changes_faces_is_caught_by_the_control(out):
    fill(out, np.flipud, "pattern-1")
    assert "No control was scored" in score(out)["warnings"][0]
    fill(out, np.flipud, "control")
    assert "changes faces" in score(out)["warnings"][0]


def test_lost_missing_and_misfiled_results_do_not_pass_for_protection(out):
    fill(out)
    first, second, third = (next(out.glob(f"kits/000{n}-pattern-1/Chat*")) for n in (1, 2, 3))
    Image.new("RGB", (112, 112)).save(first)
    second.unlink()
    shutil.copy(next(out.glob("kits/0001-control/Chat*")), third)
    results = score(out)
    entry = results["conditions"]["<script>"]
    assert (entry["photos"], entry["lost"], results["results"]) == (2, 1, 11)
    assert "0003-pattern-1 (like photo 0001)" in results["warnings"][0]


def test_doubtful_results_and_changed_flags_stop_the_run(out):
    write_pattern(out.parent / "grey.json", GREY)
    for flags in ({"people": 3}, {"pattern": out.parent / "grey.json"}):
        with pytest.raises(InputError, match=f"another --{next(iter(flags))}"):
            generate(out=out, **flags)
    generate(out=out, people=2, faces=out.parent / "faces", pattern=out.parent / "<script>.json")
    shutil.copy(out / "kits/0001-pattern-1/3-blend.png", out / "kits/0001-pattern-1/mine.png")
    with pytest.raises(InputError, match="is a copy"):
        score(out)
    fill(out)
    with pytest.raises(InputError, match="two results"):
        score(out)


def test_sending_says_so_first_and_pays_for_nothing_twice(out, server, capsys):
    server.script = [failure(429, "rate_limit_exceeded"), None, failure(400, "moderation_blocked")]
    capsys.readouterr()
    results = generate(out=out, send=True, image_model="an-editor", models=[toy_recogniser(threshold=0.6)])
    said = "".join(capsys.readouterr())
    assert "for 127.0.0.1 (an-editor): 4 face photos of 2 people, in 12 paid requests" in said
    assert said.index("Leaving") < said.index("Rate limit") < said.index("Refused: 0001-pattern-1")
    assert results["generated"]["refused"] == ["0001-pattern-1"]
    assert server.requests[0][2]["prompt"].decode() == CONTROL_PROMPT
    path, authorization, fields = server.requests[-1]
    assert (path, authorization) == ("/v1/images/edits", f"Bearer {KEY}")
    pictures = {file.name: file.read_bytes() for file in out.glob("kits/0004-pattern-2/[123]-*")}
    assert fields == {"model": b"an-editor", "prompt": PAINT_PROMPT.encode(), "store": b"false", **pictures}
    generate(out=out, send=True)
    assert len(server.requests) == 13
    assert KEY not in said
    assert not any(KEY.encode() in file.read_bytes() for file in out.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ([failure(429, "rate_limit_exceeded")] * 4, "rate limit"),
        ([failure(429, "insufficient_quota")], "quota"),
        ([failure(401, "invalid_api_key")], "OPENAI_API_KEY"),
        ([failure(500, None)], "request failed"),
        ([(200, {"created": 1, "data": []})], "no picture"),
    ],
)
def test_a_failure_stops_with_one_line_and_a_rerun_goes_on(out, server, capsys, answers, words):
    server.script = [None, None, *answers]
    assert run("generate", "", command.FLAGS, ["--out", str(out), "--send"]) == 2
    line = capsys.readouterr().err.splitlines()[-1]
    assert line.startswith("camojax: Stopped after 2 of 12")
    assert words in line
    assert KEY not in line
    assert generate(out=out, send=True)["results"] == 12
    assert len(server.requests) == 12 + len(answers)


def test_nothing_is_sent_without_the_flag_the_key_or_the_lock(out, server, monkeypatch):
    with pytest.raises(InputError, match="needs --send"):
        generate(out=out, image_model="an-editor")
    with FileLock(out / ".lock"), pytest.raises(InputError, match="in use by another command"):
        generate(out=out, send=True)
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(InputError, match="OPENAI_API_KEY"):
        generate(out=out, send=True)
    assert not server.requests


@pytest.mark.parametrize("count", [2, 3, 6])
def test_one_persons_few_photos_make_kits(tmp_path, count):
    faces = toy_faces(1, count)
    write_pattern(tmp_path / "p.json", LOUD)
    photos = write_crops(tmp_path / "me", [Path(name).name for name in faces.names], faces.crops)
    generate(pattern=tmp_path / "p.json", faces=photos, out=tmp_path / "out", aligned=True, skin="drawn")
    fill(tmp_path / "out")
    assert score(tmp_path / "out")["rates"]["toy"]["control"] == 1


def test_a_kit_holds_the_head_alone_and_keeps_its_alignment():
    photo, transform = read_portrait("grace-hopper")
    large = np.asarray(Image.fromarray(photo).resize((3 * photo.shape[1], 3 * photo.shape[0])))
    face = Aligned(warp(photo, transform), transform @ [[1 / 3, 0, -1 / 3], [0, 1 / 3, -1 / 3], [0, 0, 1]])
    head, moved = cut_out_head(large, face)
    assert max(head.shape) == 1024
    assert abs(warp(head, moved.transform).astype(int) - face.crop).mean() < 4
