"""Warnings and the reasons for errors, as data: a kind, fields, and a template that each front end words."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Self

Spelling = Callable[[str, str], str]  # from an option's name, and its value or ""


def as_keyword(name: str, value: str = "") -> str:
    """An option as Python has it: `scheme`, `scheme='vfold'`, `dims=8` or `relax=False`."""
    if not value:
        return name
    literal = value in ("True", "False", "None") or re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", value)
    return f"{name}={value if literal else repr(value)}"


def as_flag(name: str, value: str = "") -> str:
    """The same as the command line has it: `--scheme`, `--scheme vfold`, `--dims 8` or `--no-relax`."""
    flag = f"--{'no-' * (value == 'False')}{name.replace('_', '-')}"
    return flag if value in ("", "True", "False") else f"{flag} {'none' if value == 'None' else value}"


class Message(str):
    """Text that remembers what it was made from. As text, it names options as Python does.

    In the template, `{option.scheme}` names an option, and `{option.scheme:vfold}` gives it a value. Users' text goes
    in a field, where nothing rewrites it. So does another message: an f-string would drop its options.

    >>> low = Message("low_ridge", "Raise {option.ridge:{ridge:g}}.", ridge=0.5)
    >>> low, low.worded(as_flag)
    ('Raise ridge=0.5.', 'Raise --ridge 0.5.')
    """

    kind: str
    template: str
    fields: Mapping[str, object]

    def __new__(cls, kind: str, template: str, /, **fields: object) -> Self:
        message = super().__new__(cls, template.format(option=_Option(as_keyword), **fields))
        message.kind, message.template, message.fields = kind, template, fields
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str, str], Mapping[str, object]]:
        return (self.kind, self.template), self.fields

    def worded(self, spell: Spelling) -> str:
        fields = {name: item.worded(spell) if isinstance(item, Message) else item for name, item in self.fields.items()}
        return self.template.format(option=_Option(spell), **fields)


def option(name: str, value: object = "") -> Message:
    """A field that names an option, where the template cannot know which."""
    return Message("option", f"{{option.{name}:{{value}}}}", value=value)


def joined(kind: str, *parts: Message | None, by: str = " ") -> Message:
    """Several messages as one, without the parts that are None."""
    fields = {f"part{place}": part for place, part in enumerate(parts) if part}
    return Message(kind, by.join(f"{{{name}}}" for name in fields), **fields)


def with_flags(text: str) -> str:
    """Any text as the command line words it."""
    return text.worded(as_flag) if isinstance(text, Message) else text


class _Option:
    def __init__(self, spell: Spelling, name: str = "") -> None:
        self._spell, self._name = spell, name

    def __getattr__(self, name: str) -> Any:
        return _Option(self._spell, name)

    def __format__(self, value: str) -> str:
        return self._spell(self._name, value)
