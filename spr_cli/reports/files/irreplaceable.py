"""Files that no output replaces, input or not, since no run could make them again."""

import re
from pathlib import Path

from spr_cli.answers.sheets.read import count_answers
from spr_cli.core.errors import InputError

IMAGE = re.compile(r"\.(jpe?g|jfif|png|webp|gif|bmp|tiff?|avif|p[bgnp]m)", re.IGNORECASE)
WORKBOOK = re.compile(r"\.(xls[xmb]?|ods|numbers)", re.IGNORECASE)
END_BYTES = 1 << 20


def check_replaceable(name: str, path: Path, *, is_plot: bool, header: bytes | None = None) -> None:
    """A table that starts with `header` is an earlier copy of data that has true labels, and so no sheet."""
    if not path.is_file() or not path.stat().st_size:
        return
    if WORKBOOK.fullmatch(path.suffix) or (IMAGE.fullmatch(path.suffix) and not is_plot):
        kind = "an image" if IMAGE.fullmatch(path.suffix) else "a workbook"
        raise InputError(f"{name} is {kind}, which would be lost; choose another file.")
    if answers := _answers(path, header):
        raise InputError(f"{name} is a sheet with {answers:,} answers, which would be lost; choose another file.")


def _answers(path: Path, header: bytes | None) -> int:
    try:
        with path.open("rb") as file:
            head = file.read(END_BYTES)
            file.seek(max(path.stat().st_size - END_BYTES, len(head)))
            ends = (head + file.read()).replace(b"\0", b"").lower()
        # A look at the ends spares parsing a list of millions. Sorting can move a header to the foot.
        is_copy = header and head.startswith(header)
        return count_answers(str(path)) if re.search(rb"true.{1,3}label", ends) and not is_copy else 0
    except (InputError, PermissionError):
        return 0
