"""The data, the peers and the stopwatch of the speed benchmarks."""

import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import NormalDist
from typing import NamedTuple

import h5py
import numpy as np

NOISE = 0.3
CENTRE_LENGTH = 4.5
STEP = 1 << 14
TAG_COUNTS = 100, 1000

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

CHECKER = """
import json, sys, numpy
truth = numpy.load(sys.argv[1])
for line in sys.stdin:
    print(truth[json.loads(line)["row"]])
"""

# It ends at the last batch, since nothing after that is a wait between two.
WAITS = """
import os, sys, time, numpy, spr_cli
truth, moments, asked = numpy.load(sys.argv[2]), [], []
def answer(questions):
    moments.append(time.perf_counter())
    asked.extend(questions)
    if len(asked) == 400:
        print(numpy.diff(moments).max(), flush=True)
        os._exit(0)
    return [truth[each["row"]] for each in questions]
spr_cli.fix(sys.argv[1], budget=400, ask=answer, answers=sys.argv[3])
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

    @classmethod
    def of(cls, runs: list["Cost"]) -> "Cost":
        """The fastest time, and the most memory."""
        seconds, cpu_seconds, mib = zip(*map(astuple, runs), strict=True)
        return cls(min(seconds), min(cpu_seconds), max(mib))


def python(code: str, *words: object) -> list[str]:
    return [sys.executable, "-c", code, *map(str, words)]


def spr(*words: object) -> list[str]:
    return [str(Path(sys.executable).with_name("spr")), *map(str, words)]


def run(command: list[str], output: Path | str = os.devnull) -> Cost:
    # An installed program has its bytecode at hand, so a checkout may keep its own.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with open(output, "wb") as file:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=file, env=environment)
        _, status, used = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    mib = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(seconds, used.ru_utime + used.ru_stime, mib)


def warm(path: Path) -> None:
    """Bring a file into the page cache."""
    with open(path, "rb") as file:
        while file.read(1 << 22):
            pass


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
    """Unit Gaussians around random class centres."""
    rng = np.random.default_rng(0)
    centres = rng.normal(0, CENTRE_LENGTH / shape.columns**0.5, (shape.classes, shape.columns)).astype(np.float32)
    rng = np.random.default_rng(shape.rows)  # files of other lengths share the classes, and no row
    true_labels = rng.integers(shape.classes, size=shape.rows)
    with h5py.File(path, "w") as file:
        file["labels"], file["true_labels"] = _noisy(true_labels, shape.classes, rng), true_labels
        features = file.create_dataset("features", shape[:2], "f4")
        for first in range(0, shape.rows, STEP):
            part = centres[true_labels[first : first + STEP]]
            part += rng.standard_normal(part.shape, np.float32)
            features[first : first + STEP] = part


def companion(path: Path, name: str) -> Path:
    """Another file about the rows of a data file, made on first use."""
    if not (other := path.with_name(f"{path.stem}-{name}")).exists():
        apart(_write_companion, path, name, unfinished := other.with_stem("unfinished"))
        unfinished.rename(other)
    return other


def _write_companion(path: Path, name: str, other: Path) -> None:
    import pyarrow as pa
    from pyarrow import csv, parquet

    file, rng = h5py.File(path), np.random.default_rng(1)
    truth, labels = file["true_labels"][:], file["labels"][:]
    rows, classes = np.arange(len(truth)), truth.max() + 1
    match name:
        case "truth.npy":
            np.save(other, truth)
        case "all.npy":
            np.save(other, rows)
        case "answers.csv":
            rows = rng.choice(rows, 200, replace=False)
            csv.write_csv(pa.table({"row": rows, "true_label": truth[rows]}), other)
        case "table.csv":
            columns = {f"f{k}": column for k, column in enumerate(file["features"][:].T)}
            csv.write_csv(pa.table(columns | {"label": labels}), other)
        case "votes.parquet":
            rows = rows.repeat(3)
            votes = {"row": rows, "annotator": np.arange(len(rows)) % 100, "label": _noisy(truth[rows], classes, rng)}
            parquet.write_table(pa.table(votes), other)
        case "targets.h5":
            _write_targets(file["features"], other, rng)


def _write_targets(features: h5py.Dataset, path: Path, rng: np.random.Generator) -> None:
    """A row has a tag where it lies far along that tag's direction, which makes about three tags a row. Its number is
    its place along another direction. A wrong row has one tag switched, or another row's number.
    """
    rows, columns = features.shape
    directions = rng.normal(0, columns**-0.5, (columns, max(TAG_COUNTS))).astype(np.float32)
    with h5py.File(path, "w") as file:
        numbers = file.create_dataset("numbers", rows, "f4")
        tables = [file.create_dataset(f"tags{count}", (rows, count), "u1") for count in TAG_COUNTS]
        for first in range(0, rows, STEP):
            along = features[first : first + STEP] @ directions
            wrong, values = np.flatnonzero(rng.random(len(along)) < NOISE), along[:, 0] + rng.normal(0, 0.1, len(along))
            values[wrong] = rng.permutation(values[wrong])
            numbers[first : first + STEP] = values
            for count, table in zip(TAG_COUNTS, tables, strict=True):
                tags = along[:, :count] > NormalDist().inv_cdf(1 - 3 / count)
                tags[wrong, rng.integers(count, size=len(wrong))] ^= True
                table[first : first + STEP] = tags


def _noisy(truth: np.ndarray, classes: int, rng: np.random.Generator) -> np.ndarray:
    """A wrong label is any other class, evenly."""
    return (truth + (rng.random(len(truth)) < NOISE) * rng.integers(1, classes, len(truth))) % classes


def quality(path: Path, listed: Path) -> tuple[float, float]:
    """FSR and recall of an index list."""
    with h5py.File(path) as file:
        clean = file["labels"][:] == file["true_labels"][:]
    index = np.fromfile(listed, np.int64, sep="\n")
    right = np.count_nonzero(clean[index])
    return 1 - right / len(index), right / np.count_nonzero(clean)
