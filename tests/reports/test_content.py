"""Images, as the pages embed them."""

import base64
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from spr_cli.core.context import RunContext
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import images
from spr_cli.data.shown import Shown
from spr_cli.reports.html.content import row_contents


def contents(folder, *cells):
    context = RunContext(Runner())
    rows = row_contents([Shown("path", list(cells), [folder] * len(cells))], len(cells), 100, context)
    return [item for (item,) in rows], context.warnings


def decoded(item):
    return Image.open(io.BytesIO(base64.b64decode(item.image.partition(",")[2])))


def test_images_are_small_upright_and_visible(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (2000, 1000), "red").save(tmp_path / "turned.JPG", exif=exif)
    Image.new("RGBA", (8, 8)).save(tmp_path / "clear.png")
    Image.fromarray(np.array([[1000, 2000, 6000]], np.uint16)).save(tmp_path / "deep.tif")
    items, warnings = contents(tmp_path, "turned.JPG", "clear.png", str(tmp_path / "deep.tif"))
    turned, clear, deep = map(decoded, items)
    assert (turned.size, clear.getpixel((0, 0)), warnings) == ((50, 100), (255, 255, 255), [])
    assert np.asarray(deep)[0, :, 0].tolist() == [0, 51, 255]


@pytest.mark.parametrize("gap", [np.nan, np.inf, -np.inf, -9999, np.finfo(np.float32).min, 1e20])
@pytest.mark.parametrize("count", [1, 40])
def test_pixels_with_no_data_leave_the_others_visible(tmp_path, gap, count):
    Image.fromarray(np.array([[300, 301, 302, 305, *[gap] * count]], np.float32)).save(tmp_path / "height.tif")
    (item,), _ = contents(tmp_path, "height.tif")
    assert np.asarray(decoded(item))[0, :4, 0].tolist() == [0, 51, 102, 255]


def test_a_very_large_photo_is_shown_or_called_too_large(tmp_path, monkeypatch):
    """With both limits, Pillow's and ours, scaled down."""
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10_000)
    monkeypatch.setattr(images, "MOST_PIXELS", 100_000)
    for name, size in {"photo.jpg": (1600, 1200), "scan.tif": (300, 300), "scan.png": (1600, 1200)}.items():
        Image.new("L", size, 200).save(tmp_path / name)
    (photo, scan, larger), _ = contents(tmp_path, "photo.jpg", "scan.tif", "scan.png")
    assert (decoded(photo).size, decoded(scan).size) == ((100, 75), (100, 100))
    assert (larger.problem, Image.MAX_IMAGE_PIXELS) == ("too large, at 1,600 x 1,200 pixels", 10_000)


def test_a_file_with_no_extension_is_shown_without_its_comments(tmp_path):
    Image.new("RGB", (200, 200)).save(tmp_path / "0af3", "jpeg", comment="taken at home")
    (item,), _ = contents(tmp_path, "0af3")
    assert "comment" not in decoded(item).info


def test_a_path_starts_beside_its_file_and_then_in_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    for name, shade in {"data/both.png": 1, "both.png": 2, "here.png": 3}.items():
        Image.new("L", (1, 1), shade).save(name)
    items, _ = contents(Path("data"), "both.png", "here.png")
    assert [decoded(item).getpixel((0, 0))[0] for item in items] == [1, 3]


def test_an_image_that_cannot_be_shown_is_named(tmp_path):
    (tmp_path / "broken.png").write_text("no image")
    items, (warning,) = contents(tmp_path, "gone.png", "broken.png", "s3://bucket/a.png", "nul\0.png")
    assert [item.problem for item in items] == [
        "not found",
        "not readable as an image",
        "web addresses are not fetched",
        "not found",
    ]
    assert warning.startswith("4 of the 4 images in 'path' cannot be shown: 'gone.png' (not found), 'broken.png'")


def test_a_text_that_ends_like_a_path_stays_text(tmp_path):
    items, warnings = contents(tmp_path, "see error.png", "hello", "two\r\nlines")
    assert [(item.text, item.problem) for item in items] == [("see error.png", ""), ("hello", ""), ("two\nlines", "")]
    assert not warnings
