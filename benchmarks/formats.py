"""Time `spr select` on one data set in each format and layout, beside one plain read of the same files.

The plain read loads the features whole with the format's own library, in a process of its own.
Prints a Markdown table. Needs PyArrow and safetensors: pip install ".[test]"
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from speed_runs import Cost, apart, python, run, spr

SHARDS = 1000
READ_HDF5 = "import h5py\nfor name in files:\n    with h5py.File(name) as file: file['features'][:]"
READ_NPY = "import numpy; numpy.load(files[0])"
READ_NPZ = "import numpy; numpy.load(files[0])['features']"
READ_PARQUET = "from pyarrow import parquet; parquet.ParquetFile(files[0]).read()"
READ_SAFETENSORS = "from safetensors.numpy import load_file; load_file(files[0])"
READ_CSV = "import numpy; numpy.loadtxt(files[0], delimiter=',', skiprows=1)"
Writer = Callable[[Path, np.ndarray, np.ndarray], None]


@dataclass(frozen=True)
class Case:
    title: str
    write: Writer
    read: str


def hdf5(chunks: Callable[[int, int], object] = lambda rows, dims: None, **options: object) -> Writer:
    def write(path: Path, x: np.ndarray, y: np.ndarray) -> None:
        import h5py

        with h5py.File(path, "w") as file:
            file.create_dataset("features", data=x, chunks=chunks(*x.shape), **options)
            file["labels"] = y

    return write


def zstd(path: Path, x: np.ndarray, y: np.ndarray) -> None:
    import hdf5plugin

    hdf5(lambda rows, dims: (min(rows, 1024), dims), **hdf5plugin.Zstd())(path, x, y)


def matlab(path: Path, x: np.ndarray, y: np.ndarray) -> None:
    hdf5(lambda dims, rows: (1, min(rows, 16384)), compression="gzip")(path.with_name("body"), x.T, y[None] + 1.0)
    path.write_bytes(b"MATLAB 7.3 MAT-file".ljust(512) + path.with_name("body").read_bytes())
    path.with_name("body").unlink()


def shards(path: Path, x: np.ndarray, y: np.ndarray) -> None:
    for k, part in enumerate(zip(np.array_split(x, SHARDS), np.array_split(y, SHARDS), strict=True)):
        hdf5()(path.with_name(f"{path.name}-{k:04}"), *part)


def npy(order: str) -> Writer:
    def write(path: Path, x: np.ndarray, y: np.ndarray) -> None:
        np.save(path, np.asarray(x, order=order))
        np.save(path.with_name("labels.npy"), y)

    return write


def safetensors(path: Path, x: np.ndarray, y: np.ndarray) -> None:
    from safetensors.numpy import save_file

    save_file({"features": x, "labels": y}, path)


def parquet(path: Path, x: np.ndarray, y: np.ndarray) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    lists = pa.ListArray.from_arrays(np.arange(len(x) + 1) * x.shape[1], x.ravel())
    pyarrow.parquet.write_table(pa.table({"features": lists, "labels": y}), path)


def csv(path: Path, x: np.ndarray, y: np.ndarray) -> None:
    header = ",".join([*(f"emb_{k}" for k in range(x.shape[1])), "label"])
    np.savetxt(path, np.c_[x, y], "%.6g", ",", header=header, comments="")


CASES = {
    "contiguous": Case("HDF5, contiguous", hdf5(), READ_HDF5),
    "chunked": Case("HDF5, h5py's own chunks", hdf5(lambda rows, dims: True), READ_HDF5),
    "row-chunks": Case("HDF5, a chunk for each row", hdf5(lambda rows, dims: (1, dims)), READ_HDF5),
    "column-chunks": Case("HDF5, a chunk for each column", hdf5(lambda rows, dims: (rows, 1)), READ_HDF5),
    "gzip": Case("HDF5, gzip and shuffle", hdf5(compression="gzip", shuffle=True), READ_HDF5),
    "gzip-columns": Case("HDF5, gzip by column", hdf5(lambda rows, dims: (rows, 1), compression="gzip"), READ_HDF5),
    "zstd": Case("HDF5, Zstandard plug-in", zstd, f"import hdf5plugin\n{READ_HDF5}"),
    "matlab": Case("MATLAB 7.3, transposed, gzip", matlab, READ_HDF5),
    "shards": Case(f"{SHARDS:,} HDF5 shards", shards, READ_HDF5),
    "npy": Case("NPY, row order", npy("C"), READ_NPY),
    "npy-columns": Case("NPY, column order", npy("F"), READ_NPY),
    "npz": Case("NPZ, compressed", lambda path, x, y: np.savez_compressed(path, features=x, labels=y), READ_NPZ),
    "safetensors": Case("safetensors", safetensors, READ_SAFETENSORS),
    "parquet": Case("Parquet, a list column", parquet, READ_PARQUET),
    "csv": Case("CSV", csv, READ_CSV),
}


def write_case(name: str, folder: Path, rows: int, dims: int, classes: int) -> None:
    rng = np.random.default_rng(0)
    truth = rng.integers(classes, size=rows)
    labels = np.where(rng.random(rows) < 0.3, (truth + rng.integers(1, classes, rows)) % classes, truth)
    features = rng.standard_normal((rows, dims), np.float32)
    features += (rng.standard_normal((classes, dims), np.float32) * np.float32(4.5 / dims**0.5))[truth]
    CASES[name].write(folder / "data", features, labels)


def measure(case: Case, folder: Path, repeats: int) -> str:
    files = sorted(map(str, folder.glob("data*")))
    labels = [word for path in folder.glob("labels.npy") for word in ("--labels", str(path))]
    read = python(f"import sys; files = sys.argv[1:]\n{case.read}", *files)
    runs = [(run(read), run(spr("select", "--quiet", *files, *labels))) for _ in range(repeats)]
    theirs, ours = (Cost.of(list(costs)) for costs in zip(*runs, strict=True))
    plain, whole, memory = theirs.seconds, ours.seconds, ours.mib
    size = sum(map(os.path.getsize, files)) / 2**20
    return f"| {case.title} | {size:.0f} | {plain:.2f} | {whole:.2f} | {whole / plain:.1f} | {memory:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--shape", type=int, nargs=3, default=[200_000, 256, 20], metavar=("ROWS", "DIMS", "CLASSES"))
    parser.add_argument("--repeats", type=int, default=2, help="the fastest run counts; 0 only writes the files")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the files here, and reuse them")
    args = parser.parse_args()
    shape = list(map(str, args.shape))
    print("| Format | MiB | Plain read (s) | `spr select` (s) | Ratio | Peak MiB |\n|---|--:|--:|--:|--:|--:|")
    for name in args.cases:
        with tempfile.TemporaryDirectory() as scratch:
            folder = (args.keep or Path(scratch)) / "-".join([name, *shape])
            if not folder.exists():
                folder.mkdir(parents=True)
                apart(write_case, name, folder, *args.shape)
            if args.repeats:
                print(measure(CASES[name], folder, args.repeats), flush=True)


if __name__ == "__main__":
    main()
