"""One call of a command: its options, its inputs, and outputs that appear whole or not at all."""

import inspect
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol, TypeVar

from spr_cli.api import sources
from spr_cli.api.conflicts import check_target
from spr_cli.api.kinds import FILE, SHEET, SOURCE
from spr_cli.api.options import Option
from spr_cli.core.context import RunContext
from spr_cli.core.errors import InputError, SprError, SprWarning
from spr_cli.core.messages import Message, as_keyword
from spr_cli.core.runtime import limits
from spr_cli.core.runtime.blas import blas_threads
from spr_cli.core.runtime.passes import Runner
from spr_cli.core.text import printable
from spr_cli.data import source_files
from spr_cli.data.tables.text import Stated, stating
from spr_cli.reports.files.outputs import Output, Outputs
from spr_cli.reports.json_report import write_json
from spr_cli.reports.plots.figures import require_plotting
from spr_cli.reports.summaries import Summary
from spr_cli.targets.target import wanting


class Front:
    """How a call reaches its user. This one is Python's, and the command line has a subclass."""

    command = "a function of spr_cli"  # for reports
    spell = staticmethod(as_keyword)

    @property
    def attended(self) -> bool:
        """Whether someone is there to answer: at a terminal, or in a notebook."""
        shell = sys.modules["IPython"].get_ipython() if "ipykernel" in sys.modules else None
        takes_input = getattr(
            getattr(shell, "kernel", None), "_allow_stdin", False
        )  # not where a job runs the notebook
        return bool(takes_input) or bool(sys.stderr and sys.stderr.isatty())

    def warn(self, message: Message) -> None:
        """At the line that called into this package."""
        frame, level = inspect.currentframe(), 1
        while frame and frame.f_globals.get("__name__", "").startswith("spr_cli."):
            frame, level = frame.f_back, level + 1
        warnings.warn(SprWarning(message), stacklevel=level)

    def progress(self, stage: str, done: int, total: int) -> None:
        pass

    def say(self, *lines: str) -> None:
        """What the user asked to see, and would otherwise find nowhere. In Python that is in the result."""

    def tell(self, *lines: str) -> None:
        """What the user must know before the call can end. A notebook shows standard output as it comes."""
        file = sys.stdout if "ipykernel" in sys.modules else sys.stderr
        print(*map(printable, lines), sep="\n", file=file, flush=True)

    def pause(self) -> None:
        """Before something else is written to the screen."""


class Input(Protocol):
    @property
    def files(self) -> Sequence[Any]: ...
    @property
    def warnings(self) -> Sequence[Message]: ...
    def check_unchanged(self) -> None: ...


Read = TypeVar("Read", bound=Input)


class Call(RunContext):
    """`options` are those that were given, checked. Each that may be repeated is a list."""

    def __init__(self, name: str, options: dict[str, Any], declared: Mapping[str, Option], front: Front) -> None:
        jobs, memory = options.get("jobs", limits.available_cores()), options.get("memory", limits.default_memory())
        super().__init__(Runner(jobs, memory, front.progress), options.get("seed", 0))
        self.name, self.options, self.declared, self.front = name, options, declared, front
        self.summary: Callable[[], Summary] = Summary
        self.findings: Sequence[str] = ()  # for `Front.say`, even if the reader of the output has gone
        self._outputs, self._claimed = Outputs(), dict[str, list[Output]]()
        self._checks: list[Callable[[], None]] = []
        self._sources: dict[str, list[str]] = {}

    def begin(self, stack: ExitStack) -> None:
        """Try every output first, so that a bad path costs no time."""
        get = self.options.get
        stack.callback(self.front.pause)
        stack.callback(self._outputs.close)
        for name in sorted(self._given(FILE), key=lambda name: name != "out"):
            declared, flag = self.declared[name], self.front.spell(name)
            of_data = ".jsonl" in declared.formats
            self._claimed[name] = [
                self._outputs.claim(to, flag, declared.formats, of_data=of_data) for to in self.all(name)
            ]
        if "plot" in self.options:
            require_plotting()
        paths = filter(sources.is_path, (each for name in self._given(SOURCE, SHEET) for each in self.all(name)))
        self._outputs.protect(file for path in paths for file in source_files(os.fspath(path)))
        if "scheduler" in self.options:
            from spr_cli.core.runtime.cluster.runner import on_cluster

            self.runner = stack.enter_context(on_cluster(self.options["scheduler"], self.runner))
        stack.enter_context(blas_threads(self.runner.jobs))  # for the work between passes
        stack.enter_context(stating(Stated(get("delimiter"), get("encoding"), get("decimal"), self.runner.jobs)))
        stack.enter_context(wanting(get("target"), get("tolerance")))

    def _given(self, *kinds: object) -> list[str]:
        return [name for name in self.options if self.declared[name].kind in kinds]

    def all(self, name: str) -> list[Any]:
        """An option's values, however many it takes."""
        if name not in self.options:
            return []
        return list(self.options[name]) if self.declared[name].many else [self.options[name]]

    def sources(self, name: str) -> list[str]:
        if name not in self._sources:
            self._sources[name] = [sources.source(name, value) for value in self.all(name)]
        return self._sources[name]

    def source(self, name: str) -> str | None:
        return next(iter(self.sources(name)), None)

    def sheets(self, name: str) -> list[Any]:
        index = sources.pandas_index(*self.all("features") or self.all("labels"))
        return [sources.sheet(name, value, index) for value in self.all(name)]

    def watch(self, read: Read) -> Read:
        """Give an input's warnings, keep the outputs off its files, and publish nothing if they change."""
        if hasattr(read, "target"):  # the data may have settled it
            check_target(self.name, self.options, read.target.kind)
        self._outputs.protect(read.files)
        self._checks.append(read.check_unchanged)
        self.warn(*read.warnings)
        return read

    def protect(self, path: Path) -> None:
        """Keep the outputs off a file that may not exist yet."""
        self._outputs.protect([path])
        if any(os.path.realpath(each) == os.path.realpath(path) for name in self._claimed for each in self.all(name)):
            raise InputError(f"{path} is also an output, and would be overwritten; choose another file.")

    def outputs(self, name: str) -> list[Output]:
        return self._claimed.get(name, [])

    def output(self, name: str = "out") -> Output | None:
        return next(iter(self.outputs(name)), None)

    def write_reports(self, report: Callable[[], Mapping[str, object]], name: str = "report") -> None:
        """As JSON, with what every report says of its run."""
        for output in self.outputs(name):
            if name != "report" or output.suffix == ".json":
                figures, kinds = report(), [warning.kind for warning in self.warnings]
                about = {"warnings": self.warnings, "warning_kinds": kinds, "command": self.front.command}
                with output.binary() as file:
                    write_json(file, {**figures, **about})

    def inputs(self) -> dict[str, object]:
        """For a report: the sources as they were given."""
        found: dict[str, Any] = {}
        for name, declared in self.declared.items():
            if declared.kind in (SOURCE, SHEET):
                each = [str(value) if sources.is_path(value) else f"<{name}>" for value in self.all(name)]
                several = declared.many and (name != "verified" or len(each) > 1)
                found["sources" if name == "features" else name] = None if not each else each if several else each[0]
        return found | {"unlabelled": self.options.get("unlabelled"), "skip_bad_rows": "skip_bad_rows" in self.options}

    def publish(self) -> None:
        self.front.pause()
        while self._checks:
            self._checks.pop()()
        self._outputs.publish()

    def stop_at(self, failure: SprError | None) -> None:
        """A run that gives no result publishes the reports written so far, and fails."""
        if failure:
            self.publish()
            raise failure

    def show(self, warning: Message) -> None:
        self.front.warn(warning)
