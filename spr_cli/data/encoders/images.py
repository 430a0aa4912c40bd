"""Images, prepared and embedded by Transformers."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spr_cli.core.arrays import Floats
from spr_cli.core.messages import Message
from spr_cli.core.runtime.passes import Runner
from spr_cli.core.text import shorten
from spr_cli.data.encoders.embedding import Content
from spr_cli.data.encoders.models import SAFETENSORS, Model, require
from spr_cli.data.formats.container import Entry
from spr_cli.data.images import BadImage, decode, decoding, image_bytes
from spr_cli.data.shown import column_blocks

BLOCK_ROWS = 32
BATCH_IMAGES = 8
SIDE = 4096  # a JPEG of twice this is decoded at a smaller scale. Any other reaches the model's library whole
NARROWEST = 200  # resizing by the shorter side would make a longer strip fill the memory


class ImageEncoder:
    def __init__(self, name: str, runner: Runner) -> None:
        require("images", "Embedding images", "torch", "transformers", "platformdirs")
        model = self._model = Model(name, runner.progress)
        self._runner = runner
        if not model.find(["*processor_config.json"]):
            raise model.refusal("it has no preprocessor_config.json, as a model for images does")
        if not (weights := model.find(SAFETENSORS)):
            raise model.refusal("it has no model.safetensors, and pickles are never loaded")
        with model.blamed():
            model.fetch(weights)
            self.digest = model.digest("images")

    def read(self, entry: Entry, folder: Path) -> Iterator[list[Content]]:
        def content(name: str, data: bytes) -> Content:
            try:
                return Content(data or image_bytes(name, folder), name=shorten(name, 200))
            except BadImage as error:
                return Content(b"", str(error), shorten(name, 200))

        return (list(itertools.starmap(content, block)) for block in column_blocks(entry, BLOCK_ROWS))

    def warnings(self) -> list[Message]:
        return []

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from spr_cli.data.encoders.pytorch import Network, image_processor

        return image_processor(self._model), Network(self._model, self._runner.jobs)

    def embed(self, contents: Sequence[bytes]) -> Iterator[tuple[int, Floats | str]]:
        def prepared(content: bytes) -> Any:
            try:
                image = decode(content, SIDE)
            except BadImage as error:
                return str(error)
            if max(image.size) > NARROWEST * min(image.size):
                return f"too narrow, at {image.width:,} x {image.height:,} pixels"
            return dict(processor([image], return_tensors="np"))

        with self._model.blamed():
            processor, network = self._loaded
            with decoding():
                inputs = list(self._runner.map(prepared, contents))
            yield from ((place, each) for place, each in enumerate(inputs) if isinstance(each, str))
            good = [place for place, each in enumerate(inputs) if not isinstance(each, str)]
            # Some models keep an image's own shape.
            for _, group in itertools.groupby(good, lambda place: inputs[place]["pixel_values"].shape):
                while places := list(itertools.islice(group, BATCH_IMAGES)):
                    batch = {name: np.concatenate([inputs[k][name] for k in places]) for name in inputs[places[0]]}
                    yield from zip(places, network.of_images(batch), strict=True)
