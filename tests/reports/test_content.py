"""Images, as the pages embed them."""

import base64
import io
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from spr_cli.core.context import RunContext
from spr_cli.core.runtime.passes import Runner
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
