"""The manual against the product: its commands parse, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from launch.__main__ import load_commands
from launch.command import parse_flags
from launch.reference import reference

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("checkpoints/*/README.md")]


def test_the_command_reference_is_current():
    assert (ROOT / "docs" / "commands.md").read_text() == reference() + "\n"


def test_every_command_in_the_manual_parses():
    commands, text = load_commands(), "\n".join(page.read_text() for page in PAGES).replace("\\\n", " ")
    lines = re.findall(rf'(?:camojax |launch\.)({"|".join(commands)}) (--[^`"#&\n]*)', text)
    assert len(lines) > 30
    for name, flags in lines:
        known = {flag: each._replace(required=False) for flag, each in commands[name].FLAGS.items()}
        parse_flags(known, [re.sub("^N$", "1", word) for word in shlex.split(flags)])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
