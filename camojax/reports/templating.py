"""Fills the templates. Every value is escaped, so users' names stay text."""

from pathlib import Path

import jinja2

from camojax.files.writing import write_bytes

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("camojax.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(path: Path, **values: object) -> None:
    """Writes the template that has the file's name."""
    write_bytes(path, _ENVIRONMENT.get_template(path.name).render(values).encode(errors="replace"))
