"""A sheet that a person filled in."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from spr_cli.errors import InputError
from spr_cli.sources.formats.detect import HEAD_BYTES, as_text_file
from spr_cli.sources.storage.files import open_file

if TYPE_CHECKING:
    from spr_cli.sources.formats.text import Table


def read_table(source: str, columns: Sequence[str] = ()) -> "Table":
    """The header and the rows of a CSV or TSV file, however it was saved. `columns` help to find the header."""
    from spr_cli.sources.formats.text import read_sheet

    file = open_file(source)
    head = file.read(0, HEAD_BYTES)
    if not head:
        raise InputError(f"{file.name} is empty; check that it was saved.")
    if head.startswith(b"PK\x03\x04"):
        raise InputError(f"{file.name} is a workbook or an archive; save the sheet as CSV.")
    if head.startswith((b"\x89HDF", b"\x93NUMPY", b"PAR1")):
        raise InputError(f"{file.name} is a data file, not a sheet; give a CSV, such as spr audit draw writes.")
    return read_sheet(as_text_file(file, head), columns)
