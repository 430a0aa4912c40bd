"""The inputs and outputs that `spr path` and `spr knockoffs` have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from spr_cli.arrays import Ints
from spr_cli.cli.session import Session
from spr_cli.methods.published.path.settings import PathSettings
from spr_cli.methods.published.path.solve import slow_warning
from spr_cli.reports.index_lists import Ids
from spr_cli.reports.json_report import write_json
from spr_cli.reports.plots.figures import PLOT_FORMATS, require_plotting
from spr_cli.sources import Dataset, read_ids


@dataclass(frozen=True)
class Inputs:
    """As the user gave them."""

    sources: Sequence[str]
    labels: str | None
    truth: str | None
    ids: str | None
    unlabelled: Sequence[str] | None
    skip_bad_rows: bool

    def report(self) -> dict[str, object]:
        return asdict(self)

    def open(self, session: Session, settings: PathSettings) -> tuple[Dataset, Ints | None, Ids | None]:
        """The rows, their true labels and their identifiers. A long wait is announced before it starts."""
        session.protect(self.truth, self.ids)
        dataset = session.open(self.sources, self.labels, self.unlabelled, self.skip_bad_rows)
        truth = session.truth(self.truth, dataset, self.unlabelled)
        if slow := slow_warning(dataset.rows.shape, dataset.labels.classes, settings):
            session.warn(slow)
        return dataset, truth, None if self.ids is None else read_ids(self.ids, dataset, session.warn)


class Destinations:
    def __init__(self, session: Session, out: Path | None, reports: Sequence[Path] | None, plot: Path | None) -> None:
        self.table = session.output(out, "--out")
        self.reports = [session.output(path, "--report", (".json",)) for path in reports or ()]
        self.plot = session.optional_output(plot, "--plot", PLOT_FORMATS)
        if self.plot:
            require_plotting()

    def write_report(self, report: Mapping[str, object]) -> None:
        for output in self.reports:
            with output.binary() as file:
                write_json(file, report)
