"""The outputs of `spr select`: claimed before the work, and written after it."""

from collections.abc import Sequence
from pathlib import Path

from spr_cli.cli.session import Session
from spr_cli.publish.outputs import Output
from spr_cli.reports import score_table
from spr_cli.reports.index_lists import ListFormat
from spr_cli.runs.select import SelectionRun

REPORT_FORMATS = (".json", ".html", ".htm")


class SelectFiles:
    def __init__(
        self, session: Session, out: Path | None, scores: Path | None, reports: Sequence[Path], invert: bool, null: bool
    ) -> None:
        self._session, self._invert = session, invert
        self._list = session.output(out, "--out")
        self.list_format = ListFormat(self._list.suffix, null)
        self._scores = session.optional_output(scores, "--scores", score_table.FORMATS)
        self._reports = [session.output(path, "--report", REPORT_FORMATS) for path in reports]

    def publish(self, run: SelectionRun) -> None:
        """Write everything. A run that gives no list writes only its reports, and then fails."""
        for report in self._reports:
            _write_report(report, run)
        if run.failure:
            self._session.publish()
            raise run.failure
        if self._scores:
            with self._scores.binary() as file:
                score_table.write_scores(file, self._scores.suffix, run, self._session.progress)
        with self._list.binary() as file:
            rows = run.rejected() if self._invert else run.decision.selected
            self.list_format.write(file, run.dataset.index[rows], run.ids)
        self._session.publish()


def _write_report(output: Output, run: SelectionRun) -> None:
    with output.binary() as file:
        if output.suffix == ".json":
            from spr_cli.reports.json_report import write_json

            write_json(file, run.report())
        else:
            from spr_cli.reports.html import write_html

            write_html(file, run)
