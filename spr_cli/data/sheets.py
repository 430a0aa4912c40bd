"""A sheet that a person filled in."""

from collections.abc import Sequence
from dataclasses import dataclass

from spr_cli.core.errors import InputError
from spr_cli.data.formats.detect import HEAD_BYTES, as_text_file
from spr_cli.data.frames import FrameFile
from spr_cli.data.labels.values import as_text
from spr_cli.data.storage.files import open_file


@dataclass(frozen=True)
class Table:
    """A sheet as a spreadsheet saved it, without its titles and empty lines. Cells have no spaces around them."""

    name: str
    header: tuple[str, ...]  # empty if there is none
    rows: list[tuple[int, list[str]]]  # the line number, from 1, and a cell for each column


def read_table(source: str, columns: Sequence[str] = ()) -> Table:
    """The header and the rows of a CSV or TSV file, however it was saved. `columns` help to find the header."""
    from spr_cli.data.formats.text.layout import find_table

    file = open_file(source)
    if isinstance(file, FrameFile):
        lines = ([as_text(cell).strip() for cell in record.values()] for record in file.table.to_pylist())
        return Table(file.name, tuple(file.table.column_names), [(k, c) for k, c in enumerate(lines, 2) if any(c)])
    head = file.read(0, HEAD_BYTES)
    if not head:
        raise InputError(f"{file.name} is empty; check that it was saved.")
    if head.startswith(b"PK\x03\x04"):
        raise InputError(f"{file.name} is a workbook or an archive; save the sheet as CSV.")
    if head.startswith((b"\x89HDF", b"\x93NUMPY", b"PAR1")):
        raise InputError(f"{file.name} is a data file, not a sheet; give a CSV, such as spr audit draw writes.")
    table, _ = find_table(as_text_file(file, head), columns, ())
    filled = ((line, record) for line, record in table.numbered() if any(map(str.strip, record)))
    rows = [(line, [cell.strip() for cell in table.padded(record)]) for line, record in filled if table.is_row(record)]
    return Table(file.name, table.header.names, rows)
