"""What every command needs around its work: a runner, a voice, and outputs that appear whole or not at all.

A command claims its outputs first, so that a bad path costs no time. Leaving the block publishes them, unless by an
exception: call `publish` first to keep a report and still fail.
"""

import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Self, TypeVar

from spr_cli.cli import terminal
from spr_cli.cli.app import WORDS
from spr_cli.cli.options import Data, Resources
from spr_cli.cli.progress import ProgressLine
from spr_cli.core.arrays import Ids
from spr_cli.core.errors import InputError, SprError
from spr_cli.core.messages import Message
from spr_cli.core.runtime import limits
from spr_cli.core.runtime.blas import blas_threads
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import Dataset, Features, StoredLabels, Truth, open_dataset, read_ids, read_truth, source_files
from spr_cli.data.probabilities import Probabilities
from spr_cli.reports.files.outputs import Output, Outputs
from spr_cli.reports.json_report import write_json
from spr_cli.runs.context import RunContext

Read = TypeVar("Read", bound=Dataset | Features | StoredLabels | Truth | Probabilities)


class Session(RunContext):
    def __init__(self, resources: Resources, seed: int = 0, scheduler: str | None = None) -> None:
        jobs, memory = resources.jobs or limits.available_cores(), resources.memory or limits.default_memory()
        super().__init__(Runner(jobs, memory, self.progress), seed)
        self.quiet = resources.quiet
        self.command = shlex.join(["spr", *WORDS.get()])  # repeats this run
        self._scheduler = scheduler
        self._cleanup = ExitStack()
        self._outputs = Outputs()
        self._checks: list[Callable[[], None]] = []
        self._line = ProgressLine()
        self._shows_progress = terminal.is_interactive() and not self.quiet

    def __enter__(self) -> Self:
        if self._scheduler is not None:
            from spr_cli.core.runtime.cluster.runner import on_cluster

            self.runner = self._cleanup.enter_context(on_cluster(self._scheduler, self.runner))
        self._cleanup.callback(self._line.clear)
        self._cleanup.callback(self._outputs.close)
        self._cleanup.enter_context(blas_threads(self.runner.jobs))  # for the work between passes
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        with self._cleanup:
            if error is None:
                self.publish()

    def output(
        self, path: Path | None, option: str = "--out", formats: Sequence[str] = (), *, of_data: bool = False
    ) -> Output:
        """Check a destination; None is standard output. `formats` are the extensions allowed, the default first."""
        return self._outputs.claim(path, option, formats, of_data=of_data)

    def optional_output(self, path: Path | None, option: str, formats: Sequence[str] = ()) -> Output | None:
        """The same for an option that writes nothing when it is not given."""
        return None if path is None else self.output(path, option, formats)

    def reports(self, paths: Sequence[Path] | None, formats: Sequence[str] = (".json",)) -> list[Output]:
        return [self.output(path, "--report", formats) for path in paths or ()]

    def plot(self, path: Path | None) -> Output | None:
        if path is None:
            return None
        from spr_cli.reports.plots.figures import PLOT_FORMATS, require_plotting

        require_plotting()
        return self.output(path, "--plot", PLOT_FORMATS)

    def write_reports(self, outputs: Sequence[Output], report: Mapping[str, object]) -> None:
        """As JSON, with what every report says of its run."""
        kinds = [warning.kind for warning in self.warnings]
        for output in outputs:
            with output.binary() as file:
                write_json(file, {**report, "warnings": self.warnings, "warning_kinds": kinds, "command": self.command})

    def protect(self, *sources: str | Path | None) -> None:
        """Keep the outputs off the files that these sources name, before anything is read."""
        self._outputs.protect(file for source in sources if source for file in source_files(str(source)))

    def open(self, data: Data, *others: str | None, ids: str | None = None, votes: str | None = None) -> Dataset:
        """`others` are the sources that will be read after it. With `votes`, the labels are their consensus."""
        self.protect(*data.sources, data.labels, ids, votes, *others)
        if votes is not None:
            from spr_cli.runs.votes import open_consensus

            if data.labels is not None:
                raise InputError("--votes takes the place of --labels; give only one of them.")
            options = {"unlabelled": data.unlabelled, "skip_bad_rows": data.skip_bad_rows, "ids": ids}
            return self.watch(open_consensus(data.sources, votes, self.runner, **options))
        return self.watch(open_dataset(**vars(data), ids=ids, runner=self.runner))

    def truth(self, source: str | None, dataset: Dataset, data: Data) -> Truth | None:
        return None if source is None else self.watch(read_truth(source, dataset, unlabelled=data.unlabelled))

    def ids(self, source: str | None, rows: Dataset | StoredLabels) -> Ids | None:
        known = (rows.given if isinstance(rows, Dataset) else rows).ids
        return read_ids(source, rows, self.warn) if source is not None and known is None else known

    def watch(self, read: Read) -> Read:
        """Give an input's warnings, keep the outputs off its files, and publish nothing if they change."""
        self._outputs.protect(read.files)
        self._checks.append(read.check_unchanged)
        self.warn(*read.warnings)
        return read

    def publish(self) -> None:
        self._line.clear()
        while self._checks:
            self._checks.pop()()
        self._outputs.publish()

    def stop_at(self, failure: SprError | None) -> None:
        """A run that gives no result publishes the reports written so far, and fails."""
        if failure:
            self.publish()
            raise failure

    def progress(self, stage: str, done: int, total: int) -> None:
        if self._shows_progress:
            self._line(stage, done, total)

    def say(self, *lines: str, bold: bool = False) -> None:
        """Lines of the summary, which --quiet leaves out."""
        if not self.quiet:
            self._line.clear()
            terminal.say(*lines, bold=bold)

    def show(self, warning: Message) -> None:
        self._line.clear()
        terminal.warning(warning)
