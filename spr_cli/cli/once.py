"""Options that are an error to repeat. Typer would keep the last value in silence."""

from inspect import Parameter
from typing import Annotated, get_args

from spr_cli.core.errors import InputError

ADVICE = {
    "labels": "For several annotators' labels, put them in one table and give it with --votes.",
    "votes": "Put all the votes in one table, or name several files with a quoted pattern, such as 'votes-*.csv'.",
}


def is_single(parameter: Parameter) -> bool:
    return parameter.name in ADVICE and get_args(parameter.annotation)[0] in (str, str | None)


def as_repeatable(parameter: Parameter) -> Parameter:
    """So that Typer hands over every value."""
    return parameter.replace(annotation=Annotated[list[str] | None, get_args(parameter.annotation)[1]])


def only_value(name: str, values: list[str] | None) -> str | None:
    if values and len(values) > 1:
        raise InputError(f"--{name} is given {len(values)} times, and takes one source. {ADVICE[name]}")
    return values[0] if values else None
