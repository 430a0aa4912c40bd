"""The one place where a failure becomes a message and an exit status."""

import os
import sys
from collections.abc import Collection, Sequence

import click

from spr_cli.cli import terminal
from spr_cli.cli.app import Line, build_app
from spr_cli.core.errors import InputError, SprError

INTERRUPTED = 130
CLOSED_PIPE = 141  # what a shell reports for any other tool in front of `head`


def run(words: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    line = Line(words)
    try:
        # Click's own `main` would turn an EOFError into "Aborted" and a closed pipe into status 1.
        group = build_app()
        with group.make_context("spr", list(words), obj=line) as context:
            group.invoke(context)
    except click.exceptions.Exit as done:
        return done.exit_code
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return CLOSED_PIPE
    except Exception as error:
        return _explain(error, line.options)
    return 0


def _explain(error: Exception, options: Collection[str]) -> int:
    if isinstance(error, click.ClickException):
        _explain_usage(error)
        return InputError.status
    if isinstance(error, SprError):
        terminal.error(error.message)
        return error.status
    budgeted = "memory" in options
    if isinstance(error, MemoryError) or (isinstance(error, ImportError) and "failed to map segment" in str(error)):
        terminal.error(
            f"Out of memory. {'Lower --memory or --jobs, or allow' if budgeted else 'Allow'} the process more."
        )
    elif isinstance(error, RuntimeError) and str(error) == "can't start new thread":
        advice = "Lower --jobs, or allow" if budgeted else "Allow"
        terminal.error(f"No more threads can be started. {advice} the process more memory and tasks.")
    elif isinstance(error, OSError) and error.errno:
        terminal.error(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}.")
    else:
        import traceback

        terminal.say(*"".join(traceback.format_exception(error)).splitlines())
        terminal.error("This is a bug in spr. Please report it, with the lines above.")
    return SprError.status


def _explain_usage(error: click.ClickException) -> None:
    message = error.format_message()
    if message.startswith("Usage: "):  # a group that was given no command answers with its help
        terminal.say(*message.splitlines())
        return
    context = getattr(error, "ctx", None)
    sentence = message if message.endswith((".", "?", "?)")) else f"{message}."
    terminal.error(f"{sentence} See '{context.command_path if context else 'spr'} --help'.")


def drop_unwritable_streams() -> None:
    """Python flushes both streams as it exits, and would complain of a closed or full one a second time."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
