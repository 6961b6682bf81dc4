"""What every command does: parse flags, call its workflow, and turn bad input into one line."""

import logging
import os
import re
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from absl import flags

from camojax import workflows
from camojax.errors import InputError, did_you_mean
from launch.interrupts import MESSAGE, STATUS, exiting_on_interrupt, raising_on_interrupt

TEXT, LIST, SWITCH = flags.DEFINE_string, flags.DEFINE_list, flags.DEFINE_boolean
INTEGER, NUMBER = flags.DEFINE_integer, flags.DEFINE_float
FLAGFILE = "run.flags"
# These say where a run went, and not what it was.
NOT_REPEATED = ("out", "distributed", "processes", "process_id")


class Flag(NamedTuple):
    """Defaults and checks belong to the workflow, so that Python callers get the same ones."""

    define: Callable[..., Any]
    help: str
    required: bool = False


def run(
    command: str, summary: str | None, known: Mapping[str, Flag], argv: Sequence[str] | None = None
) -> int:
    """Runs `camojax.workflows.<command>` with the flags given, and returns the exit status."""
    argv = sys.argv[1:] if argv is None else argv
    if {"-h", "-help", "--help"} & set(argv):
        print(_help(command, summary or "", known))
        return 0
    try:
        with exiting_on_interrupt():
            given = parse_flags(known, argv)
            _quieten_libraries()
            workflow = getattr(workflows, command)
            from camojax.files.outputs import CLAIMED  # late, so that --help is quick
        CLAIMED.set(folders := list[Path]())
        with raising_on_interrupt():
            workflow(**given)
        # Later calls of `generate` only add to its folder, so the first call's flags stay.
        if folders and not (command == "generate" and (folders[0] / FLAGFILE).exists()):
            _write_flagfile(folders[0] / FLAGFILE, command, known, given)
    except (InputError, flags.Error) as error:
        return _fail(str(error), 2)
    except OSError as error:
        return _fail(
            f"{error.filename or command}: {error.strerror or error}. Check the path and the disk.", 1
        )
    except KeyboardInterrupt as error:
        return _fail(str(error) or MESSAGE, STATUS)
    return 0


def parse_flags(known: Mapping[str, Flag], argv: Sequence[str]) -> dict[str, Any]:
    values = _define(known)
    try:
        stray = values(["camojax", *argv])[1:]
    except flags.UnrecognizedFlagError as error:
        hint = did_you_mean(f"--{error.flagname}", [f"--{name}" for name in known])
        raise InputError(f"There is no flag --{error.flagname}.{hint} --help lists them.") from None
    except UnicodeDecodeError:
        raise InputError(
            "--flagfile is not plain text: save it as UTF-8, with a --flag=value a line."
        ) from None
    if stray:
        raise InputError(
            f"{stray[0]!r} follows no flag: put commas between values, and quote paths with spaces."
        )
    given = {name: values[name].value for name in known if values[name].value is not None}
    for name, flag in known.items():
        if given.get(name) in ("", []) or (flag.required and name not in given):
            raise InputError(f"--{name} needs a value. {flag.help}")
    return given


def _define(known: Mapping[str, Flag]) -> flags.FlagValues:
    values = flags.FlagValues()
    for name, flag in known.items():
        flag.define(name, None, flag.help, flag_values=values)
    return values


def _write_flagfile(path: Path, command: str, known: Mapping[str, Flag], given: Mapping[str, Any]) -> None:
    """Writes the flags as absl's --flagfile reads them. They hold paths, so only this user can open it."""
    from camojax.console import note
    from camojax.files.writing import replacing

    values = _define(known)
    lines = [f"# Repeat this run with `camojax {command} --flagfile`, from {str(Path.cwd())!a}."]
    for name in (name for name in given if name not in NOT_REPEATED):
        values[name].value = given[name]
        lines.append(values[name].serialize())
        # absl reads one stripped line of text for each flag, and has no escapes.
        if re.search(r"[\r\n\ud800-\udfff]|\s$", lines[-1]):
            return note(f"There is no {FLAGFILE}, because --{name} does not fit on one plain line.")
    with replacing(path) as temporary:
        temporary.touch(0o600)
        temporary.write_text("\n".join([*lines, ""]))


def _quieten_libraries() -> None:
    """Silences other libraries' logs for the rest of the process, which a command owns."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    # Through these, orbax logs a traceback for each error that it also raises.
    for name in ("absl", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    sys.excepthook = _unless_late_write(sys.excepthook)
    sys.unraisablehook = _unless_late_write(sys.unraisablehook)


def _unless_late_write(hook: Callable[..., object]) -> Callable[..., None]:
    """After a failed save, tensorstore's other writes each report back to an event loop that is gone."""

    def filtered(*report: Any) -> None:
        error = report[1] if len(report) > 1 else report[0].exc_value
        if str(error) != "Event loop is closed":
            hook(*report)

    return filtered


def _help(command: str, summary: str, known: Mapping[str, Flag]) -> str:
    entries = [
        textwrap.fill(flag.help, 100, initial_indent=f"  --{name} ".ljust(18), subsequent_indent=" " * 18)
        for name, flag in known.items()
    ]
    usage = f"Usage: python -m launch.{command} [--flagfile FILE] [flags]"
    return "\n".join([usage, "", summary.strip(), "", *entries])


def _fail(message: str, status: int) -> int:
    from camojax.console import printable  # late, so that Ctrl-C is handled before anything slow

    print(f"camojax: {printable(message)}", file=sys.stderr)
    return status
