"""A sheet that a person filled in."""

from collections.abc import Sequence
from dataclasses import dataclass

from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.data.frames import FrameFile
from spr_cli.data.labels.values import as_text
from spr_cli.data.storage.files import open_file
from spr_cli.data.tables.layout import find_layout, is_empty
from spr_cli.data.tables.text import open_text


@dataclass(frozen=True)
class SheetCells:
    """A sheet as a spreadsheet saved it, without its titles and empty lines. Cells have no spaces around them."""

    name: str
    header: tuple[str, ...]  # empty if there is none
    rows: list[tuple[int, list[str]]]  # the line number, from 1, and a cell for each column
    warnings: Sequence[Message] = ()


def read_table(source: str, columns: Sequence[str] = ()) -> SheetCells:
    """The header and the rows of a CSV or TSV file, however it was saved. `columns` help to find the header."""
    file = open_file(source)
    if isinstance(file, FrameFile):
        return _of_frame(file)
    head = file.read(0, 8)
    if not head:
        raise InputError(f"{file.name} is empty; check that it was saved.")
    if head.startswith(b"PK\x03\x04"):
        raise InputError(f"{file.name} is a workbook or an archive; save the sheet as CSV.")
    if head.startswith((b"\x89HDF", b"\x93NUMPY", b"PAR1")):
        raise InputError(f"{file.name} is a data file, not a sheet; give a CSV, such as spr audit draw writes.")
    layout, rows = find_layout(open_text(file), columns), []
    for line, record in layout.numbered():
        layout.check_length(line, record)
        if not is_empty(record) and not layout.is_header(record):
            rows.append((line, [cell.strip() for cell in layout.padded(record)]))
    header = layout.header.names if layout.header.sure or layout.width > 1 else ()
    return SheetCells(file.name, header, rows, layout.text.warnings)


def _of_frame(file: FrameFile) -> SheetCells:
    """Lines are numbered as in the frame's CSV."""
    from spr_cli.data.tables.arrow import open_table

    table = open_table(file, "")
    records = (record for batch in table.batches(table.schema.names) for record in batch.to_pylist())
    lines = enumerate(([as_text(cell).strip() for cell in record.values()] for record in records), 2)
    return SheetCells(file.name, tuple(table.schema.names), [(line, cells) for line, cells in lines if any(cells)])
