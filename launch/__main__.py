"""`camojax COMMAND [flags]`, the same as `python -m launch.COMMAND [flags]`."""

import importlib
import sys
from types import ModuleType

from camojax import workflows
from camojax.errors import did_you_mean
from launch.command import run


def load_commands() -> dict[str, ModuleType]:
    return {name: importlib.import_module(f"launch.{name}") for name in dir(workflows)}


def main() -> int:
    commands = load_commands()
    name, *argv = sys.argv[1:] or ["--help"]
    if name in commands:
        return run(name, commands[name].__doc__, commands[name].FLAGS, argv)
    if name in ("-h", "--help", "help"):
        print("Usage: camojax COMMAND [flags]\n")
        for command, module in commands.items():
            print(f"  {command:10}{(module.__doc__ or '').splitlines()[0]}")
        return 0
    hint = did_you_mean(name, commands)
    print(f"camojax: There is no command {name!r}.{hint} --help lists them.", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main())
