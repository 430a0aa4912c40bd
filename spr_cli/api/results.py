"""What every result has: its warnings, its summary, and a way to a data frame."""

import html
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError, import_extra
from spr_cli.data import Dataset
from spr_cli.reports.tables import Column, Named

DataFrame = Any  # pandas is an extra
SHOWN_ROWS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    _: KW_ONLY
    warnings: tuple[str, ...] = ()
    summary: str = ""  # as the command prints it
    _index: Any = None  # of the pandas frame that was given

    def to_frame(self) -> DataFrame:
        """The result as a pandas data frame."""
        raise NotImplementedError

    def _frame(
        self, columns: Mapping[str, Any], rows: Ints | slice | None = slice(None), index: str = "row"
    ) -> DataFrame:
        """A copy of the columns that are not None, under the input's own index if they are about its `rows`."""
        pandas = import_extra("pandas", "pandas", "to_frame()")
        frame = pandas.DataFrame({name: cells for name, cells in columns.items() if cells is not None}, copy=True)
        if rows is not None and self._index is not None:
            return frame.set_axis(self._index[rows])
        return frame.set_axis(rows) if isinstance(rows, np.ndarray) else frame.rename_axis(index)

    def _facts(self) -> list[str | None]:
        return [self.summary.partition("\n")[0].removesuffix(".")]

    def __repr__(self) -> str:
        count = len(self.warnings)
        facts = [*self._facts(), f"{count:,} warning{'s' * (count > 1)}" if count else None]
        return f"<{type(self).__name__}: {'; '.join(filter(None, facts))}>"

    def _repr_html_(self) -> str:
        """For a notebook."""
        text = "\n".join([self.summary, *(f"warning: {warning}" for warning in self.warnings)])
        table = ""
        with suppress(InputError):  # no pandas, or no table
            table = self.to_frame().to_html(max_rows=SHOWN_ROWS, escape=True)
        return f'<pre style="white-space: pre-wrap">{html.escape(text)}</pre>{table}'


@dataclass(frozen=True, eq=False, repr=False)
class Listing(Result):
    """Some rows of the input, with the columns of the command's table."""

    _columns: Mapping[str, Column] = field(repr=False)

    @property
    def rows(self) -> Ints:
        """Their positions in the input."""
        return np.array(self._columns["row"], np.int64)

    def to_frame(self) -> DataFrame:
        """A pandas data frame with a line for each listed row. A sheet's can be filled in, and given back."""
        columns = {name: _cells(column) for name, column in self._columns.items()}
        return self._frame(columns, self.rows)


@dataclass(frozen=True, eq=False, repr=False)
class Rewritten(Result):
    """Rows of the input with all their columns."""

    rows: Ints  # their positions in the input
    table: Any  # of Arrow; None if they went to a file

    def to_frame(self) -> DataFrame:
        """The rows as a pandas data frame."""
        if self.table is None:
            raise InputError.of("written_out", "The rows went to a file; read that, or leave out {option.out}.")
        import_extra("pandas", "pandas", "to_frame()")
        frame = self.table.to_pandas()
        return frame if self._index is None else frame.set_axis(self._index[self.rows])


def _cells(column: Column) -> Any:
    if isinstance(column, Named):
        return np.array([*column.names, None], object)[column.codes]
    if isinstance(column, list) and not any(isinstance(cell, int) for cell in column):
        return np.array([cell or None for cell in column], object)
    return getattr(column, "values", column)


def for_all_rows(dataset: Dataset, values: NDArray[Any], fill: float) -> NDArray[Any]:
    """A value for each usable row, spread over the rows of the input."""
    spread = np.full(dataset.stored_rows, fill, values.dtype)
    spread[dataset.index] = values
    return spread


def percent(name: str, share: float | None) -> str | None:
    return None if share is None else f"{name} {share:.1%}"
