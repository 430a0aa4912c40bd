"""Time `spr cv` beside scikit-learn's GridSearchCV, on the same file, grid and number of folds.

spr is timed as a whole process. GridSearchCV is timed from data that is already in memory, on every core.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

TARGET = 10
FOLDS = 10
Errors = dict[tuple[int, float], float]


def make_file(path: Path, rows: int, columns: int, classes: int) -> Path:
    """Overlapping classes, with a fifth of the labels drawn again at random."""
    rng = np.random.default_rng(0)
    truth = rng.integers(classes, size=rows)
    centres = rng.standard_normal((classes, columns), np.float32) * 3 / np.float32(columns**0.5)
    with h5py.File(path, "w") as file:
        file["features"] = centres[truth] + rng.standard_normal((rows, columns), np.float32)
        file["labels"] = np.where(rng.random(rows) < 0.2, rng.integers(classes, size=rows), truth)
    return path


def run_spr(path: Path, dims: str, ridges: str) -> tuple[float, Errors]:
    command = [sys.executable, "-m", "spr_cli", "cv", str(path), "--dims", dims, "--ridge", ridges, "--quiet"]
    start = time.perf_counter()
    table = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    seconds = time.perf_counter() - start
    lines = csv.DictReader(table.splitlines())
    return seconds, {(int(line["dims"]), float(line["ridge"])): float(line["e_val"]) for line in lines}


def run_grid_search(path: Path, grid: list[tuple[int, float]]) -> tuple[float, Errors]:
    with h5py.File(path) as file:
        features, labels = file["features"][:].astype(np.float32), file["labels"][:]
    training_rows = len(labels) * (FOLDS - 1) / FOLDS  # spr's ridge is per row
    search = GridSearchCV(
        make_pipeline(StandardScaler(), PCA(), RidgeClassifier()),
        [{"pca__n_components": [dims], "ridgeclassifier__alpha": [ridge * training_rows]} for dims, ridge in grid],
        cv=StratifiedKFold(FOLDS, shuffle=True, random_state=0),
        n_jobs=-1,
    )
    start = time.perf_counter()
    search.fit(features, labels)
    return time.perf_counter() - start, dict(zip(grid, 1 - search.cv_results_["mean_test_score"], strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="HDF5 with features and labels; by default, made up")
    parser.add_argument("--shape", nargs=3, type=int, default=(50_000, 384, 10), metavar=("ROWS", "COLUMNS", "CLASSES"))
    parser.add_argument("--dims", default="2,8,32")
    parser.add_argument("--ridge", default="0,0.1,1")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = options.file or make_file(Path(folder) / "features.h5", *options.shape)
        seconds, errors = sorted((run_spr(path, options.dims, options.ridge) for _ in range(3)), key=lambda r: r[0])[1]
        peer_seconds, peer_errors = run_grid_search(path, list(errors))
    print(f"{len(errors)} candidates, {FOLDS} folds")
    print(f"spr cv        {seconds:6.2f} s (median of 3)   best error {min(errors.values()):.4f}")
    print(f"GridSearchCV  {peer_seconds:6.2f} s                 best error {min(peer_errors.values()):.4f}")
    print(f"Largest gap in a candidate's error: {max(abs(errors[key] - peer_errors[key]) for key in errors):.4f}")
    print(f"spr is {peer_seconds / seconds:.1f} times as fast; the target is {TARGET}.")
    return int(peer_seconds < TARGET * seconds)


if __name__ == "__main__":
    sys.exit(main())
