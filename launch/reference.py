"""Writes docs/commands.md and docs/api.md from the help and the docstrings: `python -m launch.reference`."""

import ast
import inspect
import pkgutil
import re
import textwrap
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import camojax
from launch.__main__ import load_commands
from launch.command import Flag

DOCS = Path(__file__).parents[1] / "docs"
SHARED_BY = 3  # commands: a flag that so many have is explained once
COMMANDS_HEAD = """# Commands

Run each as `camojax COMMAND` or `python -m launch.COMMAND`. In Python it is `camojax.workflows.COMMAND`,
whose keywords are the flags. `--noNAME` turns a switch off. `CAMOJAX_ASSETS` names a folder to look in before
anything is downloaded, and `CAMOJAX_CACHE` moves [the cache](files.md#the-cache).

| Exit status | Meaning | In Python |
|---|---|---|
| 2 | Bad input. One line names the flag or file, and the cure | `camojax.InputError` |
| 1 | A path or the disk failed | `OSError` |
| 130 | Interrupted | `KeyboardInterrupt` |"""
API_HEAD = """# Python API

This page is built from the docstrings. [The library tutorial](library.md) shows these names at work.
A workflow takes the [flags of its command](commands.md) as keywords."""


def commands_page() -> str:
    """Returns each command's summary and flags."""
    commands = load_commands()
    uses = Counter((name, flag.help) for module in commands.values() for name, flag in module.FLAGS.items())
    sections, shared = [COMMANDS_HEAD], dict[str, Flag]()
    for command, module in commands.items():
        common = {name: flag for name, flag in module.FLAGS.items() if uses[name, flag.help] >= SHARED_BY}
        shared |= {name: flag._replace(required=False) for name, flag in common.items()}
        listed = ", ".join(f"`--{name}`" + " (required)" * flag.required for name, flag in common.items())
        own = [(name, flag) for name, flag in module.FLAGS.items() if name not in common]
        sections += [f"## {command}", (module.__doc__ or "").strip(), _flag_table(own)]
        sections.append(f"[Shared flags](#shared-flags): {listed}.")
    sections += ["## Shared flags", _flag_table(shared.items())]
    return "\n\n".join(section for section in sections if section) + "\n"


def api_page() -> str:
    """Returns each public name's signature and docstring."""
    packages = {"camojax.search": camojax.search, "camojax.workflows": camojax.workflows}
    chapters = {
        "Patterns, recognisers and problems": [
            f"camojax.{n}" for n in dir(camojax) if f"camojax.{n}" not in packages
        ],
        "A space's optional members": ["camojax.patterns.space.Space"],
        "The search": [f"camojax.search.{name}" for name in camojax.search.__all__],
        "Workflows": [f"camojax.workflows.{name}" for name in dir(camojax.workflows)],
        "What they take and give": [
            "camojax.faces.loading.load_faces",
            "camojax.faces.loading.load_split",
            "camojax.faces.loading.Preparation",
            "camojax.faces.collection.Faces",
            "camojax.faces.collection.Split",
            "camojax.faces.portraits.vary_portraits",
            "camojax.patterns.storage.NamedPattern",
            "camojax.runtime.populations.StepReport",
            "camojax.runtime.run_folder.Restarts",
            "camojax.recognisers.loading.made_up_recogniser",
            "camojax.convert.model.convert",
        ],
    }
    parts = ([f"## {title}", *map(_entry, names)] for title, names in chapters.items())
    return "\n\n".join([API_HEAD, *(text for part in parts for text in part)]) + "\n"


PAGES = {"commands.md": commands_page, "api.md": api_page}


def _flag_table(flags: Iterable[tuple[str, Flag]]) -> str:
    rows = [f"| `--{name}` | {'Required. ' * flag.required}{flag.help} |" for name, flag in flags]
    return "\n".join(["| Flag | Meaning |", "|---|---|", *rows]) if rows else ""


def _entry(name: str) -> str:
    """Documents a name from its source, which has the comments on fields and is the same in every Python."""
    source = textwrap.dedent(inspect.getsource(inspect.unwrap(pkgutil.resolve_name(name))))
    node = ast.parse(source).body[0]
    assert isinstance(node, ast.FunctionDef | ast.ClassDef)
    prose = _markdown(ast.get_docstring(node) or "")
    if isinstance(node, ast.FunctionDef):
        signature = "" if name.startswith("camojax.workflows") else f"`{_signature(node)}`"  # the flags
        return "\n\n".join(filter(None, [f"### {name}", signature, prose]))
    members = []
    for member in node.body:
        if isinstance(member, ast.AnnAssign) and "\n- " not in prose:
            comment = source.splitlines()[member.lineno - 1].partition("  # ")[2]
            members.append(f"- `{ast.unparse(member.target)}`{': ' * bool(comment)}{comment}")
        elif isinstance(member, ast.FunctionDef) and (text := ast.get_docstring(member)):
            is_public = not member.name.startswith("_") or member.name == "__call__"
            members += [f"- `{_signature(member)}`: {text.splitlines()[0]}"] * is_public
    is_space = any(ast.unparse(base) == "Space" for base in node.bases)  # its members are listed there
    return "\n\n".join(filter(None, [f"### {name}", prose, "" if is_space else "\n".join(members)]))


def _signature(function: ast.FunctionDef) -> str:
    if any(ast.unparse(each).endswith("property") for each in function.decorator_list):
        return function.name
    for argument in ast.walk(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"{function.name}({re.sub('^self(, )?', '', ast.unparse(function.args))})"


def _markdown(docstring: str) -> str:
    docstring = (
        re.sub(r"\n {8,}", " ", docstring).replace("Args:\n", "").replace("Returns:\n    ", "Returns: ")
    )
    return re.sub(r"(?m)^ {4}", "", re.sub(r"(?m)^ {4}(\w+): ", r"- `\1`: ", docstring))


if __name__ == "__main__":
    for file, page in PAGES.items():
        (DOCS / file).write_text(page())
