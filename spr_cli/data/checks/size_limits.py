"""The stated limits on an input. Past them it is refused before anything large is allocated."""

from spr_cli.core.errors import InputError

MAX_ROWS = 2**31 - 1  # row numbers are kept as int32
MAX_COLUMNS = 32_768
MAX_CLASSES = 100_000
MAX_LABEL_LENGTH = 1_000
MAX_CELL_BYTES = 1 << 22  # one cell or line of text, which may hold a whole embedding
MAX_HEADER_BYTES = 1 << 24


class NoRows(InputError):
    """An error for a whole input, and only a warning for one shard of several. Its field `where` tells which."""


def check_rows(where: str, rows: int) -> None:
    if not rows:
        raise NoRows.of("no_rows", "{where} has no rows; check the job that wrote it.", where=where)
    if rows > MAX_ROWS:
        raise InputError(f"{where} claims {rows:,} rows, past the limit of {MAX_ROWS:,}; run on a part at a time.")


def check_shape(where: str, rows: int, columns: int) -> None:
    check_rows(where, rows)
    if not columns:
        raise InputError(f"{where} has no columns; check the job that wrote it.")
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{where} has {columns:,} values a row, past the limit of {MAX_COLUMNS:,} columns; "
            "pool or project the features first."
        )
