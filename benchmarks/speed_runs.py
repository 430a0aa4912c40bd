"""The data, the peers and the stopwatch of speed.py."""

import math
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

NOISE = 0.3
CENTRE_LENGTH = 4.5
STEP = 1 << 14

# The least that any such program does: start, read the file once, and form one table of scores.
# With thousands of columns XᵀX outweighs that, and the sample is all the rows.
FLOOR = f"""
import sys, h5py, numpy as np
x = h5py.File(sys.argv[1])["features"]
rows, columns = x.shape
model = np.ones((columns, int(sys.argv[2])), np.float32)
for first in range(0, rows, {STEP}):
    part = x[first : first + {STEP}]
    np.argmax(part @ model, axis=1)
    if columns >= 2048:
        part.T @ part
"""

# The folds run in processes. In one process, its BLAS threads fight each other and it takes far longer.
CLEANLAB = """
import os, sys, h5py, numpy as np
os.environ["PYTHONWARNINGS"] = "ignore"  # for the folds, which stop at the default iteration cap
from cleanlab.filter import find_label_issues
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
file = h5py.File(sys.argv[1])
x, y = file["features"][:].astype(np.float32), np.unique(file["labels"][:], return_inverse=True)[1]
x /= np.linalg.norm(x, axis=1, keepdims=True)
chances = cross_val_predict(LogisticRegression(), x, y, cv=5, method="predict_proba", n_jobs=-1)
print("\\n".join(map(str, np.flatnonzero(~find_label_issues(y, chances)))))
"""

# spr as it runs where the install found no compiler.
UNCOMPILED = """
from spr_cli import cli, compiled
compiled.BUILT = False
cli.main()
"""


class Shape(NamedTuple):
    rows: int
    columns: int
    classes: int

    def __str__(self) -> str:
        return f"{self.rows:,} × {self.columns:,}, {self.classes:,}"


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    mib: float  # peak resident size
    bytes_read: float  # asked of the system, from any file; NaN where it does not tell

    @classmethod
    def of(cls, runs: list["Cost"]) -> "Cost":
        """The fastest time, and the most memory and reading."""
        seconds, cpu_seconds, mib, bytes_read = zip(*map(astuple, runs), strict=True)
        return cls(min(seconds), min(cpu_seconds), max(mib), max(bytes_read))


def python(code: str, *words: object) -> list[str]:
    return [sys.executable, "-c", code, *map(str, words)]


def spr(*words: object) -> list[str]:
    return [str(Path(sys.executable).with_name("spr")), *map(str, words)]


def run(command: list[str], output: Path | str = os.devnull, cores: int | None = None) -> Cost:
    # An installed program has its bytecode at hand, so a checkout may keep its own.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    pin = partial(os.sched_setaffinity, 0, sorted(os.sched_getaffinity(0))[:cores]) if cores else None
    with open(output, "wb") as file:
        began, read_before = time.perf_counter(), _bytes_read()
        process = subprocess.Popen(command, stdout=file, env=environment, preexec_fn=pin)
        _, status, used = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    mib = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(seconds, used.ru_utime + used.ru_stime, mib, _bytes_read() - read_before)


def _bytes_read() -> float:
    """By this process and the children that have ended."""
    counters = Path("/proc/self/io")
    return int(counters.read_text().split()[1]) if counters.exists() else math.nan


def warm(path: Path) -> None:
    """Bring a file into the page cache."""
    with open(path, "rb") as file:
        while file.read(1 << 22):
            pass


def chill(path: Path) -> None:
    """Drop it from there."""
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def apart(function: Callable, *arguments: object):
    """In another process, since the peak size of every child starts from this one's."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def data_file(folder: Path, shape: Shape) -> Path:
    path = folder / ("x".join(map(str, shape)) + ".h5")
    if not path.exists():
        apart(_write, path.with_suffix(".part"), shape)
        path.with_suffix(".part").rename(path)
    return path


def _write(path: Path, shape: Shape) -> None:
    """Unit Gaussians around random class centres. A wrong label is any other class, evenly."""
    rng = np.random.default_rng(0)
    centres = rng.normal(0, CENTRE_LENGTH / shape.columns**0.5, (shape.classes, shape.columns)).astype(np.float32)
    rng = np.random.default_rng(shape.rows)  # files of other lengths share the classes, and no row
    true_labels = rng.integers(shape.classes, size=shape.rows)
    shifts = (rng.random(shape.rows) < NOISE) * rng.integers(1, shape.classes, shape.rows)
    with h5py.File(path, "w") as file:
        file["labels"], file["true_labels"] = (true_labels + shifts) % shape.classes, true_labels
        features = file.create_dataset("features", shape[:2], "f4")
        for first in range(0, shape.rows, STEP):
            part = centres[true_labels[first : first + STEP]]
            part += rng.standard_normal(part.shape, np.float32)
            features[first : first + STEP] = part


def write_answers(path: Path, sheet: Path, count: int) -> None:
    """The true labels of a uniform sample."""
    with h5py.File(path) as file:
        true_labels = file["true_labels"][:]
    rows = np.random.default_rng(1).choice(len(true_labels), count, replace=False)
    np.savetxt(sheet, np.c_[rows, true_labels[rows]], "%d", ",", header="row,true_label", comments="")


def quality(path: Path, listed: Path) -> tuple[float, float]:
    """FSR and recall of an index list, or NaN for a file without true labels."""
    with h5py.File(path) as file:
        if "true_labels" not in file:
            return np.nan, np.nan
        clean = file["labels"][:] == file["true_labels"][:]
    index = np.fromfile(listed, np.int64, sep="\n")
    right = np.count_nonzero(clean[index])
    return 1 - right / len(index), right / np.count_nonzero(clean)
