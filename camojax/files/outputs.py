"""Output folders: each holds one run, has one command at work in it, and can be finished after a stop."""

import functools
import itertools
import json
import os
import shutil
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from camojax.errors import InputError
from camojax.files.locations import make_private, user_path
from camojax.files.reading import read_json
from camojax.files.writing import PARTIAL, write_json

RUNS = Path("runs")
LOCK = ".lock"
UNFINISHED = ".camojax-unfinished.json"  # names the command that owns the folder, until it ends well
# A caller that sets this to a list finds in it each folder that is claimed, the outermost first.
CLAIMED: ContextVar[list[Path]] = ContextVar("claimed")


@contextmanager
def claim_output(
    out: str | os.PathLike[str] | None,
    command: str,
    flags: Mapping[str, Any] | None = None,
    *,
    record: str | None = None,
    private: bool = False,
) -> Generator[Path]:
    """Yields the folder that a command writes, locked against other commands. Enter it before slow work.

    The folder must be new, empty, or left unfinished by the same command with the same flags. If the block
    raises before it has written anything, the folders made for it are removed.

    Args:
        out: The user's `--out`. None makes a folder under `runs/`.
        command: The command's name.
        flags: Its arguments, which tell a repeat of an unfinished run from another run.
        record: For a command that goes on in its own folders, finished or not: the file that marks one.
            The caller checks that file against its arguments.
        private: Whether the folder will hold faces.
    """
    owner = {"command": command, "flags": _as_text(flags or {})}
    with ExitStack() as cleanup:
        try:
            folder = _make_folder(out, command, cleanup)
            _require_free(folder, owner, record)  # so that no lock file appears in a user's own folder
            cleanup.enter_context(_locked(folder))
            _require_free(folder, owner, record)
            if _holds_files(folder) or (folder / UNFINISHED).exists():
                for leftover in list(folder.rglob(f"{PARTIAL}*")):
                    shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink(missing_ok=True)
            if private:
                make_private(folder)
            if not (record and (folder / record).exists()):
                write_json(folder / UNFINISHED, owner)
        except OSError as error:
            raise InputError(
                f"--out {out or RUNS} cannot be written ({error.strerror}): name another folder."
            ) from None
        CLAIMED.get([]).append(folder)
        try:
            yield folder
        except BaseException:
            if not _holds_files(folder):
                (folder / UNFINISHED).unlink(missing_ok=True)
            raise
        (folder / UNFINISHED).unlink(missing_ok=True)


def claims_output[**Flags, Result](
    *, record: str | None = None, private: bool = False
) -> Callable[[Callable[Flags, Result]], Callable[Flags, Result]]:
    """Runs a workflow inside `claim_output`, with the claimed folder as its `out` (see `claimed`)."""

    def decorate(workflow: Callable[..., Result]) -> Callable[..., Result]:
        @functools.wraps(workflow)
        def run(*values: Any, out: str | os.PathLike[str] | None = None, **flags: Any) -> Result:
            # Only `prepare` takes a value without its keyword.
            given = dict(zip(["faces"], values, strict=False)) | flags
            with claim_output(out, workflow.__name__, given, record=record, private=private) as folder:
                return workflow(*values, out=folder, **flags)

        return run

    return decorate


def claimed(out: str | Path | None) -> Path:
    """Returns the `out` of a workflow under `claims_output`, typed as the folder that it is by then."""
    assert isinstance(out, Path)
    return out


def _as_text(flags: Mapping[str, Any]) -> dict[str, str]:
    """Turns flags into text. An object goes by its name, since its repr may change between processes."""

    def name(value: Any) -> str:
        return str(value if isinstance(value, os.PathLike) else getattr(value, "name", type(value).__name__))

    return {flag: json.dumps(value, default=name) for flag, value in flags.items() if value is not None}


def _make_folder(out: str | os.PathLike[str] | None, command: str, cleanup: ExitStack) -> Path:
    """Makes the output folder. `cleanup` later removes each folder that this made, if it is still empty."""
    path = RUNS if out is None else user_path(out)
    if path.exists() and not path.is_dir():
        raise InputError(f"--out {path} is already in use: name a new or empty folder.")
    for missing in [each for each in (*reversed(path.parents), path) if not each.exists()]:
        cleanup.callback(_remove_if_empty, missing)
    path.mkdir(parents=True, exist_ok=True)
    if out is None:
        stem = f"{command}-{time.strftime('%Y%m%d-%H%M%S')}"
        for number in itertools.count(1):
            path = RUNS / (stem if number == 1 else f"{stem}-{number}")
            with suppress(FileExistsError):
                path.mkdir(parents=True)
                break
        cleanup.callback(_remove_if_empty, path)
    return path


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _holds_files(folder: Path) -> bool:
    return any(folder.glob("[!.]*"))


def _require_free(folder: Path, owner: Mapping[str, Any], record: str | None) -> None:
    if not _holds_files(folder) or (record and (folder / record).is_file()):
        return
    try:
        earlier = read_json(folder / UNFINISHED)
        command, before, now = earlier["command"], dict(earlier["flags"]), owner["flags"]
    except (InputError, ValueError, LookupError, TypeError):
        raise InputError(f"--out {folder} is already in use: name a new or empty folder.") from None
    if earlier != owner:
        changed = [flag for flag in before | now if before.get(flag) != now.get(flag)]
        how = f" with another --{changed[0]}" if changed and command == owner["command"] else ""
        raise InputError(
            f"--out {folder} is in use by an unfinished {command}{how}: repeat that command to finish it, "
            "or name a new folder."
        )


@contextmanager
def _locked(folder: Path) -> Generator[None]:
    """Locks the folder against other commands. The system frees the lock of a process that is killed."""
    lock = FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"--out {folder} is in use by another command: wait for it to end, or name a new folder."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # on Windows it is open, and the release removes it
            (folder / LOCK).unlink()
        lock.release()
