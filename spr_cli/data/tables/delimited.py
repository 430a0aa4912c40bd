"""CSV, TSV and plain text, with as many rows as the features have. No line is skipped in silence."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute
from pyarrow import csv as arrow_csv

from spr_cli.core.arrays import Ints, Mask
from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.checks import size_limits
from spr_cli.data.formats.container import TEXT, Container, Entry, is_counter, is_index
from spr_cli.data.labels.classes import number
from spr_cli.data.storage.in_memory import ArrayStore
from spr_cli.data.tables import numbers
from spr_cli.data.tables.layout import SPACES, Layout, Record, find_layout, is_empty
from spr_cli.data.tables.table import Columns, Table, unique_name
from spr_cli.data.tables.text import TextFile
from spr_cli.data.tables.values import from_numpy, to_numpy

FLOAT, INTEGER = np.dtype(np.float64), np.dtype(np.int64)
SAMPLE_CELLS = 1 << 15
PROBED_BYTES = 16 << 20
MOST_THREADS = 4  # each holds a few copies of a block, outside the budget
NARROW = 8  # columns
FORMATS = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "text with bars", SPACES: "text with spaces"}
Fit = tuple[Ints, list[Message]]  # one way to read a file: the records that are no rows, and what to say about it


def _by_arrow(layout: Layout, block: bytes, places: Sequence[int], decimal: str | None = None) -> Any:
    """Some columns of a block: as text or, given the mark, as numbers. None where PyArrow cannot cut it."""
    dialect, names = layout.dialect, list(map(str, places))
    gaps = (b"  ", b"\t", b" \n", b" \r", b"\n ", b"\r ")
    uneven = dialect.delimiter == SPACES and any(map((b"\n%b\n" % block).__contains__, gaps))
    if uneven or not dialect.delimiter.isascii() or layout.has_spaced_quotes(block):
        return None
    reading = arrow_csv.ReadOptions(
        use_threads=False, block_size=len(block) + 1, column_names=list(map(str, range(layout.width)))
    )
    parsing = arrow_csv.ParseOptions(
        delimiter=dialect.delimiter,
        quote_char=dialect.quoted and '"',
        newlines_in_values=b'"' in block,
        ignore_empty_lines=layout.width > 1,
    )
    converting = arrow_csv.ConvertOptions(
        check_utf8=False,
        column_types=dict.fromkeys(names, pa.float64() if decimal else pa.string()),
        null_values=numbers.MISSING,
        decimal_point=decimal or ".",
        include_columns=names,
    )
    try:
        table = arrow_csv.read_csv(pa.BufferReader(block), reading, parsing, converting)
    except pa.ArrowInvalid:
        return None
    return table.combine_chunks().to_batches()[0] if len(table) else None


def _records(layout: Layout, block: bytes) -> list[Record]:
    """For the blocks that PyArrow refuses, such as those whose rows have lost their last, empty cells."""
    reader = layout.dialect.reader(io.StringIO(block.decode(), newline=""), layout.has_spaced_quotes(block))
    try:
        return list(filter(layout.counts, reader))
    except csv.Error as error:
        raise InputError(f"{layout.text.file.name} cannot be read as a table ({error}); mend it.") from error


@dataclass(frozen=True)
class _Census:
    """The records of a file, by their numbers."""

    sizes: list[int]  # of each block
    empty: Ints
    headers: Ints
    probed: dict[int, Any]  # the columns that were cut out of each block. Labels are often among them


def _blanks(layout: Layout, probes: list[int], batch: Any) -> Mask | None:
    """Which records of a block are empty, if a few columns are enough to show that all the others are rows."""
    names = layout.header.names
    columns = list(map(compute.utf8_trim_whitespace, batch.columns))
    blank: Mask = np.all([to_numpy(compute.binary_length(column)) == 0 for column in columns], axis=0)
    if names and layout.width > 1:
        like = [to_numpy(compute.starts_with(column, names[j])) for column, j in zip(columns, probes, strict=True)]
        if np.all(like, axis=0).any():
            return None
    return None if blank.any() and layout.width > len(probes) else blank


def _census(layout: Layout) -> _Census:
    sizes, empty, headers, short = list[int](), list[int](), list[int](), list[int]()
    probes, probed, room = sorted({0, layout.width // 2, layout.width - 1}), {}, PROBED_BYTES

    def probe(span: tuple[int, int]) -> tuple[bytes, Any]:
        return (block := layout.text.read(*span)), _by_arrow(layout, block, probes)

    threads = Runner(min(layout.text.stated.jobs, MOST_THREADS)).map if len(layout.cuts) > 3 else map
    for part, (block, batch) in enumerate(threads(probe, itertools.pairwise(layout.cuts))):
        first = sum(sizes)
        if batch is not None and (room := room - batch.nbytes) > 0:
            probed[part] = batch
        if batch is not None and (blank := _blanks(layout, probes, batch)) is not None:
            empty += (first + np.flatnonzero(blank)).tolist()
            sizes.append(len(blank))
            continue
        for k, record in enumerate(records := _records(layout, block), first):
            if is_empty(record):
                empty.append(k)
            elif layout.is_header(record):
                headers += [k] if k or layout.header.sure else []
            elif len(record) < layout.width:
                short.append(k)
            elif not is_empty(record[layout.width :]):
                layout.check_length(*_numbered(layout, k))
        sizes.append(len(records))
    # Spreadsheets drop empty cells at the end of a row, but only a cut leaves one short row with no line end.
    if short == [sum(sizes) - 1] and layout.width > NARROW and not block.endswith((b"\n", b"\r")):
        line, record = _numbered(layout, short[0])
        raise InputError(
            f"{layout.text.file.name} is truncated: line {line:,} ends after {len(record):,} of its "
            f"{layout.width:,} cells. Copy or write it again."
        )
    return _Census(sizes, np.array(empty, np.int64), np.array(headers, np.int64), probed)


_census_once = lru_cache(maxsize=2)(_census)


def _numbered(layout: Layout, record: int) -> tuple[int, Record]:
    return next(itertools.islice(layout.numbered(), record, None))


@dataclass(frozen=True)
class TextTable(Table):
    """Every cell is text as it was written, until the table is `typed`."""

    layout: Layout
    firsts: tuple[int, ...]  # the number of each block's first record, and the end
    skipped: Ints = field(compare=False)  # the records that are no rows
    probed: dict[int, Any] = field(compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"probed": {}}  # a worker is sent the table with every task

    def _kept(self, part: int) -> Ints:
        """The records of a block that are rows."""
        first, end = self.firsts[part : part + 2]
        return np.delete(np.arange(end - first), self.skipped[slice(*self.skipped.searchsorted([first, end]))] - first)

    def _cells(self, names: Sequence[str], part: int, decimal: str | None = None) -> Any:
        layout, places = self.layout, list(map(self.schema.get_field_index, names))
        held = None if decimal else self.probed.get(part)
        if held is not None and set(map(str, places)) <= set(held.schema.names):
            batch = held.select(list(map(str, places)))
        elif (
            batch := _by_arrow(layout, block := layout.text.read(*layout.cuts[part : part + 2]), places, decimal)
        ) is None:
            if decimal:
                return None
            records = list(map(layout.padded, _records(layout, block)))
            batch = pa.record_batch([pa.array([record[j] for record in records], pa.string()) for j in places], names)
        batch = batch if len(batch) == self.parts[part] else batch.take(from_numpy(self._kept(part)))
        return batch.rename_columns(list(names))

    def read(self, names: Sequence[str], parts: range, rows: int) -> Iterator[Any]:
        return (self._cells(names, part) for part in parts if self.parts[part])

    def numbers(self, columns: Columns, part: int) -> Iterator[NDArray[Any]]:
        listed, mark = columns.width > len(columns.names), columns.decimal
        # Where the decimal mark is in doubt, PyArrow is given one that no number has.
        if not listed and (batch := self._cells(columns.names, part, mark or "_")) is not None:
            yield np.asarray(batch.to_tensor(null_to_nan=True))
            return
        batch, stated = self._cells(columns.names, part), self.states(mark)
        try:
            if listed:
                yield numbers.lists(batch[0], columns.width)
            else:
                yield np.column_stack([numbers.column(cells, mark, stated) for cells in batch.columns])
        except numbers.NotANumber as error:
            raise self.refusal(error, sum(self.parts[:part])) from None

    def refusal(self, error: Any, first: int) -> InputError:
        record = np.delete(np.arange(self.firsts[-1]), self.skipped)[first + error.row]
        line, text = _numbered(self.layout, int(record))[0], "Line {line:,} of {file} has {what}."
        return InputError.of(error.kind, text, line=line, file=self.file.name, what=error.what)

    def states(self, decimal: str | None) -> bool:
        return bool(decimal) and decimal == self.layout.text.stated.decimal

    def typed(self, features: Collection[str]) -> Table:
        sample = _sample(self)
        entries = [e for e in _entries(self, self.schema.names, sample) if e.numeric or e.binary]
        lists = tuple((e.name, e.width) for e in entries if e.width > 1 and e.name in features)
        single = [e.name for e in entries if e.width == 1]
        mark = _decimal(self, sample, list(map(self.schema.get_field_index, single)))
        spellings = {name: numbers.Spellings(mark, name in features) for name in single}
        for batch in self.batches(single) if single else ():
            for name in single:
                spellings[name].add(batch[name])
        kinds = {name: each.type for name, each in spellings.items()} | {n: pa.list_(pa.float64(), w) for n, w in lists}
        schema = pa.schema({name: kinds.get(name, pa.string()) for name in self.schema.names})
        return _TypedText(self.file, self.format, self.parts, schema, self, mark)


@dataclass(frozen=True)
class _TypedText(Table):
    text: TextTable
    decimal: str | None

    def read(self, names: Sequence[str], parts: range, rows: int) -> Iterator[Any]:
        for part in filter(self.parts.__getitem__, parts):
            batch, columns = next(self.text.read(names, range(part, part + 1), rows)), []
            for name in names:
                if pa.types.is_fixed_size_list(kind := self.schema.field(name).type):
                    columns.append(
                        from_numpy(next(self.text.numbers(Columns(self.text, (name,), kind.list_size), part)))
                    )
                else:
                    columns.append(numbers.as_type(batch[name], kind, self.decimal))
            yield pa.record_batch(columns, names)


def _fitting(layout: Layout, census: _Census, headless: bool, rows: int | None, labels: bool = False) -> list[Fit]:
    """The way to so many rows, if skipping or counting the empty lines gives one. With no number, the likelier."""
    skipped = census.headers if headless or layout.header.sure else np.r_[0, census.headers]
    total, empty, file = sum(census.sizes), census.empty, layout.text.file.name
    filled = total - len(skipped) - len(empty)
    # Counted among the records that are not skipped, each empty one has so many filled ones above it.
    above = empty - skipped.searchsorted(empty) - np.arange(len(empty))
    gaps, inner = int(np.sum(above < filled)), int(np.sum((above > 0) & (above < filled)))
    rows = filled + gaps * (labels and layout.width == 1) if rows is None else rows
    if rows == filled:
        text = "Skipped {count:,} empty lines among the rows of {file}; they are not counted as rows."
        return [
            (np.union1d(skipped, empty), [Message("empty_lines_skipped", text, count=inner, file=file)] * bool(inner))
        ]
    if filled + gaps <= rows <= filled + (len(empty) if layout.width == 1 else gaps):
        text = "Counted {count:,} empty lines of {file} as rows with no value; check that none is stray."
        said = Message("empty_lines_counted", text, count=rows - filled, file=file)
        return [(np.union1d(skipped, empty[rows - filled :]), [said])]
    return []


def _stands_out(layout: Layout) -> bool:
    """Whether a doubtful header is the only value in its column that does not repeat."""
    rows = [
        record
        for _, record in itertools.islice(layout.numbered(), 1, max(SAMPLE_CELLS // layout.width, 64))
        if not is_empty(record)
    ]
    columns = [[cell.strip() for cell in column] for column in zip(*rows[:2000], strict=False)]
    lone = any(len(set(cells)) <= len(cells) // 4 and min(Counter(cells).values()) > 1 for cells in columns)
    return lone and not (layout.header.names == ("0",) and columns[0][0][-1:].isdigit())


def _choose(layout: Layout, census: _Census, lengths: Sequence[int]) -> tuple[bool, Fit]:
    """Whether a doubtful header is a row after all, and the way to read the file. `lengths` would fit the features."""
    text = "Took the first line of {file} ({line!r}) as {taken}; if it is {other}, all are off by one."
    doubt = partial(
        Message, "header_in_doubt", text, file=layout.text.file.name, line=",".join(layout.header.names)[:40]
    )
    ways, likeliest = {False: list[Message]()}, False
    if not layout.header.sure:
        odd = _stands_out(layout)
        ways = {False: [doubt(taken="a header", other="a row")], True: [doubt(taken="a row", other="a header")] * odd}
        likeliest = layout.width == 1 and not odd
    for rows in lengths:
        fits = [(way, (skip, said + ways[way])) for way in ways for skip, said in _fitting(layout, census, way, rows)]
        if len(fits) > 1:
            raise InputError(
                f"{layout.text.file.name} fits {rows:,} rows in two ways: its first line may be a header, or an empty "
                "line may be stray. Give it the header 'label', or remove its empty lines."
            )
        if fits:
            return fits[0]
    skip, said = _fitting(layout, census, likeliest, None, labels=not lengths)[0]
    return likeliest, (skip, ways[likeliest] + said)


def _sample(table: TextTable) -> list[list[str]]:
    """The first cells of each column, which decide its type."""
    wanted, columns = min(max(SAMPLE_CELLS // len(table.schema), 64), 2000), [list[str]() for _ in table.schema]
    for batch in table.batches(table.schema.names, rows=wanted):
        for cells, column in zip(columns, batch[: wanted - len(columns[0])].columns, strict=True):
            cells += map(str.strip, column.to_pylist())
        if len(columns[0]) >= wanted:
            break
    return columns


def _entries(table: TextTable, titles: Sequence[str], sample: list[list[str]]) -> Iterator[Entry]:
    for j, (title, name) in enumerate(zip(titles, table.schema.names, strict=True)):
        cells, store = list(itertools.filterfalse(numbers.is_missing, sample[j])), Columns(table, (name,))
        binary = bool(cells) and all(cell.lower() in numbers.TRUTH or number(cell) in (0, 1) for cell in set(cells))
        entry = partial(Entry, table.file.name, title, from_text=True, binary=binary, layout="column")
        if cells and (width := numbers.list_width(cells[0])) > 1:
            yield entry((table.rows, width), FLOAT, replace(store, width=width))
        elif not numbers.look_numeric(cells):
            yield entry((table.rows,), TEXT, store, distinct=len(set(cells)) == len(cells))
        elif all(isinstance(number(cell), int) for cell in cells):
            whole = list(map(number, cells))
            counter = is_counter(whole) or (not j and len(titles) > 1 and is_index(whole))
            yield entry((table.rows,), INTEGER, store, distinct=counter)
        else:
            yield entry((table.rows,), FLOAT, store)


def _decimal(table: TextTable, sample: list[list[str]], places: Sequence[int]) -> str | None:
    """The mark that these columns show. If they show none, a comma elsewhere or a semicolon leaves it in doubt."""
    delimiter, stated = table.layout.dialect.delimiter, table.layout.text.stated.decimal
    shown = numbers.decimal_mark(itertools.chain(*zip(*(sample[j] for j in places), strict=True)))
    if stated or shown:
        # Among commas, 0.5 shows that a stated comma is meant for another file.
        return "." if (delimiter, shown) == (",", ".") else stated or shown
    others = numbers.decimal_mark(itertools.chain(*zip(*sample, strict=True)))
    return None if others == "," or (delimiter == ";" and not others) else "."


def _gather(table: TextTable, sample: list[list[str]], columns: list[Entry]) -> Entry:
    names = tuple(entry.store.names[0] for entry in columns if isinstance(entry.store, Columns))
    store = Columns(
        table, names, len(names), decimal=_decimal(table, sample, list(map(table.schema.get_field_index, names)))
    )
    titles = tuple(entry.name for entry in columns)
    return Entry(table.file.name, "", (table.rows, len(names)), FLOAT, store, columns=titles, layout="columns")


def open_delimited(text: TextFile, name: str | None, lengths: Sequence[int]) -> Container:
    file, layout = text.file, find_layout(text, [name, *name.split(",")] if name else [])
    census = (_census_once if file.on_disk else _census)(layout)
    headless, (skipped, warnings) = _choose(layout, census, lengths)
    firsts, titles = np.cumsum([0, *census.sizes]), () if headless else layout.header.names
    parts, kind = np.diff(firsts - skipped.searchsorted(firsts)), FORMATS.get(layout.dialect.delimiter, "text")
    if not parts.any() and not titles:
        blank = "{where} is empty but for blank lines; check the job that wrote it."
        raise size_limits.NoRows.of("no_rows", blank, where=file.name)
    if parts.sum() == 1 and layout.width > 1 and layout.width in lengths and not titles:  # labels on one line
        line = np.array(layout.padded(next(r for _, r in layout.numbered() if not is_empty(r))), TEXT)
        return Container(file, kind, [Entry(file.name, "", line.shape, TEXT, ArrayStore(line), from_text=True)])
    size_limits.check_shape(file.name, 1, max(layout.width - 64, 1))  # with room for labels and notes
    titles = titles or (("",) if layout.width == 1 else tuple(map(str, range(1, layout.width + 1))))
    names: dict[str, Any] = {}
    for title in titles:
        names[unique_name(title, [*titles, *names]) if title in names else title] = pa.string()
    table = TextTable(
        file, kind, tuple(parts.tolist()), pa.schema(names), layout, tuple(firsts.tolist()), skipped, census.probed
    )
    entries = list(_entries(table, titles, sample := _sample(table)))
    return Container(file, kind, entries, partial(_gather, table, sample), warnings=warnings, table=table)
