"""What a page shows of a row: its texts, and its images, made small and embedded."""

import base64
import io
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from spr_cli.core.context import RunContext
from spr_cli.core.messages import Message
from spr_cli.core.text import printable, shorten
from spr_cli.data.shown import Shown

# Pillow would hand some other formats to an outside program.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM")
IMAGE_PATH = re.compile(r".+\.(jpe?g|jfif|png|webp|gif|bmp|tiff?|avif|p[bgnp]m)", re.IGNORECASE)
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
    filled = [cell.strip() for cell in column.cells if cell.strip()]
    return 2 * sum(bool(IMAGE_PATH.fullmatch(cell)) for cell in filled) > len(filled)


def _texts(column: Shown) -> Iterator[Content]:
    for cell in column.cells:
        yield Content(printable(column.name), "\n".join(map(printable, cell.strip().expandtabs(4).splitlines())))


def _images(column: Shown, side: int, context: RunContext) -> Iterator[Content]:
    for done, (cell, folder) in enumerate(zip(column.cells, column.folders, strict=True)):
        context.runner.progress("Embedding images", done, len(column.cells))
        yield Content(printable(column.name), printable(cell), *_embedded(cell.strip(), folder, side))


def _embedded(cell: str, folder: Path, side: int) -> tuple[str, int, str]:
    """The image's address and longer side, or else the problem."""
    path = next(filter(os.path.isfile, (folder / cell, Path(cell))), None)
    if path is None:
        return "", 0, "web addresses are not fetched" if "://" in cell else "not found"
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as image:
            return *_thumbnail(image, side), ""
    except Exception:  # Pillow's decoders raise errors of many types on a damaged file
        return "", 0, "not readable as an image"


def _thumbnail(image: Image.Image, side: int) -> tuple[str, int]:
    image.draft("RGB", (side, side))
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # over 8 bits a pixel, which converting would clip to white
        values = np.nan_to_num(np.asarray(image, np.float32))
        image = Image.fromarray(((values - values.min()) * (255 / (np.ptp(values) or 1))).round().astype(np.uint8))
    image = image.convert("RGBA")
    image.thumbnail((side, side))
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image)
    kind, packed = "png" if max(flat.size) <= LOSSLESS_SIDE else "jpeg", io.BytesIO()
    flat.save(packed, kind, quality=80)
    return f"data:image/{kind};base64,{base64.b64encode(packed.getvalue()).decode()}", max(flat.size)
