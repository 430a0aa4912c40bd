"""The table of `--scores`: a line for every stored row, built a block at a time."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.labels import UNLABELLED
from spr_cli.core.runtime.passes import Progress
from spr_cli.core.text import printable
from spr_cli.reports import hdf5
from spr_cli.reports.tables import Column, Named, Shares, write_csv
from spr_cli.selection.select import SelectionRun
from spr_cli.targets.target import CLASSES, OpenTarget

FORMATS = (".csv", ".parquet", *hdf5.SUFFIXES)
STATUSES = ("rejected", "selected", "undecided", "skipped", "unlabelled", "outlier")
BLOCK_ROWS = 1 << 17

Block = dict[str, NDArray[Any]]


def write_scores(file: IO[bytes], suffix: str, run: SelectionRun, progress: Progress) -> None:
    files, names = [shard.name for shard in run.dataset.shards], run.dataset.labels.names
    labelled = ("label", "suggested_label") if run.dataset.target is CLASSES else ()  # others have no short list
    if suffix in hdf5.SUFFIXES:
        values = dict.fromkeys(labelled, hdf5.label_values(names))
        values |= {"status": hdf5.fixed_text(STATUSES), "file": hdf5.fixed_text(files)}
        with hdf5.Hdf5Writer(file, run.dataset.stored_rows) as store:
            for start, block in _blocks(run, progress):
                for name, column in block.items():
                    stored = values[name][column] if name in values else column
                    store.put(name, start, _as_text(column) if column.dtype.kind in "OTU" else stored)
        return
    texts = dict.fromkeys(labelled, names) | {"status": STATUSES, "file": files}
    if suffix == ".parquet":
        _write_parquet(file, texts, (block for _, block in _blocks(run, progress)))
        return
    for start, block in _blocks(run, progress):
        columns: dict[str, Column] = {
            name: Named(column, texts[name]) if name in texts else column for name, column in block.items()
        }
        write_csv(file, columns | {"p_clean": Shares(block["p_clean"])}, header=not start)


def _as_text(column: NDArray[Any]) -> NDArray[Any]:
    return hdf5.free_text([cell or "" for cell in column.tolist()])


def _write_parquet(file: IO[bytes], texts: Mapping[str, Sequence[str]], blocks: Iterator[Block]) -> None:
    """Labels are whole numbers where the HDF5 table has them so. A missing value is a null."""
    import pyarrow as pa
    from pyarrow import parquet

    values = {
        name: pa.array(map(printable, names) if name == "file" else names, pa.string()) for name, names in texts.items()
    }
    if "label" in texts and all(map(hdf5.PLAIN_INTEGER.fullmatch, texts["label"])):
        values |= dict.fromkeys(("label", "suggested_label"), values["label"].cast(pa.int64()))

    def column(name: str, cells: NDArray[Any]) -> Any:
        if name in values:
            return values[name].take(pa.array(cells, mask=cells < 0))
        return pa.array(cells.tolist(), pa.string()) if cells.dtype.kind in "OTU" else pa.array(cells, from_pandas=True)

    tables = (pa.table({name: column(name, cells) for name, cells in block.items()}) for block in blocks)
    first = next(tables)
    with parquet.ParquetWriter(file, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def _blocks(run: SelectionRun, progress: Progress) -> Iterator[tuple[int, Block]]:
    total = run.dataset.stored_rows
    for start in range(0, total, BLOCK_ROWS):
        progress("Writing scores", start, total)
        yield start, _block(run, start, min(start + BLOCK_ROWS, total))


def _block(run: SelectionRun, start: int, stop: int) -> Block:
    """The columns for these stored rows, with codes in place of text."""
    dataset = run.dataset
    used = slice(*np.searchsorted(dataset.index, np.array([start, stop], dataset.index.dtype)))
    places, rows = dataset.index[used] - start, np.arange(start, stop)
    label, undecided = dataset.stored_labels[start:stop], run.scores.undecided[used]

    status = np.where(label == UNLABELLED, STATUSES.index("unlabelled"), STATUSES.index("skipped"))
    status[places] = np.where(undecided, STATUSES.index("undecided"), run.cut.selected[used])
    if run.scores.outliers is not None:
        status[places[run.scores.outliers[used]]] = STATUSES.index("outlier")
    p_clean, suggested = np.full(len(rows), np.nan, np.float32), np.full(len(rows), UNLABELLED)
    if run.scores.p_clean is not None:
        p_clean[places] = run.scores.p_clean[used]
    if run.suggested is not None:
        suggested[places] = run.suggested[used]
    if isinstance(dataset.target, OpenTarget):
        label, suggested = map(dataset.target.as_column, (label, suggested))
    block: Block = {
        "row": rows,
        "label": label,
        "selected": status == STATUSES.index("selected"),
        "p_clean": p_clean,
        "suggested_label": suggested,
        "status": status,
        **run.notes(rows),
    }
    if len(dataset.shards) > 1:
        starts = np.cumsum([0, *(shard.rows for shard in dataset.shards)])
        block["file"] = np.searchsorted(starts, rows, side="right") - 1
        block["file_row"] = rows - starts[block["file"]]
    if run.ids is not None:
        block["id"] = run.ids[start:stop]
    return block
