"""Write commands.md from each command's --help. Run it with `make docs`."""

from collections.abc import Iterator
from pathlib import Path

import click

from spr_cli.cli.app import build_app

PAGE = Path(__file__).with_name("commands.md")
WIDTH = 110
OPENING = """\
# Command reference

`make docs` writes this page from `--help`. [Inputs](inputs.md) explains what a `SOURCE` may be, and
[Outputs](outputs.md) the files and exit statuses.
"""


def sections(command, name: str, parent: click.Context | None = None) -> Iterator[str]:
    settings = command.context_settings | {"terminal_width": WIDTH}
    context = click.Context(command, info_name=name, parent=parent, **settings)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    for word in getattr(command, "commands", ()):
        yield from sections(command.get_command(context, word), word, context)


def page() -> str:
    return "\n".join([OPENING, *sections(build_app(), "spr")])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
