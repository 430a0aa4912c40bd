"""The table of files, for an input of several."""

from spr_cli.reports.html.tables import EMPTY, Column, Table, filled
from spr_cli.reports.html.words import count, share
from spr_cli.selection.per_file import worst_first
from spr_cli.selection.select import SelectionRun

MOST_FILES, OPEN_FILES = 1000, 10


def file_table(run: SelectionRun) -> Table | None:
    if not run.per_file:
        return None
    shown = worst_first(run.per_file)[:MOST_FILES]
    kept = [
        Column("Kept", [count(each.selected) for each in shown]),
        Column("Share kept", [each.share_kept or 0 for each in shown], "bar"),
    ]
    columns = [
        Column("File", [each.file for each in shown], "text"),
        Column("Labelled rows", [count(each.labelled_rows) for each in shown]),
        *(kept if run.selected else ()),
        Column("Undecided", [count(each.undecided) if each.undecided else EMPTY for each in shown]),
        Column("Estimated noise", [share(each.estimated_noise_rate) for each in shown]),
    ]
    return Table(filled(columns), len(run.per_file), OPEN_FILES)
