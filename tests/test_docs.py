"""The manual against the product: its commands parse, its Python runs, and its links lead somewhere."""

import json
import re
import shlex
from pathlib import Path

import pytest

from launch.__main__ import load_commands
from launch.command import parse_flags
from launch.reference import PAGES as GENERATED

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("checkpoints/*/README.md")]


@pytest.mark.parametrize("name", GENERATED)
def test_the_reference_is_current(name):
    assert (ROOT / "docs" / name).read_text() == GENERATED[name](), "run python -m launch.reference"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda p: p.name
)
def test_the_python_in_the_manual_runs(page, short_searches, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(block, names)
    (results,) = tmp_path.glob("runs/*/results.json")
    (rates,) = json.loads(results.read_text())["rates"].values()
    assert rates["painted"] < rates["clean"]


def test_every_command_in_the_manual_parses():
    commands, text = load_commands(), "\n".join(page.read_text() for page in PAGES).replace("\\\n", " ")
    lines = re.findall(rf'(?:camojax |launch\.)({"|".join(commands)}) (--[^`"&\n]*)', text)
    assert len(lines) > 30
    for name, flags in lines:
        flags = re.sub(r"--flagfile \S+", "", flags)  # the tutorial's own test has such a file
        known = {flag: each._replace(required=False) for flag, each in commands[name].FLAGS.items()}
        parse_flags(known, [re.sub("^N$", "1", word) for word in shlex.split(flags, comments=True)])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
