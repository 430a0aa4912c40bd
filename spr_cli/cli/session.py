"""What every command needs around its work: a runner, a voice, and outputs that appear whole or not at all.

    with Session(quiet=quiet, jobs=jobs, memory=memory) as session:
        table = session.output(out, "--out")  # claim outputs first, so that a bad path costs no time
        dataset = session.open(sources, labels, unlabelled, skip_bad_rows)
        result = work(dataset.rows, dataset.labels, session.runner)
        with table.binary() as file:
            write_csv(file, {...})
        session.publish()
        session.say("Done.")

Leaving the block publishes too, unless by an exception: call `publish` first to keep a report and still fail.
"""

import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Self, TypeVar

import numpy as np

from spr_cli.arrays import Ints
from spr_cli.cli import terminal
from spr_cli.cli.app import WORDS
from spr_cli.cli.progress import ProgressLine
from spr_cli.labels import UNLABELLED
from spr_cli.publish.outputs import Output, Outputs
from spr_cli.runtime import limits
from spr_cli.runtime.blas import blas_threads
from spr_cli.runtime.passes import Runner
from spr_cli.sources import Dataset, Features, StoredLabels, Truth, open_dataset, read_truth, source_files

Read = TypeVar("Read", bound=Dataset | Features | StoredLabels | Truth)


class Session:
    def __init__(
        self, quiet: bool = False, jobs: int | None = None, memory: int | None = None, scheduler: str | None = None
    ) -> None:
        self._scheduler = scheduler
        self.quiet = quiet
        self.command = shlex.join(["spr", *WORDS.get()])  # repeats this run
        self.warnings: list[str] = []  # all that were given, for the report
        self.cleanup = ExitStack()  # closed when the command ends, however it ends
        self._outputs = Outputs()
        self._checks: list[Callable[[], None]] = []
        self._line = ProgressLine()
        self._shows_progress = terminal.is_interactive() and not quiet
        self.runner = Runner(jobs or limits.available_cores(), memory or limits.default_memory(), self.progress)

    def __enter__(self) -> Self:
        if self._scheduler is not None:
            from spr_cli.runtime.cluster.runner import on_cluster

            self.runner = self.cleanup.enter_context(on_cluster(self._scheduler, self.runner))
        self.cleanup.callback(self._line.clear)
        self.cleanup.callback(self._outputs.close)
        self.cleanup.enter_context(blas_threads(self.runner.jobs, whole_run=True))  # for the work between passes
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        with self.cleanup:
            if error is None:
                self.publish()

    def output(self, path: Path | None, option: str, formats: Sequence[str] = ()) -> Output:
        """Check a destination; None is standard output. `formats` are the extensions allowed, the default first."""
        return self._outputs.claim(path, option, formats)

    def optional_output(self, path: Path | None, option: str, formats: Sequence[str] = ()) -> Output | None:
        """The same for an option that writes nothing when it is not given."""
        return None if path is None else self.output(path, option, formats)

    def protect(self, *sources: str | Path | None) -> None:
        """Keep the outputs off the files that these sources name, before anything is read."""
        self._outputs.protect(file for source in sources if source for file in source_files(str(source)))

    def open(
        self,
        sources: Sequence[str],
        labels: str | None = None,
        unlabelled: Sequence[str] | None = None,
        skip_bad_rows: bool = False,
    ) -> Dataset:
        self.protect(*sources, labels)
        return self.watch(
            open_dataset(sources, labels=labels, unlabelled=unlabelled, skip_bad_rows=skip_bad_rows, runner=self.runner)
        )

    def truth(self, source: str | None, dataset: Dataset, unlabelled: Sequence[str] | None = None) -> Ints | None:
        """The true labels of the dataset's usable rows, in its codes; UNLABELLED where they are not known."""
        if source is None:
            return None
        codes = self.watch(read_truth(source, dataset, unlabelled=unlabelled)).codes[dataset.index]
        if unknown := np.count_nonzero(codes == UNLABELLED):
            self.warn(f"{unknown:,} of {len(codes):,} labelled rows have no true label, and are not measured.")
        return codes

    def watch(self, read: Read) -> Read:
        """Give an input's warnings, keep the outputs off its files, and publish nothing if they change."""
        self._outputs.protect(read.files)
        self._checks.append(read.check_unchanged)
        self.warn(*getattr(read, "warnings", ()))
        return read

    def publish(self) -> None:
        self._line.clear()
        while self._checks:
            self._checks.pop()()
        self._outputs.publish()

    def progress(self, stage: str, done: int, total: int) -> None:
        if self._shows_progress:
            self._line(stage, done, total)

    def say(self, *lines: str, bold: bool = False) -> None:
        """Lines of the summary, which --quiet leaves out."""
        if not self.quiet:
            self._line.clear()
            terminal.say(*lines, bold=bold)

    def warn(self, *messages: str) -> None:
        for message in messages:
            if message not in self.warnings:
                self.warnings.append(message)
                self._line.clear()
                terminal.warning(message)
