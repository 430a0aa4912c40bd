"""What a page shows of a row: its texts, and its images, made small and embedded."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from spr_cli.core.context import RunContext
from spr_cli.core.messages import Message
from spr_cli.core.text import printable, shorten
from spr_cli.data.formats.image_folder import SUFFIXES
from spr_cli.data.images import BadImage, decode, decoding, image_bytes, image_path
from spr_cli.data.shown import Shown

LOSSLESS_SIDE = 96  # so small an image is shown enlarged, and JPEG's faults with it
NAMED_IMAGES = 3


@dataclass(frozen=True)
class Content:
    name: str  # of the column
    text: str  # for an image, its path
    image: str = ""  # a data: address
    side: int = 0  # its longer one, in pixels
    problem: str = ""  # why an image cannot be shown


def row_contents(shown: Sequence[Shown], rows: int, side: int, context: RunContext) -> list[list[Content]]:
    """For each row, an item from each column. No image is over `side` pixels wide or high."""
    columns = [list(_images(each, side, context) if _holds_images(each) else _texts(each)) for each in shown]
    for column in columns:
        if missing := [item for item in column if item.problem]:
            text = (
                "{rows:,} of the {total:,} images in {column!r} cannot be shown: {paths}. A relative path is looked "
                "up beside the file that lists it, and then in the current folder."
            )
            paths = ", ".join(f"{shorten(item.text, 200)!r} ({item.problem})" for item in missing[:NAMED_IMAGES])
            paths += ", ..." * (len(missing) > NAMED_IMAGES)
            context.warn(
                Message("images_missing", text, rows=len(missing), total=rows, column=missing[0].name, paths=paths)
            )
    return [[column[row] for column in columns] for row in range(rows)]


def _holds_images(column: Shown) -> bool:
    """Judged by the whole column, so that a text which ends in a file's name stays text."""
    filled = [(cell.strip(), place) for cell, place in zip(column.cells, column.places, strict=True) if cell.strip()]
    return 2 * sum(isinstance(place, bytes) or _names_image(cell, place) for cell, place in filled) > len(filled)


def _names_image(cell: str, folder: Path) -> bool:
    """By its extension or, if it has none, by being a file."""
    return "\n" not in cell and (
        cell.lower().endswith(SUFFIXES) or (not Path(cell).suffix and bool(image_path(cell, folder)))
    )


def _texts(column: Shown) -> Iterator[Content]:
    for cell in column.cells:
        yield Content(printable(column.name), "\n".join(map(printable, cell.strip().expandtabs(4).splitlines())))


def _images(column: Shown, side: int, context: RunContext) -> Iterator[Content]:
    for done, (cell, place) in enumerate(zip(column.cells, column.places, strict=True)):
        context.runner.progress("Reading images", done, len(column.cells))
        yield Content(printable(column.name), printable(cell), *_thumbnail(cell, place, side))


def _thumbnail(cell: str, place: Path | bytes, side: int) -> tuple[str, int, str]:
    """The image's address and longer side, or else the problem."""
    try:
        with decoding():
            image = decode(place if isinstance(place, bytes) else image_bytes(cell, place), side)
    except BadImage as error:
        return "", 0, str(error)
    image.thumbnail((side, side))
    image.info.clear()  # a photo's comments and profile stay out of a page that may be passed on
    kind, packed = "png" if max(image.size) <= LOSSLESS_SIDE else "jpeg", io.BytesIO()
    image.save(packed, kind, quality=80)
    return f"data:image/{kind};base64,{base64.b64encode(packed.getvalue()).decode()}", max(image.size), ""
