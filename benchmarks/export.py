"""The cost of `spr export`, beside loading the file whole with its own library and writing the listed rows.

Prints a Markdown table of CPU time and peak memory.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

LISTED = "import numpy; rows = numpy.loadtxt('rows.txt', int)\n"
PLAIN = {
    "parquet": "from pyarrow import parquet\n"
    "parquet.write_table(parquet.read_table('in.parquet').take(rows), 'out.parquet', use_dictionary=False)",
    "h5": "import h5py\nwith h5py.File('in.h5') as old, h5py.File('out.h5', 'w') as new:\n"
    "    for name in old: new[name] = old[name][:][rows]",
}


def write_inputs(folder: Path, rows: int, dims: int) -> None:
    import h5py
    import pyarrow as pa
    from pyarrow import parquet

    rng = np.random.default_rng(0)
    features, labels = rng.standard_normal((rows, dims), np.float32), rng.integers(20, size=rows)
    ids = np.char.add("T-", rng.permutation(rows).astype(str))
    lists = pa.FixedSizeListArray.from_arrays(features.ravel(), dims).cast(pa.list_(pa.float32()))
    columns = {"id": ids, "text": np.char.add("a question about ", ids), "label": labels, "embedding": lists}
    parquet.write_table(pa.table(columns), folder / "in.parquet", use_dictionary=False)
    with h5py.File(folder / "in.h5", "w") as file:
        file["features"], file["labels"] = features, labels
    np.savetxt(folder / "rows.txt", np.flatnonzero(rng.random(rows) < 0.8), "%d")


def cost(folder: str, *words: str) -> tuple[float, float]:
    """CPU seconds and peak resident MiB."""
    _, status, usage = os.wait4(subprocess.Popen([sys.executable, *words], cwd=folder).pid, 0)
    if status:
        sys.exit(f"{' '.join(words)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--dims", type=int, default=64)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # Apart, since a child's peak memory starts from its parent's.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_inputs, (Path(folder), args.rows, args.dims))
        print("| Format | CPU time, as a ratio | Peak MiB | Peak MiB, loaded whole |\n|---|--:|--:|--:|")
        for suffix, code in PLAIN.items():
            plain = cost(folder, "-c", LISTED + code)
            words = f"export in.{suffix} --list rows.txt --out out.{suffix} --quiet".split()
            ours = cost(folder, "-m", "spr_cli", *words)
            print(f"| {suffix} | {ours[0] / plain[0]:.1f} | {ours[1]:.0f} | {plain[1]:.0f} |")


if __name__ == "__main__":
    main()
