"""The few lines that each command leaves on the terminal."""

from spr_cli.data import StoredLabels
from spr_cli.reports.summaries.layout import Summary, percent
from spr_cli.targets.numbers import Numbers
from spr_cli.targets.tags import Tags
from spr_cli.tuning.measures import Measured

__all__ = ["Summary", "describe_labels", "describe_measured"]


def describe_labels(given: StoredLabels, classes: int) -> str:
    """To follow "rows"."""
    if isinstance(given.target, Numbers):
        return f"with numbers, right within {given.target.tolerance:.15g},"
    if isinstance(given.target, Tags):
        return f"with {len(given.target.values):,} tags"
    return f"in {classes:,} class{'es' * (classes != 1)}"


def describe_measured(measured: Measured) -> str:
    return (
        f"FSR {percent(measured.fsr)}, precision {percent(1 - measured.fsr)}, "
        f"recall {percent(measured.recall)}, F-score {percent(measured.f_score)}"
    )
