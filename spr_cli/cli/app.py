"""The command line, made from the functions of `api`: each option that a function takes becomes a flag."""

import inspect
import textwrap
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

import spr_cli
from spr_cli.api.kinds import SWITCH
from spr_cli.api.options import GROUPS, OPTIONS, RUNNING, Option
from spr_cli.core.errors import InputError

if TYPE_CHECKING:
    from spr_cli.api.command import Command

# With a line for each, so that `spr --help` loads none of them.
COMMANDS = {
    "select": "List the rows whose labels you can train on.",
    "fix": "Correct every label from a few hundred answers, with a proof.",
    "review": "List the likeliest errors, for a person to answer.",
    "audit": "Draw a random sample to check, and bound the share of wrong labels from its answers.",
    "export": "Write the listed rows as a new data set.",
    "inspect": "Show what a file holds, and what would be read.",
    "duplicates": "List copies and near copies.",
    "outliers": "List the rows that are unlike all the rest.",
    "evaluate": "Score a list against true labels.",
    "corrupt": "Copy a data set, with known label noise.",
    "cv": "Choose an embedding, dimensions, a ridge and q by validation.",
    "path": "Rank the rows by the γ path of SPR.",
    "knockoffs": "Run Knockoffs-SPR, and give each row's statistics.",
}
AUDIT = {"draw": "Draw a random sample of rows.", "certify": "Bound the share of wrong labels from a filled sheet."}
QUIET = Option(SWITCH, "Print only warnings and errors.", RUNNING)
IN_PLACE_OF_REPEATING = {
    "labels": "For several annotators' labels, put them in one table and give it with --votes.",
    "votes": "Put all the votes in one table, or name several files with a quoted pattern, such as 'votes-*.csv'.",
}


@dataclass
class Line:
    """The command line that is running."""

    words: Sequence[str]
    options: Collection[str] = ()  # those that its command has


class Commands(click.Group):
    """Loads a command only when it is named."""

    def __init__(self, name: str, lines: dict[str, str], text: str) -> None:
        settings = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
        stubs = {word: click.Command(word, short_help=line) for word, line in lines.items()}
        super().__init__(name, stubs, help=text, context_settings=settings, no_args_is_help=True)

    def get_command(self, ctx: click.Context | None, cmd_name: str) -> click.Command | None:
        if cmd_name == "audit" in self.commands:
            return Commands(cmd_name, AUDIT, COMMANDS[cmd_name])
        return FromFunction(cmd_name, getattr(spr_cli, cmd_name).command) if cmd_name in self.commands else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(word, stub.short_help or "") for word, stub in self.commands.items()])


class FromFunction(click.Command):
    def __init__(self, name: str, command: "Command") -> None:
        self.command, self.declared = command, {**command.options, "quiet": QUIET}
        first, *rest = command.signature.parameters.values()
        required = {each.name for each in (first, *rest) if each.default is each.empty}
        if "out" in self.declared and self.declared["out"].formats:  # a data set cannot go to standard output
            required.add("out")
        many = self.declared[first.name].many
        argument = click.Argument([first.name], nargs=-1 if many else 1, required=first.name in required)
        argument.metavar = ("SOURCE" if first.name == "features" else first.name.upper()) + "..." * many
        flags = [_flag(name, each, name in required) for name, each in self.declared.items() if name != first.name]
        examples = textwrap.indent("\n".join(command.examples), "  spr ")
        text = f"{inspect.getdoc(command.work)}\n\n\b\n{examples}"
        super().__init__(name, params=[argument, *flags], help=text, callback=self._run)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuse a second value for an option that takes one. Click would keep the last in silence."""
        ctx.obj.options = self.declared
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for flag, times in Counter(given).items():
            if times > 1 and isinstance(flag, click.Option) and not (flag.multiple or flag.is_flag):
                advice = IN_PLACE_OF_REPEATING.get(flag.name or "", "Give it once.")
                raise InputError(f"{flag.opts[0]} is given {times} times, and takes one value. {advice}")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """By group, with what most people need first."""
        argument, *flags = self.params
        with formatter.section("Arguments"):
            formatter.write_dl([(argument.metavar or "", self.declared[argument.name or ""].help)])
        usual = list(OPTIONS)
        flags.sort(key=lambda flag: usual.index(flag.name) if flag.name in usual else len(usual))
        for group in GROUPS:
            lines = [flag.get_help_record(ctx) for flag in flags if self.declared[flag.name or ""].group == group]
            if lines:
                with formatter.section(group):
                    formatter.write_dl([line for line in lines if line], col_max=26)

    def _run(self, quiet: bool, **typed: Any) -> None:
        from spr_cli.cli.front import Terminal

        options = {} if self.declared["out"].formats else {"out": self.command.checked("out", "-")}
        for name, text in typed.items():
            declared = self.declared[name]
            if declared.kind is SWITCH:
                options[name] = text != declared.negated
            elif text not in (None, ()) and declared.many:
                options[name] = [self.command.checked(name, each, typed=True) for each in text]
            elif text not in (None, ()):
                text = ",".join(text) if isinstance(text, tuple) else text
                options[name] = self.command.checked(name, text, typed=True)
        front = Terminal(click.get_current_context().obj.words, quiet)
        call, _ = self.command.run(options, front)
        if not quiet:
            front.summarise(call.summary())
        front.say(*call.findings)


def _flag(name: str, option: Option, required: bool) -> click.Option:
    kind = option.kind
    names = [f"--{'no-' * option.negated}{name.replace('_', '-')}", *filter(None, [option.short]), name]
    if kind is SWITCH:
        return click.Option(names, is_flag=True, help=option.help)
    return click.Option(
        names,
        type=click.Choice(kind.choices) if kind.choices else str,
        metavar=kind.metavar,
        multiple=option.many or kind.is_grid,
        required=required,
        help=option.help + " May be repeated." * option.many,
    )


def build_app() -> click.Group:
    text = (
        "Select the rows whose labels you can train on, or correct the labels of every row.\n\n"
        "\b\nStart with:  spr select feats.h5 --q 0.1 > clean.txt"
    )
    return click.version_option(spr_cli.__version__, message="spr %(version)s")(Commands("spr", COMMANDS, text))
