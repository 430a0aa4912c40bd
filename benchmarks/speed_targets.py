"""Time and memory of `select` for tags and numbers, beside 100 classes on the same features.

A row has a tag where it lies far along that tag's direction, which makes about three tags a row. Its number is its
place along another direction. 30% of the rows have one tag switched, or another row's number.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import NormalDist

import h5py
import numpy as np
from speed_runs import NOISE, STEP, Cost, Shape, apart, data_file, run, spr, warm

TAG_COUNTS = 100, 1000


def write_labels(features: Path, path: Path) -> None:
    rng = np.random.default_rng(0)
    with h5py.File(features) as source, h5py.File(path, "w") as file:
        rows, columns = source["features"].shape
        directions = rng.normal(0, columns**-0.5, (columns, max(TAG_COUNTS))).astype(np.float32)
        numbers = file.create_dataset("numbers", rows, "f4")
        tables = [file.create_dataset(f"tags{count}", (rows, count), "u1") for count in TAG_COUNTS]
        for first in range(0, rows, STEP):
            along = source["features"][first : first + STEP] @ directions
            wrong, values = np.flatnonzero(rng.random(len(along)) < NOISE), along[:, 0] + rng.normal(0, 0.1, len(along))
            values[wrong] = rng.permutation(values[wrong])
            numbers[first : first + STEP] = values
            for count, table in zip(TAG_COUNTS, tables, strict=True):
                tags = along[:, :count] > NormalDist().inv_cdf(1 - 3 / count)
                tags[wrong, rng.integers(count, size=len(wrong))] ^= True
                table[first : first + STEP] = tags


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=512)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keeps the data for later runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        features = data_file(args.folder or Path(scratch), Shape(args.rows, args.columns, 100))
        if not (labels := features.with_suffix(".labels.h5")).exists():
            apart(write_labels, features, labels)
        warm(features)
        cases = {"100 classes": [], "numbers": ["--labels", f"{labels}:numbers", "--tolerance", 0.5]}
        cases |= {f"{count:,} tags": ["--labels", f"{labels}:tags{count}", "--target", "tags"] for count in TAG_COUNTS}
        costs = {
            name: Cost.of([run(spr("select", features, "--q", 0.5, *words)) for _ in range(args.repeats)])
            for name, words in cases.items()
        }
    print("| Labels | Time (s) | Ratio | Peak (MiB) |\n|---|--:|--:|--:|")
    for name, cost in costs.items():
        print(f"| {name} | {cost.seconds:.1f} | {cost.seconds / costs['100 classes'].seconds:.2f} | {cost.mib:.0f} |")


if __name__ == "__main__":
    main()
