"""The lines of a summary that compare the files of an input."""

from collections.abc import Sequence

from spr_cli.cli import terminal
from spr_cli.core.text import printable
from spr_cli.runs.per_file import FileFigures, worst_first

MOST_FILES = 8
NAME_WIDTH = 40


def file_lines(files: Sequence[FileFigures]) -> list[str]:
    """Every file, or of many the worst."""
    if not files:
        return []
    many = len(files) > MOST_FILES
    lines = [
        (_name(each.file), f"{each.labelled_rows:,}", _percent(each.share_kept), _percent(each.estimated_noise_rate))
        for each in (worst_first(files)[:MOST_FILES] if many else files)
    ]
    return terminal.table([f"Worst of {len(files):,} files" if many else "Files", "rows", "kept", "est. noise"], lines)


def _name(path: str) -> str:
    """Paths differ at their ends."""
    name = printable(path)
    return name if len(name) <= NAME_WIDTH else "..." + name[3 - NAME_WIDTH :]


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
