"""Filling in the templates of this folder, so that users' text stays text."""

from typing import IO

import jinja2

from spr_cli import __version__
from spr_cli.answers.proof import percent
from spr_cli.core.messages import with_flags
from spr_cli.core.text import printable, shorten
from spr_cli.reports.html.words import count, share


def render(file: IO[bytes], template: str, /, **fields: object) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    templates.filters.update(count=count, share=share, percent=percent, shorten=shorten)
    templates.globals.update(zip=zip)
    page = templates.get_template(template).render(version=__version__, **fields)
    file.write(page.encode("utf-8", "backslashreplace"))


def _visible(value: object) -> object:
    """Escaping leaves control codes and marks that reverse text in place, so spell those out."""
    return printable(with_flags(value)) if isinstance(value, str) and not hasattr(value, "__html__") else value
