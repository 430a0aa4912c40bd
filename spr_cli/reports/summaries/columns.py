"""Which columns of an ordinary table were used, and as what, and why the others were not."""

from spr_cli.core.rows import Rows
from spr_cli.core.text import shorten
from spr_cli.data.checks.leaks import table_columns

HEADINGS = {"number": "Numbers", "category": "Categories", "date": "Dates"}


def column_facts(rows: Rows) -> list[tuple[str, str | None]]:
    """For a summary. Other features than a table's have none."""
    named: dict[str, list[str]] = {heading: [] for heading in (*HEADINGS.values(), "Left out")}
    for column in table_columns(rows):
        order = {"%d": "day first", "%m": "month first"}.get(column.form[:2]) if "%b" not in column.form else None
        gaps = f"{max(column.gaps, 0.01):.0%} missing" if column.gaps else None
        notes = ", ".join(filter(None, [order, gaps])) if column.used else column.kind
        name = shorten(column.name) or "no name"
        named[HEADINGS.get(column.kind, "Left out")].append(f"{name} ({notes})" if notes else name)
    return [(heading, ", ".join(names)) for heading, names in named.items() if names]


def columns_report(rows: Rows) -> list[dict[str, object]] | None:
    return [
        {"name": each.name, "used_as": each.kind if each.used else None, "left_out": None if each.used else each.kind}
        for each in table_columns(rows)
    ] or None
