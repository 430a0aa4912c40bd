"""What every public function does around its work."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.errors import InputError, SprError, SprWarning
from spr_cli.methods.published.path.settings import PathSettings
from spr_cli.methods.published.path.solve import slow_warning
from spr_cli.runtime import limits
from spr_cli.runtime.blas import blas_threads
from spr_cli.runtime.passes import Runner
from spr_cli.sources import Dataset

# Arrays, memory maps, h5py data sets and tensors share no type that we could name without importing them all.
Array = Any

NUMBERS = ("q", "keep", "ridge", "min_confidence", "holdout", "delta")
SWITCHES = ("per_class", "relax", "intercept", "pieces", "nested")
FLAG = re.compile(
    r"(?<![\w'-])--(q|keep|dims|ridge|penalty|pieces|level|knockoff|per-class|assume|min-confidence|method|scheme|folds"
    r"|holdout|loss|delta|nested|groups|versus|test|labels|truth|unlabelled|skip-bad-rows|memory|jobs|seed|no-relax)"
    r"(?: (\d+(?:\.\d+)?|none|vfold|loo|holdout|group|l1|plain|theorem|class-noise|hard-rows)\b)?"
)


def as_keywords(message: str) -> str:
    """A message that names `--scheme vfold` names `scheme='vfold'` for a caller in Python."""

    def keyword(match: re.Match[str]) -> str:
        name, value = match[1].replace("-", "_"), match[2]
        if value is None:
            return "relax=False" if name == "no_relax" else name
        return f"{name}={value if value[0].isdigit() else None if value == 'none' else repr(value)}"

    return FLAG.sub(keyword, message)


def whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def checked(**options: Any) -> dict[str, Any]:
    """Options as plain Python values of the right type. Their ranges are checked where they are used."""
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


@contextmanager
def running(seed: int, jobs: int | None, memory: int | None) -> Iterator[Runner]:
    whole_number("seed", seed, 0)
    runner = Runner(
        limits.available_cores() if jobs is None else whole_number("jobs", jobs, 1),
        limits.default_memory() if memory is None else whole_number("memory, in bytes,", memory, 1 << 24),
    )
    try:
        with blas_threads(runner.jobs, whole_run=True):
            yield runner
    except SprError as error:
        error.args = (as_keywords(str(error)),)
        raise


def before_the_work(dataset: Dataset, path: PathSettings | None) -> tuple[str, ...]:
    """The warnings about the input, and of a long wait."""
    slow = path and slow_warning(dataset.rows.shape, dataset.labels.classes, path)
    return (*dataset.warnings, slow) if slow else dataset.warnings


def announce(messages: Iterable[str]) -> tuple[str, ...]:
    """Warn at the line that called the public function, and return the same words for its result."""
    spelled = tuple(dict.fromkeys(map(as_keywords, messages)))
    for message in spelled:
        warnings.warn(message, SprWarning, stacklevel=3)
    return spelled


def as_given(dataset: Dataset, values: NDArray[Any], fill: float) -> NDArray[Any]:
    """A value for each usable row, spread over the rows of the input."""
    spread = np.full(dataset.stored_rows, fill, values.dtype)
    spread[dataset.index] = values
    return spread
