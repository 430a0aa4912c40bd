"""What every public function does around its work."""

import inspect
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Answers
from spr_cli.core.errors import InputError, SprWarning
from spr_cli.core.messages import Message
from spr_cli.core.runtime import limits
from spr_cli.core.runtime.blas import blas_threads
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import Dataset, dataset_from_arrays
from spr_cli.runs.context import RunContext
from spr_cli.runs.votes import consensus_from_arrays

# Arrays, memory maps, h5py data sets and tensors share no type that we could name without importing them all.
Array = Any

NUMBERS = ("q", "keep", "ridge", "min_confidence", "confidence", "max_noise", "min_selected", "holdout", "delta")
SWITCHES = ("per_class", "relax", "intercept", "pieces", "nested", "drop_outliers")


class Call(RunContext):
    def open(
        self, features: Array, labels: Array, unlabelled: Sequence[object] | None, skip: bool, votes: Array = None
    ) -> Dataset:
        if votes is not None and labels is not None:
            raise InputError("votes takes the place of labels; give only one of them.")
        read, given = (dataset_from_arrays, labels) if votes is None else (consensus_from_arrays, votes)
        if given is None:
            raise InputError("No labels are given; pass one for each row of the features.")
        dataset = read(features, given, unlabelled=unlabelled, skip_bad_rows=skip, runner=self.runner)
        self.warn(*dataset.warnings)
        return dataset

    def texts(self) -> tuple[str, ...]:
        """The warnings for a result: plain strings, since YAML and others refuse a subclass."""
        return tuple(map(str, self.warnings))

    def show(self, warning: Message) -> None:
        """At the line that called into this package."""
        frame, level = inspect.currentframe(), 1
        while frame and frame.f_globals.get("__name__", "").startswith("spr_cli."):
            frame, level = frame.f_back, level + 1
        warnings.warn(SprWarning(warning), stacklevel=level)


@contextmanager
def running(seed: int, jobs: int | None, memory: int | None) -> Iterator[Call]:
    runner = Runner(
        limits.available_cores() if jobs is None else whole_number("jobs", jobs, 1),
        limits.default_memory() if memory is None else whole_number("memory, in bytes,", memory, 1 << 24),
    )
    with blas_threads(runner.jobs):
        yield Call(runner, whole_number("seed", seed, 0))


def whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def given(**options: Any) -> dict[str, Any]:
    """The options that are not None, as plain values of the right type. Ranges are checked where they are used."""
    return {name: _plain(name, value) for name, value in options.items() if value is not None}


def _plain(name: str, value: Any) -> Any:
    if name in SWITCHES:
        if not isinstance(value, int | np.bool_ | np.integer) or value not in (0, 1):
            raise InputError(f"{name} must be True or False, not {value!r}.")
        return bool(value)
    if name in NUMBERS:
        if isinstance(value, bool) or not isinstance(value, Real):
            raise InputError(f"{name} must be a number, not {value!r}.")
        return float(value)
    return whole_number(name, value, 1) if name == "dims" else value


def sheets(answers: Answers | Sequence[Answers] | None) -> Sequence[Answers]:
    return () if answers is None else answers if isinstance(answers, list | tuple) else (answers,)


def column_names(features: Array) -> list[str]:
    """Those of a data frame. An array has none."""
    return [name for name in getattr(features, "columns", ()) if isinstance(name, str)]


def for_all_rows(dataset: Dataset, values: NDArray[Any], fill: float) -> NDArray[Any]:
    """A value for each usable row, spread over the rows of the input."""
    spread = np.full(dataset.stored_rows, fill, values.dtype)
    spread[dataset.index] = values
    return spread
