"""A text file as UTF-8, by ranges of its stored bytes, whatever its encoding and line ends."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import lru_cache

from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.data.checks import size_limits
from spr_cli.data.formats import refusals
from spr_cli.data.storage.files import InputFile

BLOCK_BYTES = 1 << 22
HEAD_BYTES = 1 << 14
UNICODE = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
# UTF-8's accents and quotes. A file that has these beside Windows-1252 was joined from two, and would split classes.
UTF8_AMONG_OTHERS = re.compile(rb"\xc3[\x80-\xbf]|\xc2[\xa0-\xbf]|\xe2[\x80-\x82][\x80-\xbf]")
BARE = "A file of bare numbers needs a header: load it with numpy.fromfile, reshape it, and save it with numpy.save."


@dataclass(frozen=True)
class Stated:
    """What the user has said about a run's text files, in place of the readers' guesses."""

    delimiter: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    jobs: int = field(default=1, compare=False)  # threads that may look through a file as it is opened


STATED = ContextVar("stated", default=Stated())  # noqa: B039 (it is frozen)


@contextmanager
def stating(stated: Stated) -> Iterator[None]:
    """Applies to the files that are opened within. Each keeps it, and takes it along to a cluster's workers."""
    token = STATED.set(stated)
    try:
        yield
    finally:
        STATED.reset(token)


@dataclass(frozen=True)
class TextFile:
    file: InputFile
    encoding: str
    stated: Stated

    @property
    def warnings(self) -> list[Message]:
        if self.encoding == "utf-8" or self.stated.encoding:
            return []
        text = "Read {file} as {name} text; if its names come out garbled, give {option.encoding}."
        name = "Windows-1252" if self.encoding == "cp1252" else self.encoding[:6].upper()
        return [Message("encoding_detected", text, file=self.file.name, name=name)]

    def read(self, start: int, stop: int) -> bytes:
        """The whole lines that are stored from `start` to `stop`."""
        block = self.file.read(start, stop - start)
        if self.encoding != "utf-8" or not block.isascii():
            if self.encoding == "cp1252" and not self.stated.encoding and UTF8_AMONG_OTHERS.search(block):
                text = "{file} mixes UTF-8 with another encoding; save it as UTF-8, or give {option.encoding}."
                raise InputError.of("wrong_encoding", text, file=self.file.name)
            try:
                # Files that were joined with cat keep a byte-order mark each.
                block = block.decode(self.encoding).lstrip("\ufeff").replace("\n\ufeff", "\n").encode()
            except UnicodeError as error:
                text = "{file} is damaged or incomplete, or not {name} text; check it, or give {option.encoding}."
                raise InputError.of("wrong_encoding", text, file=self.file.name, name=self.encoding.upper()) from error
        if b"\0" in block:
            raise InputError(f"{self.file.name} is damaged or incomplete: its text has NUL bytes. Write it again.")
        return block.removesuffix(b"\x1a")  # with which DOS tools end a file

    def line_end(self, position: int) -> int:
        """Where the line that holds a position ends."""
        feed, back = (mark.encode(self.encoding).removeprefix("".encode(self.encoding)) for mark in "\n\r")
        end, position = (
            re.compile(b"(?s)%b%b|%b|%b(?=.{%d})" % (back, feed, feed, back, len(feed))),
            position - position % len(feed),
        )
        for size in (1 << 10, 1 << 16, size_limits.MAX_CELL_BYTES):
            for found in end.finditer(self.file.read(position, size)):
                if not found.start() % len(feed):
                    return position + found.end()
            if position + size >= self.file.size:
                return self.file.size
        raise InputError(
            f"{self.file.name} has a line past the limit of {size_limits.MAX_CELL_BYTES:,} bytes; "
            "write each row on a line of its own."
        )

    def spans(self, size: int = 0) -> Iterator[tuple[int, int]]:
        start = 0
        while start < self.file.size:
            stop = self.line_end(start + (size or BLOCK_BYTES))
            yield start, stop
            start = stop

    def lines(self) -> Iterator[str]:
        """With a line feed for every kind of line end."""
        for span in self.spans(1 << 16):
            yield from io.StringIO(self.read(*span).decode(), newline=None)

    def line_at(self, position: int) -> int:
        return 1 + sum(len(self.read(a, min(b, position)).splitlines()) for a, b in self.spans() if a < position)

    def head(self, size: int = HEAD_BYTES) -> str:
        return self.file.read(0, size).decode(self.encoding, "ignore").lstrip("\ufeff")


def _detect(file: InputFile) -> str | None:
    """Judged where the file first departs from ASCII, which may be far down. None if it is not text."""
    blocks = (file.read(start, BLOCK_BYTES + HEAD_BYTES) for start in range(0, file.size, BLOCK_BYTES))
    if b"\0" in (sample := file.read(0, HEAD_BYTES)):
        pass  # UTF-16, UTF-32, or no text
    elif block := next((block for block in blocks if not block.isascii()), None):
        first = len(block) - len(block.lstrip(bytes(range(128))))
        sample = block[max(first - 256, 0) : first + HEAD_BYTES]
    else:
        return "utf-8"
    import chardet

    return chardet.detect(sample.removesuffix(b"\x1a"), include_encodings=[*UNICODE, "cp1252"])["encoding"]


_detect_once = lru_cache(maxsize=8)(_detect)


def open_text(file: InputFile) -> TextFile:
    """All text is opened here. A byte-order mark counts for more than what the user stated."""
    head, stated = file.read(0, 4096), STATED.get()
    detect = _detect_once if file.on_disk else _detect  # a cache would keep a pipe's copy on the disk
    if reason := refusals.refusal(file.name, head):
        raise InputError(reason)
    # Our own sheets and tables start so, and the options are not meant for them. A spreadsheet may have recoded one.
    if head.startswith(b"row,"):
        stated = replace(stated, delimiter=None, encoding=None if detect(file) == "utf-8" else stated.encoding)
    marked = next((name for name in UNICODE if head.startswith("\ufeff".encode(name))), None)
    if encoding := marked or stated.encoding or detect(file):
        return TextFile(file, codecs.lookup(encoding).name.removesuffix("-sig"), stated)
    if not any(head[:8]):
        raise InputError(f"{file.name} starts with zeros: it was never written, or is a bare array. {BARE}")
    text = (
        "{file} is not HDF5, NPY, NPZ, safetensors, Parquet, Arrow, MATLAB or text. "
        "If it is text, give {option.encoding}. {bare}"
    )
    raise InputError.of("unknown_format", text, file=file.name, bare=BARE)
