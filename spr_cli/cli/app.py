"""The table of commands.

Each is a module of `commands` with a `command`: a function, or a `typer.Typer` for one with subcommands.
Those modules import NumPy inside the function only, because `spr --help` loads them all.
"""

import importlib
import inspect
from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from spr_cli import __version__
from spr_cli.cli.options import Group
from spr_cli.cli.text_options import TextOptions
from spr_cli.core.errors import InputError

COMMANDS = (
    "select",
    "review",
    "audit",
    "export",
    "inspect",
    "duplicates",
    "outliers",
    "evaluate",
    "corrupt",
    "cv",
    "path",
    "knockoffs",
)
WORDS: ContextVar[Sequence[str]] = ContextVar("words", default=())  # the command line that is running
FLAGS: ContextVar[Sequence[str]] = ContextVar("flags", default=())  # the options that its command has
IN_PLACE_OF_REPEATING = {
    "--labels": "For several annotators' labels, put them in one table and give it with --votes.",
    "--votes": "Put all the votes in one table, or name several files with a quoted pattern, such as 'votes-*.csv'.",
}


class _Command(TyperCommand):
    """Refuses a second value for an option that takes one. Typer would keep the last in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        FLAGS.set([flag for option in self.params for flag in option.opts])
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                flag = option.opts[0]
                advice = IN_PLACE_OF_REPEATING.get(flag, "Give it once.")
                raise InputError(f"{flag} is given {times} times, and takes one value. {advice}")
        return super().parse_args(ctx, args)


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


def _with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it, with a parameter for each field of each group of options, and TextOptions."""
    own = inspect.signature(command).parameters
    kinds = {name: parameter.annotation for name, parameter in own.items()}
    groups = {
        name: inspect.signature(kind).parameters for name, kind in kinds.items() if kind in Group.__subclasses__()
    }

    text = inspect.signature(TextOptions).parameters

    def flat(**values: Any) -> None:
        filled = {name: kinds[name](*map(values.pop, fields)) for name, fields in groups.items()}
        with TextOptions(*map(values.pop, text)).applied():
            command(**filled, **values)

    listed = [each for name in own for each in (groups[name].values() if name in groups else [own[name]])]
    listed += text.values()
    vars(flat)["__signature__"] = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in listed])
    flat.__doc__ = command.__doc__
    return flat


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
            inner = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help=command.info.help)
            for each in command.registered_commands:
                assert each.callback
                inner.command(each.name or each.callback.__name__, cls=_Command)(_with_groups(each.callback))
            app.add_typer(inner, name=name)
        else:
            app.command(name, cls=_Command)(_with_groups(command))
    group = typer.main.get_group(app)
    commands = list(group.commands.values())
    for command in commands:
        commands += command.commands.values() if isinstance(command, TyperGroup) else ()
        command.short_help = (command.help or "").partition("\n\n")[0]  # wrapped, where Typer would cut it short
        for argument in (each for each in command.params if each.param_type_name == "argument"):
            # Newer versions of Typer would add dots and Python's type to the name that we gave it.
            vars(argument).update(
                get_usage_pieces=lambda _, name=argument.metavar: [name], display_type_rich=lambda ctx: None
            )
    return group
