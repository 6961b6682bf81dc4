"""Reads a workflow's keyword arguments."""

import dataclasses
from collections.abc import Sequence
from typing import Any


def take_fields[Settings](kind: type[Settings], options: dict[str, Any]) -> Settings:
    """Builds the dataclass from the options that are its fields, and removes those."""
    names = {field.name for field in dataclasses.fields(kind)} & options.keys()  # type: ignore[arg-type]
    return kind(**{name: options.pop(name) for name in names})


def words(listed: str | Sequence[str]) -> list[str]:
    """Reads a list of choices, or one string with commas between them."""
    return [word.strip().lower() for word in (listed.split(",") if isinstance(listed, str) else listed)]
