"""All that a command writes: checked before the work, staged during it, and published together after it.

Of two runs with one output, the later wins whole. A failure, Ctrl-C or SIGTERM leaves all the old files or all the new.
SIGKILL or a power cut between two renames can leave some of each, every one whole.
"""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO

from spr_cli.core.errors import InputError, SprError
from spr_cli.core.runtime.system import STDIN_PATH, Identity, identity, signals_held
from spr_cli.data.linked_files import linked_files
from spr_cli.reports.files.irreplaceable import check_replaceable
from spr_cli.reports.files.targets import FileTarget, Target, find_target


class Output:
    """One destination. Nothing reaches it before `Outputs.publish`, and nothing at all unless it was written."""

    def __init__(self, path: Path | None, option: str, formats: Sequence[str], of_data: bool) -> None:
        self.name = "standard output" if path is None else f"{option} {path}"
        try:
            self.target: Target = find_target(path)
        except OSError as error:
            raise InputError(f"Cannot write {self.name}: {_reason(error)}. Choose another place.") from error
        self.suffix = path.suffix.lower() if path else ""
        self.written = False
        if formats and self.suffix not in formats:
            if self.suffix or isinstance(self.target, FileTarget):
                raise InputError(f"The format of {self.name} is unknown; end its name in {' or '.join(formats)}.")
            self.suffix = formats[0]  # pipes and /dev/stdout have no extension to go by
        self._is_plot, self._of_data = ".png" in formats, of_data
        if not of_data:
            self.check_replaceable()

    @property
    def replaces(self) -> bool:
        return isinstance(self.target, FileTarget) and self.target.path.exists()

    def check_replaceable(self) -> None:
        if isinstance(self.target, FileTarget):
            header = None
            if self._of_data:
                self.target.stage().seek(0)
                header = self.target.stage().readline(1 << 16)
            check_replaceable(self.name, self.target.path, is_plot=self._is_plot, header=header)

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        """A file to write, seek and read: good for `h5py.File(file, "w")`, `np.save` and `savefig`. Do not close it."""
        with self.naming_failures():
            yield self.target.stage()
        self.written = True

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """The same as UTF-8, whatever the locale."""
        with self.binary() as file:
            wrapper = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
            yield wrapper
            wrapper.detach()

    @contextmanager
    def naming_failures(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            raise SprError(f"Cannot write {self.name}: {_reason(error)}. No partial file was left.") from error


class Outputs:
    def __init__(self) -> None:
        self._outputs: list[Output] = []
        self._inputs: dict[Identity, Path] = {}
        self._followed: set[Path] = set()
        self._linked: dict[Identity, Path] = {}

    def claim(self, path: Path | None, option: str, formats: Sequence[str] = (), *, of_data: bool = False) -> Output:
        """Check a destination now. None is standard output. `formats` are the extensions allowed, the default first.

        `of_data` is for a copy of the user's columns, which may look like a sheet until it has been written.
        """
        output = Output(path, option, formats, of_data)
        for other in self._outputs:
            if output.target.identity is not None and output.target.identity == other.target.identity:
                raise InputError(f"{other.name} and {output.name} are the same file; give each its own.")
        self._outputs.append(output)
        self.protect(())
        return output

    def protect(self, inputs: Iterable[Path]) -> None:
        """Refuse any output, claimed before or after, that is one of these files by any name, or is linked by one."""
        self._inputs |= {identity(path): path for path in inputs if os.path.isfile(0 if path == STDIN_PATH else path)}
        if any(output.replaces for output in self._outputs):
            new = [path for path in self._inputs.values() if path not in self._followed and path != STDIN_PATH]
            self._followed.update(new)
            self._linked |= {identity(path): start for path, start in linked_files(new)}
        for output in self._outputs:
            if (place := output.target.identity) in self._inputs or place in self._linked:
                why = "" if place is None or place in self._inputs else f", since {self._linked[place]} links to it"
                raise InputError(f"{output.name} is also an input{why}, and would be overwritten; choose another file.")

    def publish(self) -> None:
        """Do all that can fail for lack of space first, and only then replace any file."""
        written, closed_pipe = [output for output in self._outputs if output.written], None
        for output in sorted(written, key=lambda output: not isinstance(output.target, FileTarget)):
            try:
                with output.naming_failures():
                    output.check_replaceable()  # someone may have saved their answers meanwhile
                    output.target.flush()
            except BrokenPipeError as error:
                closed_pipe = error  # `| head` has read enough, and the files are still wanted
        with signals_held():  # so that a list is not published without its report
            for output in written:
                with output.naming_failures():
                    output.target.commit()
                output.written = False
        if closed_pipe:
            raise closed_pipe

    def close(self) -> None:
        """Drop whatever was not published."""
        for output in self._outputs:
            output.target.close()


def _reason(error: OSError) -> str:
    reason = error.strerror or str(error)
    return reason[:1].lower() + reason[1:]
