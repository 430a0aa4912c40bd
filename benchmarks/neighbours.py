"""Time `spr duplicates` and `spr outliers` beside cleanlab's Datalab and beside the floor, and count the rows found.

    python benchmarks/neighbours.py                       both parts; the larger file takes 2 GB
    python benchmarks/neighbours.py datalab --file x.h5   with the rows planted among your own `features`

Exits with 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
from speed_runs import STEP, Cost, apart, python, run, spr

COLUMNS, CLASSES, LATENT = 512, 100, 24
PLANTED = 0.004  # of the rows, for each kind
JITTER = 0.02, 0.2  # the range of a near copy's noise, in standard deviations of each column
LEAST_AGAINST_DATALAB, MOST_FLOORS, MOST_MIB = 5, 10, 1024
ISSUES = {"duplicates": "near_duplicate", "outliers": "outlier"}

DATALAB = """
import contextlib, sys, h5py, numpy as np
from cleanlab import Datalab
x, issue = h5py.File(sys.argv[1])["features"][:], sys.argv[2]
with contextlib.redirect_stdout(sys.stderr):
    lab = Datalab({"row": np.arange(len(x))}, verbosity=0)
    lab.find_issues(features=x, issue_types={issue: {}})
print("row", *np.flatnonzero(lab.get_issues(issue)[f"is_{issue}_issue"]), sep="\\n")
"""

# One read of the file, and one table of class scores.
FLOOR = f"""
import sys, h5py, numpy as np
x = h5py.File(sys.argv[1])["features"]
model = np.ones((x.shape[1], {CLASSES}), np.float32)
for first in range(0, len(x), {STEP}):
    np.argmax(x[first : first + {STEP}] @ model, axis=1)
"""


def write(path: Path, rows: int, own: Path | None) -> None:
    """Classes that vary in few directions, as embeddings do. An outlier is a row with its columns shuffled."""
    rng = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        if own:
            with h5py.File(own) as given:
                x = file.create_dataset("features", data=given["features"][:rows], dtype="f4")
        else:
            x = file.create_dataset("features", (rows, COLUMNS), "f4")
            centres, axes = (rng.standard_normal((count, COLUMNS), np.float32) for count in (CLASSES, LATENT))
            for first in range(0, rows, STEP):
                size = min(STEP, rows - first)
                part = rng.standard_normal((size, LATENT), np.float32) @ axes / np.float32(LATENT**0.5)
                part += 0.3 * rng.standard_normal(part.shape, np.float32)
                x[first : first + size] = part + centres[rng.integers(CLASSES, size=size)]
        spread = x[:STEP].std(axis=0)
        originals, copies, strays = rng.choice(len(x), (3, int(PLANTED * len(x))), replace=False)
        for original, copy, stray in zip(originals, copies, strays, strict=True):
            x[copy] = x[original] + rng.uniform(*JITTER) * spread * rng.standard_normal(len(spread))
            x[stray] = rng.permutation(x[stray])
    np.savez(path.with_suffix(".npz"), duplicates=np.r_[originals, copies], outliers=strays)


def measure(command: list[str], path: Path, name: str, repeats: int) -> tuple[Cost, int, int]:
    """The cost, the planted rows that are listed, and the other rows that are."""
    listed = path.with_suffix(".csv")
    cost = Cost.of([run(command, listed) for _ in range(repeats)])
    rows = [int(line.partition(",")[0]) for line in listed.read_text().splitlines()[1:]]
    found = np.count_nonzero(np.isin(rows, np.load(path.with_suffix(".npz"))[name]))
    return cost, int(found), len(rows) - int(found)


def compare(part: str, path: Path, repeats: int) -> bool:
    print(f"\n| {part} | Program | Time (s) | CPU (s) | Peak (MiB) | Planted rows found | Other rows | Ratio | |")
    print("|---|---|--:|--:|--:|--:|--:|--:|---|")
    held = True
    for name, issue in ISSUES.items():
        planted = len(np.load(path.with_suffix(".npz"))[name])
        ours, found, others = measure(spr(name, path, "--quiet"), path, name, repeats)
        if part == "datalab":
            peer, their_found, their_others = measure(python(DATALAB, path, issue), path, name, repeats)
            ratio, counts = peer.seconds / ours.seconds, f"{their_found:,} of {planted:,} | {their_others:,}"
            met = ratio >= LEAST_AGAINST_DATALAB and found >= their_found and others <= their_others
        else:
            peer, counts = Cost.of([run(python(FLOOR, path)) for _ in range(repeats)]), "|"
            ratio = ours.seconds / peer.seconds
            met = ratio <= MOST_FLOORS and ours.mib <= MOST_MIB
        verdict = f"{ratio:.1f} | {'met' if met else 'MISSED'}"
        print(f"| {name} | {part} | {_cells(peer)} | {counts} | | |")
        print(f"| {name} | spr | {_cells(ours)} | {found:,} of {planted:,} | {others:,} | {verdict} |", flush=True)
        held &= met
    return held


def _cells(cost: Cost) -> str:
    return f"{cost.seconds:.1f} | {cost.cpu_seconds:.1f} | {cost.mib:,.0f}"


def main() -> int:
    sizes = {"datalab": 50_000, "floor": 1_000_000}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", nargs="?", choices=sizes, help="what to compare with; by default, both")
    parser.add_argument("--rows", type=int, help="in place of 50,000 and a million")
    parser.add_argument("--file", type=Path, help="an HDF5 file with features, in place of made-up rows")
    parser.add_argument("--repeats", type=int, default=2, help="the fastest run of each counts")
    args, held = parser.parse_args(), True
    for part in [args.part] if args.part else sizes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "rows.h5")
            apart(write, path, args.rows or sizes[part], args.file)
            held &= compare(part, path, args.repeats)
    return not held


if __name__ == "__main__":
    sys.exit(main())
