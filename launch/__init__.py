"""The commands: `python -m launch.COMMAND`, or `camojax COMMAND`."""
