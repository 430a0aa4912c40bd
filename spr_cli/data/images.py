"""An image's file, as the picture that a person or a model should see."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

# Pillow would hand some other formats to an outside program.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM")
MOST_PIXELS = 1 << 28  # to decode, which takes a gigabyte. A JPEG is scaled down first, so it may have more
MOST_BYTES = 1 << 30
FARTHEST = 10  # median deviations. A value beyond stands for "no data", as -9999 does, or is a hot pixel


class BadImage(Exception):
    """Its text says why, in a few words."""


def image_path(cell: str, folder: Path) -> Path | None:
    """A relative path starts beside the file that lists it, or else in the current folder."""
    return next(filter(os.path.isfile, (folder / cell.strip(), Path(cell.strip()))), None)


def image_bytes(cell: str, folder: Path) -> bytes:
    if (path := image_path(cell, folder)) is None:
        raise BadImage("web addresses are not fetched" if "://" in cell else "not found" if cell.strip() else "empty")
    try:
        if (size := path.stat().st_size) > MOST_BYTES:
            raise BadImage(f"too large, at {size:,} bytes")
        return path.read_bytes()
    except OSError as error:
        raise BadImage(f"cannot be read: {error.strerror}") from error


@contextmanager
def decoding() -> Iterator[None]:
    """Around `decode`, and outside its threads. Pillow's own limit would refuse a large photo before it is scaled."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def decode(data: bytes, side: int) -> Image.Image:
    """Upright, in RGB, and on white where it is transparent. It may be scaled down, but not below `side` pixels."""
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=FORMATS)
        width, height = image.size
        image.draft("RGB", (side, side))
        if image.width * image.height > MOST_PIXELS:
            raise BadImage(f"too large, at {width:,} x {height:,} pixels")
        ImageOps.exif_transpose(image, in_place=True)
        image = _in_eight_bits(image) if image.mode.startswith(("I", "F")) else image
        if not image.has_transparency_data:
            return image if image.mode == "RGB" else image.convert("RGB")
        flat, image = Image.new("RGB", image.size, "white"), image.convert("RGBA")
        flat.paste(image, mask=image)
        return flat
    except BadImage:
        raise
    except Exception as error:  # Pillow's decoders raise errors of many types on a damaged file
        raise BadImage("not readable as an image") from error


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """From black to white over its usual values, where converting would clip nearly all to one of those."""
    values = np.asarray(image, np.float32)
    levels = np.unique(values[np.isfinite(values)]).astype(float)  # "no data" is one, however many pixels have it
    if not len(levels):
        return Image.new("L", image.size)
    deviations = abs(levels - np.median(levels))
    low, high = levels[deviations <= FARTHEST * np.median(deviations)][[0, -1]].tolist()
    scaled = (np.nan_to_num(values, nan=low).clip(low, high) - low) * (255 / (high - low or 1))
    return Image.fromarray(scaled.round().astype(np.uint8))
