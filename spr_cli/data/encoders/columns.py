"""An ordinary table as features: numbers with their gaps filled, a dummy for each category, and the parts of dates.

The encoding is learnt from a sample of all the shards, and no label has a say in it. Each file is then decoded once, to
one number a cell, and the dummies are made as blocks are read.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.core.rows import ArrayRows, Rows, take
from spr_cli.data.discovery import names
from spr_cli.data.discovery.columns import no_features
from spr_cli.data.encoders.cells import as_days, as_numbers, as_text, date_format, distinct, level, unit_of
from spr_cli.data.formats.container import Cells, is_index
from spr_cli.data.frames import FrameFile
from spr_cli.data.storage.decoded import DecodedStream
from spr_cli.data.storage.layouts import FlatRows, join
from spr_cli.data.tables.values import from_numpy, from_objects, to_numpy
from spr_cli.data.tables.values import take as take_cells

SAMPLE_ROWS = 1 << 15
FEWEST_ROWS = 4  # of a category, or of a column's gaps, to have a dummy
MOST_DUMMIES = 512  # in all; the commonest categories get them
FEW_VALUES = 32  # numbers among words are then categories, as in 0, 1, 2 and 3+
STRAYS = 0.05  # of a column of numbers or dates may be neither
GAP_WORDS = 3  # more different words among numbers are no spellings of a missing one
DRIFT = 0.25  # of a column's cells: so many more unusable ones than earlier rows had are worth a warning
SENTENCE = 5  # words
NUMBER, CATEGORY, DATE = "number", "category", "date"
FREE_TEXT = "free text"


@dataclass(frozen=True)
class Column:
    name: str
    kind: str  # NUMBER, CATEGORY or DATE; or else why it is left out
    levels: tuple[str, ...] = ()  # the categories that have a dummy. The missing one is empty
    fill: float = 0  # the median, which stands in for a missing number or date
    gaps: float = 0  # the share of missing cells
    rare: float = 0  # the share of cells whose category has no dummy
    flagged: bool = False  # it has a dummy for them
    form: str = ""  # of a date
    unit: str = ""  # that follows a number
    timed: bool = False  # its dates have a time of day
    values: float = math.inf  # how many different ones
    whole: bool = False

    @property
    def used(self) -> bool:
        return self.kind in (NUMBER, CATEGORY, DATE)

    @property
    def features(self) -> list[str]:
        if self.kind == CATEGORY:
            return [f"{self.name}={each}" for each in self.levels]
        parts = ["month", "weekday", *["hour"] * self.timed] * (self.kind == DATE)
        return [self.name, *(f"{self.name}:{part}" for part in parts), *[f"{self.name}="] * self.flagged]

    def decoded(self, column: Any, cells: Cells, row: int) -> Floats:
        """A number for each cell: its value, its day, or the place of its category. NaN where it has none."""
        if self.kind == CATEGORY:
            (found, places), codes = distinct(as_text(column)), {each: k for k, each in enumerate(self.levels)}
            return np.array([codes.get(level(cell), np.nan) for cell in found], float)[places]
        if self.kind == DATE:
            texts = as_text(column)  # another file may write its dates in ISO's way, as typed ones are
            days = as_days(texts, self.form)
            return np.where(np.isnan(days), as_days(texts, "%Y-%m-%d"), days) if np.isnan(days).any() else days
        values, doubt = as_numbers(column, cells.decimal, cells.stated, self.unit)
        if doubt:
            raise cells.table.refusal(doubt, row)
        return values

    def expand(self, values: Floats, into: Floats) -> None:
        gaps = np.isnan(values)
        if self.kind == CATEGORY:
            into[np.flatnonzero(~gaps), values[~gaps].astype(np.intp)] = 1
            return
        into[:, 0] = values = np.where(gaps, self.fill, values)
        if self.kind == DATE:
            days = np.floor(values).astype(np.int64)
            into[:, 1], into[:, 2] = days.astype("M8[D]").astype("M8[M]").astype(np.int64) % 12 + 1, (days + 3) % 7
            if self.timed:
                into[:, 3] = 24 * (values - days)
        if self.flagged:
            into[:, -1] = gaps

    def contracted(self, features: Floats) -> Floats:
        """A number for each cell again. NaN where its features show it to be missing, or show no category."""
        if self.kind == CATEGORY:
            return np.where(features @ list(map(bool, self.levels)), features.argmax(axis=1), np.nan)
        return np.where(self.flagged * features[:, -1], np.nan, features[:, 0])


@dataclass(frozen=True)
class Encoding:
    columns: tuple[Column, ...]  # with those that are left out

    @cached_property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.used]

    @cached_property
    def features(self) -> tuple[str, ...]:
        return tuple(name for column in self.used for name in column.features)

    @cached_property
    def sources(self) -> Ints:
        """For each feature, its column among the used ones."""
        return np.repeat(np.arange(len(self.used)), [len(column.features) for column in self.used])

    @cached_property
    def mixed(self) -> bool:
        """Otherwise it is a table of measurements, like any array."""
        return any(column.kind != NUMBER or column.gaps or column.whole for column in self.used)

    @property
    def combinations(self) -> float:
        """How many different rows the columns' values allow."""
        return math.prod(float(column.values) for column in self.used)

    def __call__(self, decoded: Floats) -> Floats:
        block = np.zeros(
            (len(decoded), len(self.features)), np.float32 if any(c.levels for c in self.used) else np.float64
        )
        edges = self.sources.searchsorted(np.arange(len(self.used) + 1))
        with np.errstate(over="ignore"):
            for k, column in enumerate(self.used):
                column.expand(decoded[:, k], block[:, edges[k] : edges[k + 1]])
        return block

    def rows(self, cells: Cells) -> "EncodedRows":
        """Columns go by their names, so another file may have them in any order."""
        table, width = cells.table, len(self.used)
        parts = [_Part(self, cells, part) for part, rows in enumerate(table.parts) if rows]
        if isinstance(table.file, FrameFile):
            return EncodedRows(ArrayRows(np.concatenate([block for part in parts for block in part()])), self)
        shapes = [(table.parts[part.part], width) for part in parts]
        streams = (DecodedStream(table.file.name, 8 * math.prod(s), p) for p, s in zip(parts, shapes, strict=True))
        stored: list[Rows] = [FlatRows(each, 0, s, np.dtype(float)) for each, s in zip(streams, shapes, strict=True)]
        return EncodedRows(join(stored), self)


@dataclass(frozen=True)
class _Part:
    encoding: Encoding
    cells: Cells
    part: int

    def __call__(self) -> Iterator[Floats]:
        row, used = sum(self.cells.table.parts[: self.part]), self.encoding.used
        for columns in _batches(self.cells, [column.name for column in used], range(self.part, self.part + 1)):
            yield np.column_stack([column.decoded(columns[column.name], self.cells, row) for column in used])
            row += len(columns[used[0].name])


@dataclass(frozen=True)
class EncodedRows:
    decoded: Rows
    encoding: Encoding

    @property
    def shape(self) -> tuple[int, int]:
        return self.decoded.shape[0], len(self.encoding.features)

    @property
    def grain(self) -> int:
        return self.decoded.grain

    def read(self, start: int, stop: int) -> Floats:
        return self.encoding(self.decoded.read(start, stop))

    def take(self, index: Ints) -> Floats:
        return self.encoding(take(self.decoded, index))


def _batches(cells: Cells, wanted: Sequence[str], parts: range | None = None) -> Iterator[dict[str, Any]]:
    constants = {name: from_objects([value]) for name, value in cells.constants if name in wanted}
    stored = [name for name in wanted if name not in constants] or cells.table.schema.names[:1]
    for batch in cells.table.batches(stored, parts):
        firsts = from_numpy(np.zeros(len(batch), np.int32))
        yield {name: constants[name].take(firsts) if name in constants else batch[name] for name in wanted}


def _sample(shards: Sequence[Cells], wanted: Sequence[str]) -> dict[str, list[Any]]:
    """Each column's text in each shard, at rows that do not depend on how the table is cut into files."""
    total, start = sum(cells.table.rows for cells in shards), 0
    rows = np.sort(np.random.default_rng(0).choice(total, min(total, SAMPLE_ROWS), replace=False))
    sample: dict[str, list[Any]] = {name: [] for name in wanted}
    for cells in shards:
        pieces = []
        for columns in _batches(cells, wanted):
            stop = start + len(columns[wanted[0]])
            places, start = rows[slice(*rows.searchsorted([start, stop]))] - start, stop
            pieces.append([as_text(take_cells(column, places)) for column in columns.values()])
        for name, texts in zip(wanted, zip(*pieces, strict=True), strict=True):
            sample[name].append(pa.concat_arrays(texts))
    return sample


def learn(shards: Sequence[Cells], aside: Collection[str] = ()) -> tuple[Encoding, list[Message]]:
    """`aside` are the names, or patterns, of columns that have another use."""
    first = max(shards, key=lambda cells: cells.table.rows)
    reasons = dict(first.left_out)
    reasons |= {
        name: "named by an option"
        for name in first.names
        if not first.named and any(name.casefold() == each.casefold() or fnmatchcase(name, each) for each in aside)
    }
    wanted, file = [name for name in first.names if name not in reasons], first.table.file.name
    for cells in shards:
        if odd := set(first.names).symmetric_difference(cells.names).difference(reasons, dict(cells.left_out)):
            other = cells.table.file.name
            raise InputError(f"{other} and {file} differ in their columns, as in {min(odd)!r}; make them agree.")
    sample, warnings = _sample(shards, wanted) if wanted else {}, list[Message]()
    found = {name: _column(name, sample[name], shards, first, warnings) for name in wanted}
    counts = sorted((count for _, levels in found.values() for count in levels.values()), reverse=True)
    least = max(FEWEST_ROWS, counts[MOST_DUMMIES] + 1 if len(counts) > MOST_DUMMIES else 0)
    columns = [
        Column(name, reasons[name]) if name in reasons else _with_levels(*found[name], least) for name in first.names
    ]
    encoding, texts = Encoding(tuple(columns)), [column.name for column in columns if column.kind == FREE_TEXT]
    if not encoding.used:
        listed = ", ".join(f"{column.name} ({column.kind})" for column in columns[:12])
        raise no_features(file, listed, [*texts, *(c.name for c in columns if c.kind == names.IDENTIFIER)])
    if texts:
        text = "The column {name!r} holds free text, and is left out. To judge by it, give {option.text::{name}}."
        warnings.append(Message("text_left_out", text, name=texts[0]))
    return encoding, warnings


def carried_over(encoding: Encoding, shards: Sequence[Cells]) -> tuple[Encoding, list[Message]]:
    """The features of earlier rows, as they describe another table: with its own gaps, and its other columns."""
    wanted, used, warnings = [column.name for column in encoding.used], [], []
    for cells in shards:
        if lacking := set(wanted).difference(cells.table.schema.names, dict(cells.constants)):
            text = "{file} has no column {name!r}, which the other rows have as a feature; give both the same columns."
            raise InputError.of("column_missing", text, file=cells.table.file.name, name=min(lacking))
    sample = _sample(shards, wanted)
    for column in encoding.used:
        found, places = distinct(pa.concat_arrays(pieces := sample[column.name]))
        if column.kind == NUMBER:
            gaps = lost = np.isnan(_numbers(pieces, shards, column.unit))
        else:
            lost = np.isnan(column.decoded(pa.concat_arrays(pieces), shards[0], 0))
            gaps = np.array([not cell for cell in found])[places] if column.kind == CATEGORY else lost
        if (lost := lost | gaps).sum() >= FEWEST_ROWS and lost.mean() > column.gaps + column.rare + DRIFT:
            text = (
                "In {share:.0%} of the rows of {file}, the column {name!r} says nothing: it mostly holds {cell}, "
                "unlike the other rows. Check that both files write it in the same way."
            )
            file, cell = shards[0].table.file.name, found[np.bincount(places[lost]).argmax()][:40]
            cell = repr(cell) if cell else "no value"
            warnings.append(Message("column_changed", text, share=lost.mean(), file=file, name=column.name, cell=cell))
        used.append(replace(column, gaps=float(gaps.mean())))
    reasons = {column.name: column.kind for column in encoding.columns} | dict(shards[0].left_out)
    others = [
        Column(name, reasons.get(name, "not in the other rows")) for name in shards[0].names if name not in wanted
    ]
    return Encoding((*used, *others)), warnings


def _numbers(pieces: list[Any], shards: Sequence[Cells], unit: str) -> Floats:
    """Each different cell is read once, since finding that one is no number is slow."""
    coded = [piece.dictionary_encode(null_encoding="encode") for piece in pieces]
    return np.concatenate(
        [
            as_numbers(piece.dictionary, each.decimal, each.stated, unit)[0][to_numpy(piece.indices)]
            for piece, each in zip(coded, shards, strict=True)
        ]
    )


def _with_levels(column: Column, counts: Counter[str], least: int) -> Column:
    if column.kind != CATEGORY:
        return column
    levels = tuple(sorted(each for each, count in counts.items() if count >= least))
    rare = 1 - sum(counts[each] for each in levels) / counts.total()
    return replace(column, levels=levels, rare=rare) if any(levels) else Column(column.name, "rare values")


def _column(
    name: str, pieces: list[Any], shards: Sequence[Cells], first: Cells, warnings: list[Message]
) -> tuple[Column, Counter[str]]:
    """What a column holds and, of categories, the rows of each."""
    cells, places = distinct(texts := pa.concat_arrays(pieces))
    sizes, filled = np.bincount(places), np.array(list(map(bool, cells)))
    if not (count := int(sizes[filled].sum())):
        return Column(name, "empty"), Counter()
    if len(cells) == 1 and name in dict(first.constants):
        return Column(name, "constant"), Counter()
    form = date_format(texts, (1 - STRAYS) * count)
    values, unit = as_days(texts, form) if form else _numbers(pieces, shards, ""), ""
    if len(cells) > FEW_VALUES and np.isnan(values).mean() > 0.5 and (unit := unit_of(texts, (1 - STRAYS) * count)):
        values = _numbers(pieces, shards, unit)
    known, unread = values[~np.isnan(values)], np.unique(places[np.isnan(values) & filled[places]]).tolist()
    strays, different = [k for k in unread if any(map(str.isdigit, cells[k]))], len(np.unique(known))
    numeric = different > FEW_VALUES or bool(form) or not unread
    numeric &= sizes[strays].sum() <= STRAYS * count and len(unread) - len(strays) <= GAP_WORDS
    whole = bool((known == np.round(known)).all())
    # The order of many codes may still mean something to trees, as that of postal codes does.
    code = not form and whole and (name in first.codes or any(c[0] == "0" and c[1:].isdecimal() for c in cells if c))
    if numeric and not (code and not FEW_VALUES < different <= count / 2):
        if not (first.named or form) and whole and (name in first.serial or is_index(known.tolist())):
            return Column(name, "serial number"), Counter()
        if strays:
            text = "Some cells of the column {name!r} are no {kind}s, such as {cell!r}, and count as missing."
            kind, cell = DATE if form else NUMBER, cells[strays[0]][:40]
            warnings.append(Message("stray_cells", text, name=name, kind=kind, cell=cell))
        gaps, fill = len(values) - len(known), float(np.median(known[np.isfinite(known)].tolist() or 0))
        column = Column(name, NUMBER, fill=fill, gaps=gaps / len(values), flagged=gaps >= FEWEST_ROWS, whole=whole)
        column = replace(column, values=different + bool(gaps), unit=unit)
        return replace(column, kind=DATE, form=form, timed=not whole) if form else column, Counter()
    levels = Counter[str]()
    for cell, size in zip(cells, sizes.tolist(), strict=True):
        levels[level(cell)] += size
    words = sizes @ [len(cell.split()) for cell in cells] / count
    unique = len(levels.keys() - {""}) > count / 2
    if words >= SENTENCE and (unique or len(levels) > 4 * FEW_VALUES):
        return Column(name, FREE_TEXT), Counter()
    if unique or len(levels) == 1:
        return Column(name, names.IDENTIFIER if unique else "constant"), Counter()
    return Column(name, CATEGORY, gaps=levels[""] / len(places), values=len(levels)), levels
