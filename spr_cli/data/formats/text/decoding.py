"""Text as blocks and lines, whatever its encoding and line ends."""

import codecs
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from spr_cli.core.errors import InputError
from spr_cli.data.checks import size_limits
from spr_cli.data.formats.text.stated import NOTHING, Stated
from spr_cli.data.storage.files import InputFile

BLOCK_CHARACTERS = 1 << 18
MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    # Windows itself reads its five unassigned bytes as Latin-1 does.
    bad = error.object[error.start : error.end]
    return "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in bad), error.end


# A rule and not charset-normalizer, which even with only these candidates takes some short UTF-8 lists (`€5`, `°C`)
# for Windows-1252, and cannot read a file joined from both. Either would rename or split classes in silence.
codecs.register_error("spr-windows-1252", _as_windows)


def detect_encoding(head: bytes, stated: str | None = None) -> str | None:
    """The encoding of a file that starts with these bytes, or None if it is not text. A byte-order mark decides."""
    marked = next((name for mark, name in MARKS if head.startswith(mark)), None)
    if stated:
        return marked or stated
    encoding = marked or "utf-8"
    even, odd = head[::2].count(0), head[1::2].count(0)
    if encoding == "utf-8" and max(even, odd) > len(head) // 8:
        encoding = "utf-16-le" if odd > even else "utf-16-be"
        if not {"\n", "\r"} & set(head.decode(encoding, "ignore")):
            return None
    # A stray one does not make a file binary, but one byte in ten of packed numbers is a control character.
    return None if len(CONTROL.findall(head.decode(encoding, "ignore"))) > len(head) // 500 else encoding


@dataclass(frozen=True)
class TextFile:
    file: InputFile
    encoding: str
    stated: Stated = NOTHING

    def blocks(self, whole_lines: bool = True, skip_lines: int = 0) -> Iterator[str]:
        """The text in pieces, with a line feed for every kind of line end."""
        errors = "spr-windows-1252" if self.encoding == "utf-8" and not self.stated.encoding else "strict"
        with io.TextIOWrapper(self.file.stream(), self.encoding, errors) as stream:
            try:
                list(itertools.islice(stream, skip_lines))
                while block := stream.read(BLOCK_CHARACTERS):
                    cut = whole_lines and not block.endswith("\n")
                    yield self._clean(block + self._rest_of_line(stream) if cut else block)
            except UnicodeError as error:
                text = "{file} is damaged or incomplete, or not {encoding} text; check it, or {option.encoding}."
                fields = {"file": self.file.name, "encoding": self.encoding.upper()}
                raise InputError.of("wrong_encoding", text, **fields) from error

    def _rest_of_line(self, stream: io.TextIOWrapper) -> str:
        rest = stream.readline(size_limits.MAX_CELL_BYTES)
        if len(rest) == size_limits.MAX_CELL_BYTES:
            raise InputError(
                f"{self.file.name} has a line past the limit of {size_limits.MAX_CELL_BYTES:,} characters; "
                "write each row on a line of its own."
            )
        return rest

    def _clean(self, block: str) -> str:
        if "\0" in block:
            raise InputError(f"{self.file.name} is damaged or incomplete: its text has NUL bytes. Write it again.")
        # Files that were joined with cat keep a byte-order mark each, and DOS tools end a file with Ctrl-Z.
        return block.replace("\ufeff", "").removesuffix("\x1a")

    def lines(self) -> Iterator[str]:
        return split_lines(self.blocks())


def is_utf8(file: InputFile) -> bool:
    try:
        with file.stream() as stream:
            return all(codecs.iterdecode(stream, "utf-8"))
    except UnicodeError:
        return False


def split_lines(blocks: Iterable[str]) -> Iterator[str]:
    return itertools.chain.from_iterable(map(io.StringIO, blocks))
