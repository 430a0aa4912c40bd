"""The few lines that each command leaves on the terminal."""

from spr_cli.reports.summaries.layout import Summary, percent
from spr_cli.tuning.measures import Measured

__all__ = ["Summary", "describe_measured"]


def describe_measured(measured: Measured) -> str:
    return (
        f"FSR {percent(measured.fsr)}, precision {percent(1 - measured.fsr)}, "
        f"recall {percent(measured.recall)}, F-score {percent(measured.f_score)}"
    )
