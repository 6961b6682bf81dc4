"""Prints docs/commands.md from the commands' own help: `python -m launch.reference > docs/commands.md`."""

from launch.__main__ import load_commands

HEAD = """# Commands

Each runs as `python -m launch.COMMAND` or `camojax COMMAND`, and in Python as `camojax.workflows.COMMAND`,
whose keywords are the flags. `--noNAME` turns a switch off. `CAMOJAX_ASSETS` names a folder to look in before
anything is downloaded, and `CAMOJAX_CACHE` moves [the cache](files.md#the-cache).

| Exit status | Meaning | In Python |
|---|---|---|
| 2 | Bad input. One line names the flag or file, and the cure | `camojax.InputError` |
| 1 | A path or the disk failed | `OSError` |
| 130 | Interrupted | `KeyboardInterrupt` |"""


def reference() -> str:
    sections = [HEAD]
    for name, module in load_commands().items():
        rows = (
            f"| `--{flag}` | {'Required. ' * each.required}{each.help} |"
            for flag, each in module.FLAGS.items()
        )
        table = "\n".join(["| Flag | Meaning |", "|---|---|", *rows])
        sections += [f"## {name}", (module.__doc__ or "").strip(), table]
    return "\n\n".join(sections)


if __name__ == "__main__":
    print(reference())
