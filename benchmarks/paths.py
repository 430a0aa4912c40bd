"""Time the γ path beside scikit-learn's solvers, and `spr path` beside one read of a large file.

The peers get the explicit n-by-n design for free, and stop at the λ where the last row enters, as spr does.
`lasso_path` gets the coarsest grid that places every entry within 1%. Each solver has one thread.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
from sklearn.linear_model import lars_path, lasso_path
from threadpoolctl import threadpool_limits

import spr_cli

SPEEDUPS = {"l1": 10, "group": 50}
ERRORS = {"l1": 1e-6, "group": 0.01}
MOST_FLOORS = 40
GRID_RATIO = 1.02
PEER_TOLERANCE = 1e-5  # at its default of 1e-4, lasso_path itself misplaces entries by more than 1%
FLOOR = """
import sys, h5py, numpy as np
features = h5py.File(sys.argv[1])["features"]
gram, weights = 0.0, np.ones((features.shape[1], int(sys.argv[2])), np.float32)
for start in range(0, len(features), 16384):
    block = features[start : start + 16384].astype(np.float32, copy=False)
    gram += block.T @ block
    (block @ weights).argmax(axis=1)
"""


def make_rows(rows: int, columns: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian classes, with 30% of the labels moved to another class."""
    rng = np.random.default_rng(0)
    truth = rng.integers(classes, size=rows)
    features = rng.standard_normal((classes, columns))[truth] * 4.5 / columns**0.5 + rng.standard_normal(
        (rows, columns)
    )
    return features, np.where(rng.random(rows) < 0.3, (truth + rng.integers(1, classes, rows)) % classes, truth)


def fastest(work: Callable[[], object], repeats: int) -> tuple[float, object]:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def lars_error(design: np.ndarray, response: np.ndarray, found: np.ndarray) -> float:
    entries, total = np.zeros(len(design)), len(design)
    for column in response.T:
        alphas, _, gammas = lars_path(
            design, column, method="lasso", max_iter=10 * total, alpha_min=0.99 * found.min() / total
        )
        active = gammas != 0
        entries = np.maximum(entries, np.where(active.any(axis=1), total * alphas[active.argmax(axis=1) - 1], 0))
    return float(np.abs(found / entries - 1).max())


def lasso_error(design: np.ndarray, response: np.ndarray, found: np.ndarray) -> float:
    """How far an entry lies outside the two grid points between which the peer saw the row enter."""
    steps = int(np.log(found.max() / found.min()) / np.log(GRID_RATIO)) + 3
    grid = found.max() / GRID_RATIO ** np.arange(steps)
    gammas = lasso_path(design, response, alphas=grid / len(design), tol=PEER_TOLERANCE)[1]
    below = grid[gammas.any(axis=0).argmax(axis=1)]
    return float(np.maximum(below / found - 1, found / (below * GRID_RATIO) - 1).max().clip(0))


def against_peer(penalty: str, shape: list[int]) -> bool:
    features, labels = make_rows(*shape)
    columns = np.linalg.qr(np.column_stack([features, np.ones(len(features))]))[0]
    design = np.asfortranarray(np.eye(len(features)) - columns @ columns.T)
    response = design @ np.eye(shape[2])[labels]
    name, peer = ("lars_path", lars_error) if penalty == "l1" else ("lasso_path", lasso_error)
    with threadpool_limits(1):
        ours, path = fastest(lambda: spr_cli.path(features, labels, penalty=penalty, ridge=0, jobs=1), 3)
        theirs, error = fastest(lambda: peer(design, response, path.entry_lambda), 1)
    print(
        f"{penalty}: {ours:.3f} s, {name} {theirs:.1f} s, {theirs / ours:.0f} times as fast "
        f"(target {SPEEDUPS[penalty]}); entries differ by at most {error:.1e} (target {ERRORS[penalty]:g})"
    )
    return theirs / ours >= SPEEDUPS[penalty] and error <= ERRORS[penalty]


def against_floor(path: Path) -> bool:
    with h5py.File(path) as file:
        shape, classes = file["features"].shape, len(np.unique(file["labels"]))

    def run(*words: object) -> None:
        subprocess.run([sys.executable, *map(str, words)], check=True, stdout=subprocess.DEVNULL)

    floor, _ = fastest(lambda: run("-c", FLOOR, path, classes), 3)
    ours, _ = fastest(lambda: run("-m", "spr_cli", "path", path, "--quiet"), 2)
    print(
        f"spr path on {shape[0]:,} x {shape[1]}: {ours:.1f} s, floor {floor:.2f} s, "
        f"ratio {ours / floor:.0f} (target {MOST_FLOORS})"
    )
    return ours / floor <= MOST_FLOORS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["l1", "group", "floor"], help="run one of the three comparisons")
    parser.add_argument("--shape", type=int, nargs=3, default=[2000, 32, 10], metavar=("N", "D", "C"))
    parser.add_argument("--file", type=Path, help="HDF5 with features and labels, in place of 50,000 made-up rows")
    args = parser.parse_args()
    held = [against_peer(penalty, args.shape) for penalty in SPEEDUPS if args.only in (None, penalty)]
    if args.only in (None, "floor"):
        with tempfile.TemporaryDirectory() as folder:
            path = args.file or Path(folder, "rows.h5")
            if not args.file:
                features, labels = make_rows(50_000, 384, 10)
                with h5py.File(path, "w") as file:
                    file["features"], file["labels"] = features.astype(np.float32), labels
            held.append(against_floor(path))
    return not all(held)


if __name__ == "__main__":
    sys.exit(main())
