"""Failures that reach the user as one sentence and an exit status."""

import importlib
from types import ModuleType


class SprError(Exception):
    """The machine failed us: a full disk, too little memory, a lost worker."""

    status = 1


class InputError(SprError, ValueError):
    """Bad usage or bad input. The message names the cause and the way out."""

    status = 2


class NothingSelected(SprError):
    """No list can be given at the level asked for."""

    status = 3
    smallest_q: float | None = None  # the lowest level that would select, where one is known


class DumpRejected(SprError):
    """The result broke a limit that the user set, such as --max-noise."""

    status = 4


class SprWarning(UserWarning):
    """What a command would print as a warning, given by the Python functions."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module.partition('.')[0]}, which is not installed; "
            f'run pip install ".[{extra}]" in a clone of spr.'
        ) from error
