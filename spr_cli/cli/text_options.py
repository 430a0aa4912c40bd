"""The options that say how text files are written. Every command reads text, so `app` adds them to each."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Annotated

import typer

from spr_cli.cli.options import Group, value

SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "point": "."}


def _delimiter(text: str) -> str:
    mark = SPELLED.get(text, text)
    if len(mark) != 1 or mark.isalnum() or mark in '"\r\n':
        raise typer.BadParameter(f"{text!r} cannot separate cells; give one mark, such as ';', or tab or space.")
    return mark


def _encoding(text: str) -> str:
    try:
        "a".encode(text).decode(text, "ignore")
    except (LookupError, ValueError):
        raise typer.BadParameter(f"{text!r} is not a known encoding, such as utf-8, cp1251 or shift_jis.") from None
    return text


def _decimal(text: str) -> str:
    if (mark := SPELLED.get(text, text)) not in (".", ","):
        raise typer.BadParameter(f"{text!r} is not a decimal mark; give '.' or ','.")
    return mark


@dataclass(frozen=True)
class TextOptions(Group):
    delimiter: Annotated[
        str | None, value("--delimiter", "MARK", "What separates cells in text files: ';', tab...", parser=_delimiter)
    ] = None
    encoding: Annotated[
        str | None, value("--encoding", "NAME", "The encoding of text files, such as shift_jis.", parser=_encoding)
    ] = None
    decimal: Annotated[
        str | None, value("--decimal", "MARK", "The decimal mark of features in text: '.' or ','.", parser=_decimal)
    ] = None

    def applied(self) -> AbstractContextManager[None]:
        from spr_cli.data.tables.text import Stated, stating

        return stating(Stated(self.delimiter, self.encoding, self.decimal))
