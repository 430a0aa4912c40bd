"""Failures that reach the user as one sentence and an exit status."""

import importlib
from types import ModuleType
from typing import Self

from spr_cli.core.messages import Message


class _Described(Exception):
    """Gives the `kind` and the `fields` of its message. Plain text gets the general kind of its class."""

    _general_kind = "general"

    @classmethod
    def of(cls, kind: str, template: str, /, **fields: object) -> Self:
        return cls(Message(kind, template, **fields))

    @property
    def message(self) -> Message:
        given = self.args[0] if self.args else None
        return given if isinstance(given, Message) else Message(self._general_kind, "{text}", text=str(self))

    @property
    def kind(self) -> str:
        return self.message.kind

    @property
    def fields(self) -> dict[str, object]:
        return dict(self.message.fields)


class SprError(_Described):
    """The machine failed us: a full disk, too little memory, a lost worker."""

    status, _general_kind = 1, "machine_failure"


class InputError(SprError, ValueError):
    """Bad usage or bad input. The message names the cause and the way out."""

    status, _general_kind = 2, "bad_input"


class NothingSelected(SprError):
    """No list can be given at the level asked for."""

    status = 3
    smallest_q: float | None = None  # the lowest level that would select, where one is known


class InputRejected(SprError):
    """The result broke a limit that the user set: `max_noise` or `min_selected`."""

    status = 4


class SprWarning(_Described, UserWarning):
    """What a command would print as a warning, given by the Python functions."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        found = importlib.import_module(module)
        if getattr(found, "__file__", "") is None:  # only a folder of that name, beside the user's script
            raise ModuleNotFoundError(module)
        return found
    except ImportError as error:
        text = '{purpose} needs {library}, which is not installed; run pip install ".[{extra}]" in a clone of spr.'
        library = module.partition(".")[0]
        raise InputError.of("missing_extra", text, purpose=purpose, library=library, extra=extra) from error
