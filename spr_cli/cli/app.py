"""The table of commands.

Each is a module of this package with a `command`: a function, or a `typer.Typer` for one with subcommands.
Those modules import NumPy inside the function only, because `spr --help` loads them all.
"""

import importlib
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Annotated

import typer
from typer.core import TyperGroup

from spr_cli import __version__

COMMANDS = ("select", "audit", "inspect", "evaluate", "corrupt", "cv", "path", "knockoffs")
WORDS: ContextVar[Sequence[str]] = ContextVar("words", default=())  # the command line that is running


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"spr {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Select the rows whose labels you can train on, with a ceiling on the share of wrong ones.

    \b
    Start with:  spr select feats.h5 --q 0.1 > clean.txt
    """


def build_app(words: Sequence[str] = ()) -> TyperGroup:
    """The application, with only the command that `words` name if they name one."""
    # Plain help and errors start faster than Rich's, which would also read [brackets] as markup.
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_root)
    for name in words[:1] if words and words[0] in COMMANDS else COMMANDS:
        command = importlib.import_module(f"spr_cli.cli.commands.{name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    group = typer.main.get_group(app)
    for command in group.commands.values():
        command.short_help = (command.help or "").partition("\n\n")[0]  # wrapped, where Typer would cut it short
    return group
