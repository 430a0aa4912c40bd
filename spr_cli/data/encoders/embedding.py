"""A column of texts or images, in the place of features.

While a file is opened, the column stands in as an array of numbers, so that labels, identifiers and shards are found
as ever. It is embedded last, once nothing else can be refused, and not at all by a command that needs only labels.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Mask
from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message, option
from spr_cli.core.rows import ArrayRows, Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.checks.finite import NAMED_ROWS, SKIP_THEM
from spr_cli.data.discovery import arrays
from spr_cli.data.discovery.names import as_images, as_texts
from spr_cli.data.formats.container import Container, Entry
from spr_cli.data.formats.detect import open_container
from spr_cli.data.storage.files import CopiedFile, InputFile, StatSignature
from spr_cli.data.storage.layouts import FlatRows
from spr_cli.data.storage.scratch import new_scratch

MODELS = {"text": "sentence-transformers/all-MiniLM-L6-v2", "images": "facebook/dinov2-small"}
ROLES = {"text": arrays.Role("texts", "text", as_texts), "images": arrays.Role("images", "images", as_images)}
FLOAT = np.dtype("<f4")


class Content(NamedTuple):
    """A row's text or image, as bytes. It has none if it has a fault."""

    data: bytes
    fault: str = ""
    name: str = ""  # of an image's file


class Encoder(Protocol):
    digest: str  # changes with anything that would change an embedding

    def read(self, entry: Entry, folder: Path) -> Iterator[list[Content]]:
        """The column, in blocks that fit in memory."""

    def embed(self, contents: Sequence[bytes]) -> Iterator[tuple[int, Floats | str]]:
        """Each one's place, and its embedding or its fault, in any order."""

    def warnings(self) -> list[Message]:
        """What the model may have missed in all that was read."""


@dataclass(frozen=True)
class Embedding:
    """What the user asked for."""

    kind: Literal["text", "images"]
    column: str
    model: str
    skip_bad_rows: bool
    runner: Runner


EMBEDDING: ContextVar[Embedding | None] = ContextVar("embedding", default=None)


@contextmanager
def embedding(asked: Embedding | None) -> Iterator[None]:
    """Applies to the features that are opened within."""
    token = EMBEDDING.set(asked)
    try:
        yield
    finally:
        EMBEDDING.reset(token)


@dataclass(frozen=True)
class Unembedded(ArrayRows):
    """The rows of a stand-in. It is the stand-in's store too."""

    file: InputFile | None = None
    name: str = ""

    def rows(self, entry: Entry) -> Rows:
        return self

    def values(self, entry: Entry) -> Iterator[NDArray[Any]]:
        raise InputError(f"{entry.where} is to be embedded, and can have no other use.")


@contextmanager
def open_for_features(file: InputFile, name: str | None) -> Iterator[tuple[Container, str | None]]:
    """A file, and the name under which to look for its features."""
    if asked := EMBEDDING.get():
        name = name or asked.column or None
    with open_container(file, name) as container:
        if asked:
            entry = arrays.choose_array(container, name, ROLES[asked.kind])
            if entry.numeric or entry.width > 1:
                text = "{where} holds numbers, not {what}; name another column with {name}."
                what = "texts" if asked.kind == "text" else "images or their paths"
                raise InputError.of("not_embeddable", text, where=entry.where, what=what, name=option(asked.kind))
            table = getattr(entry.store, "table", None)
            if asked.kind == "text" and table is not None and table.schema.field(entry.name).type.num_fields:
                # Their other fields may give the label away.
                text = "{where} holds lists or records, not texts; write each row's text in a column of its own."
                raise InputError.of("not_embeddable", text, where=entry.where)
            shape, name = (entry.length, 2), entry.name or None
            store = Unembedded(np.broadcast_to(FLOAT.type(np.nan), shape), file=file, name=entry.name)
            stand_in = Entry(entry.file, entry.name, shape, FLOAT, store)
            container.entries = [stand_in if each.name == entry.name else each for each in container.entries]
        yield container, name


class Embedded(NamedTuple):
    parts: list[Rows]  # NaN in a row that has a fault
    faulty: list[int]
    warnings: list[Message]


def embed(asked: Embedding, parts: Sequence[Rows], needed: Mask | None = None) -> Embedded:
    """The embeddings of stand-ins, in a temporary file. A fault matters only in the rows that are `needed`."""
    from spr_cli.data.encoders.cache import Cache

    encoder, total, stage = _encoder(asked), sum(part.shape[0] for part in parts), f"Embedding {asked.kind}"
    scratch, row, width, faulty, named = new_scratch(stage), 0, 0, list[int](), list[str]()
    with Cache(encoder.digest) as cache:
        for where, first, block in _blocks(encoder, parts, ROLES[asked.kind]):
            asked.runner.progress(stage, row, total)
            results = cache.through(
                [content.data for content in block],
                encoder.embed,
                lambda done, row=row: asked.runner.progress(stage, row + done, total),  # type: ignore[misc]
            )
            vectors = {place: each for place, each in enumerate(results) if not isinstance(each, str)}
            for place in sorted(set(range(len(block))).difference(vectors)):
                faulty.append(row + place)
                if needed is None or needed[row + place]:
                    _, fault, name = block[place]
                    named.append(
                        f"row {first + place} of {where} ({f'{name!r}: ' * bool(name)}{fault or results[place]})"
                    )
            if named and not asked.skip_bad_rows:
                text = "Some rows cannot be embedded: {rows}; {remedy}."
                lost = any(each.fault == "not found" for each in block)
                text += " A relative path starts beside the table, or else in the current folder." * lost
                raise InputError.of("bad_rows", text, rows=_some(named), remedy=SKIP_THEM)
            if vectors:
                width = len(next(iter(vectors.values())))
                blank = np.full(width, np.nan, FLOAT)
                filled = np.array([vectors.get(place, blank) for place in range(len(block))], FLOAT)
                scratch.write(row * blank.nbytes, [filled], stage)
            row += len(block)
    if not width:
        raise InputError.of("bad_rows", "No row can be embedded: {rows}.", rows=_some(named))
    for row in faulty:  # a whole block of them may have come before the width was known
        scratch.write(row * blank.nbytes, [blank], stage)
    file = CopiedFile("the embeddings", Path(), StatSignature(total * blank.nbytes, 0), scratch=scratch)
    starts = np.cumsum([0, *(part.shape[0] for part in parts)]).tolist()
    rows: list[Rows] = [
        FlatRows(file, start * blank.nbytes, (part.shape[0], width), FLOAT)
        for start, part in zip(starts, parts, strict=False)
    ]
    text = "Left out {count:,} row(s) that cannot be embedded: {rows}."
    skipped = [Message("bad_rows_skipped", text, count=len(named), rows=_some(named))] if named else []
    return Embedded(rows, faulty, [*cache.warnings, *skipped, *encoder.warnings()])


def _some(named: Sequence[str]) -> str:
    return ", ".join(named[:NAMED_ROWS]) + " and more" * (len(named) > NAMED_ROWS)


def _encoder(asked: Embedding) -> Encoder:
    if asked.kind == "text":
        from spr_cli.data.encoders.texts import TextEncoder

        return TextEncoder(asked.model, asked.runner)
    from spr_cli.data.encoders.images import ImageEncoder

    return ImageEncoder(asked.model, asked.runner)


def _blocks(encoder: Encoder, parts: Sequence[Rows], role: arrays.Role) -> Iterator[tuple[str, int, list[Content]]]:
    """Each with its column's name, and its first row there."""
    for part in parts:
        assert isinstance(part, Unembedded)
        assert part.file
        with open_container(part.file, part.name or None) as container:
            entry, row = arrays.choose_array(container, part.name or None, role), 0
            for block in encoder.read(entry, part.file.folder):
                yield entry.where, row, block
                row += len(block)
        if row != part.shape[0]:
            raise InputError(f"{entry.where} is incomplete: its size is not the one it states. Write it again.")
