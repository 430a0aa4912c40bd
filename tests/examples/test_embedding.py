"""The examples that make the input file, with the real models, which they download."""

import csv
import io
import itertools
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageDraw

pytestmark = pytest.mark.torch
ROOT = Path(__file__).parents[2]
THINGS = ("sofa", "kettle", "laptop", "lamp", "jacket", "bicycle", "printer", "mattress", "watch", "blender")
REQUESTS = {
    "refund": ("I want my money back for the {}", "Refund the {}, please", "You charged me twice\nfor the {}"),
    "delivery": ("Where is my {}?", "The {} has not arrived", 'When will the courier bring my "{}"?'),
    "repair": ("My {} is broken", "The {} has a crack; can you fix it?", "How do I get the {} repaired?"),
}


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name):
        """As the tutorial does."""
        words = re.search(f"python (examples/{name} .*)", (ROOT / "docs/tutorial.md").read_text("utf-8"))[1].split()
        monkeypatch.setattr(sys, "argv", words)
        runpy.run_path(str(ROOT / words[0]), run_name="__main__")

    return run


def queue_of(outcome):
    assert outcome.status == 0, outcome.stderr
    return list(csv.DictReader(io.StringIO(outcome.stdout)))


def test_from_a_csv_of_texts_to_its_wrong_labels(example, spr):
    pytest.importorskip("sentence_transformers")
    pairs = [(form.format(thing), intent) for intent in REQUESTS for form in REQUESTS[intent] for thing in THINGS]
    wrong = {3: "repair", 40: "refund", 77: "delivery"}
    lines = [(f"{row:04}", text, wrong.get(row, intent)) for row, (text, intent) in enumerate(pairs)]
    with open("tickets.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("ticket_id", "text", "label"), *lines])

    example("embed_texts.py")

    assert [tuple(line.values())[:3] for line in pq.read_table("tickets.parquet").to_pylist()] == lines
    queue = queue_of(spr("review", "tickets.parquet", "--size", 3, "--show", ":text"))
    assert {(line["text"], line["suggested_label"]) for line in queue} == {pairs[row] for row in wrong}


def test_from_a_folder_of_images_to_the_misfiled_ones(example, spr):
    pytest.importorskip("transformers")
    rng, misfiled = np.random.default_rng(0), {("disc", 0): "triangle", ("triangle", 1): "disc"}
    for shape, number in itertools.product(("disc", "triangle"), range(30)):
        image = Image.new("RGB", (64, 64), "white")
        circle, colour = rng.integers([26, 26, 12], [38, 38, 24]).tolist(), tuple(rng.integers(200, size=3).tolist())
        ImageDraw.Draw(image).regular_polygon(circle, 3 if shape == "triangle" else 60, fill=colour)
        folder = Path("photos", misfiled.get((shape, number), shape))
        folder.mkdir(parents=True, exist_ok=True)
        image.save(folder / f"{shape}{number}.png")
    Path("photos/disc/notes.txt").write_text("not an image")

    example("embed_images.py")

    queue = queue_of(spr("review", "photos.parquet", "--size", 2, "--show", ":path"))
    assert {line["path"] for line in queue} == {"photos/triangle/disc0.png", "photos/disc/triangle1.png"}
    assert "warning" not in spr("review", "photos.parquet", "--show", ":path", "--out", "fix.html").stderr.lower()
    assert Path("fix.html").read_text("utf-8").count("data:image/png") == 60
