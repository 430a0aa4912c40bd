"""Files that are known and not read, each with its way out."""

import os
import re
import shlex
from pathlib import Path

from spr_cli.core.messages import Message

NEVER = "which is never loaded, since unpickling can run code"
EXPORT = "export it as NPY, HDF5, Parquet or CSV"

SIGNATURES = {
    b"version https://git-lfs": "is a Git LFS pointer, not the data; run git lfs pull",
    b"/annex/objects/": "is a git-annex pointer, not the data; run git annex get",
    b"\xd0\xcf\x11\xe0": "is an Excel workbook; save the sheet as CSV",
    b"SQLite format 3": "is an SQLite database; export the table with sqlite3 -csv -header",
    b"\x28\xb5\x2f\xfd": "is compressed with Zstandard; give <(zstdcat FILE) in its place",
    b"\x04\x22\x4d\x18": "is compressed with LZ4; give <(lz4cat FILE) in its place",
    b"\x0e\x03\x13\x01": f"is an HDF4 file; {EXPORT}",
    b"CDF\x01": f"is a netCDF 3 file; {EXPORT}",
    b"CDF\x02": f"is a netCDF 3 file; {EXPORT}",
    b"RDX3\n": f"is an R workspace; {EXPORT}",
    b"X\n\x00\x00\x00": f"is an R object; {EXPORT}",
    b"\x89PNG": "is an image; give a folder with a subfolder of images for each class, or a table of their paths",
    b"\xff\xd8\xff": "is an image; give a folder with a subfolder of images for each class, or a table of their paths",
    b"%PDF-": "is a PDF document; give a file of features or labels",
    b"<!DOCTYPE html": "is a web page, perhaps from a failed download; fetch the data again",
    b"<!doctype html": "is a web page, perhaps from a failed download; fetch the data again",
    b"<html": "is a web page, perhaps from a failed download; fetch the data again",
    b"<?xml": "is an XML document, perhaps from a failed download; fetch the data again",
}
# A dict or a data frame keeps its names, and a few arrays in a tuple or a list become arr_0, arr_1 and so on.
SAVE = (
    "d = d if isinstance(d, dict) or hasattr(d, 'columns') "
    "else {f'arr_{i}': v for i, v in enumerate(d if len(d) < 8 else [d])}; "
    "np.savez('converted.npz', **{str(k): %s for k, v in d.items()})"
)
TORCH_MARK = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"  # the number that opens a checkpoint in PyTorch's old format
LIBSVM = re.compile(
    rb"(#.*\n)*([-+]?\d+(\.\d+|(,\d+)*)( qid:\d+)?( +\d+:[-+.\deE]+)+ *(#.*)?\r?\n){2}|[-+.\d]+( \d+:[-+.\deE]+){8}"
)
ARFF = re.compile(rb"(%.*\n|\s)*+@relation\s", re.IGNORECASE)
IMAGES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")
VERSIONED = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi"}
ICEBERG_VERSION = re.compile(r"v?[0-9][\w.-]*\.metadata\.json(\.gz)?")
HIVE_TRANSACTION = re.compile(r"(base|(delete_)?delta_[0-9]{7,})_[0-9]{7,}(_v?[0-9]+)*")


def _line(code: str, argument: str) -> str:
    return f'python -c "import sys, {code}" {shlex.quote(argument)}'


def _convert(file: str, what: str, imports: str, load: str, array: str) -> str:
    line = _line(f"numpy as np{imports}; d = {load}; {SAVE % array}", file)
    return f"{what}, {NEVER}. If you trust it, convert it with: {line}"


def pickled_array(file: str, key: str, shape: tuple[int, ...]) -> str:
    load = "np.load(sys.argv[1], allow_pickle=True)"
    load = f"dict({load})" if key else load if shape else f"{load}.item()"
    where = f"{file}:{key}" if key else file
    return _convert(file, f"{where} is a pickle of Python objects", "", load, "np.array(np.array(v).tolist())")


def torch_file(file: str) -> str:
    array = "(v.float() if v.dtype == torch.bfloat16 else v).detach().numpy() if torch.is_tensor(v) else np.array(v)"
    load = "torch.load(sys.argv[1], map_location='cpu', weights_only=False)"  # NumPy arrays need it
    return _convert(file, f"{file} is a PyTorch pickle", ", torch", load, array)


def other_archive(file: str, members: list[str]) -> str:
    if any(member.endswith("data.pkl") for member in members):
        return torch_file(file)
    if "[Content_Types].xml" in members or "content.xml" in members:
        return f"{file} is a spreadsheet workbook; save the sheet as CSV."
    if not members:
        return f"{file} is an empty archive; check the job that wrote it."
    return f"{file} is a ZIP archive with no NPY array in it; unzip it and name the file inside."


def single_vector(file: str, size: int) -> str:
    code = (
        "glob, numpy as np; f = sorted(glob.glob(sys.argv[1])); "
        "np.savez('converted.npz', features=[np.load(p) for p in f], ids=f)"
    )
    line = _line(code, os.path.join(os.path.dirname(file), "*.npy"))
    return (
        f"{file} is one vector of {size:,} numbers, not a table. If each item has such a file, stack them with: {line}"
    )


def _versioned(folder: object, kind: str) -> str:
    return f"{folder} is {kind} table, whose files also hold deleted rows; export it as plain Parquet."


def versioned_table(folder: str, parquet: bool = True) -> str | None:
    """Why the files of a folder are not read, if it lies in a table whose log says which of their rows count."""
    below = "data"
    for place in (real := Path(os.path.realpath(folder)), *real.parents):
        if HIVE_TRANSACTION.fullmatch(place.name):
            return _versioned(place.parent, "a transactional Hive")
        for log, kind in VERSIONED.items():
            if parquet and os.path.isdir(place / log):
                return _versioned(place, kind)
        versions = place.glob("metadata/*.metadata.json*") if parquet and below == "data" else ()
        if any(ICEBERG_VERSION.fullmatch(version.name) for version in versions):
            return _versioned(place, "an Iceberg")
        below = place.name
    return None


def folder_refusal(folder: str, names: list[str]) -> str | None:
    """Why a folder that holds these names is not read as the parts of a table."""
    if {".zarray", ".zgroup", "zarr.json"}.intersection(names):
        code = (
            "numpy as np, zarr; z = zarr.open(sys.argv[1], mode='r'); "
            "d = dict(z.arrays()) if isinstance(z, zarr.Group) else {'features': z}; "
            "np.savez('converted.npz', **{k: np.array(v[...].tolist()) if v.dtype.kind in 'OT' else v[...] "
            "for k, v in d.items()})"
        )
        return f"{folder} is a Zarr store, which is not read; convert its arrays with: {_line(code, folder)}"
    if any(map(HIVE_TRANSACTION.fullmatch, names)):
        return _versioned(folder, "a transactional Hive")
    if "_temporary" in names and "_SUCCESS" not in names:
        return f"{folder} is incomplete: it holds _temporary and no _SUCCESS. Run its writer to the end."
    if 2 * sum(name.lower().endswith(IMAGES) for name in names) > len(names):
        text = "{folder} is a folder of images; give {option.images} a folder with one such for each class."
        return Message("folder_of_images", text, folder=folder)
    return None


def refusal(file: str, head: bytes) -> str | None:
    """Why a file that starts with these bytes is not read."""
    for signature, reason in SIGNATURES.items():
        if head.startswith(signature):
            return f"{file} {reason}."
    if LIBSVM.match(head):
        code = (
            "numpy as np, sklearn.datasets as s; x, y = s.load_svmlight_file(sys.argv[1]); "
            "np.savez('converted.npz', features=x.toarray(), labels=y)"
        )
        return f"{file} is in libsvm (svmlight) format, which is not read; convert it with: {_line(code, file)}"
    if ARFF.match(head) or (head.startswith(b"%") and file.lower().endswith(".arff")):
        code = (
            "pandas as pd, scipy.io.arff as a; d = pd.DataFrame(a.loadarff(sys.argv[1])[0]); "
            "d.map(lambda v: (None if v == b'?' else v.decode()) if isinstance(v, bytes) else v)"
            ".to_csv('converted.csv', index=False)"
        )
        return f"{file} is in Weka's ARFF format, which is not read; convert it with: {_line(code, file)}"
    if head[257:262] == b"ustar":
        return f"{file} is a tar archive; unpack it and name the files inside."
    if head[:1] == b"\x80" and head[1:2] in (b"\x02", b"\x03", b"\x04", b"\x05") and TORCH_MARK in head[:32]:
        return torch_file(file)
    old_pickles = (b"(dp0\n", b"(lp0\n", b"(dp1\n", b"(lp1\n", b"cnumpy.", b"(cnumpy.", b"}q\x00", b"]q\x00", b"}q\x01")
    if head.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05", *old_pickles)):
        load = "pickle.load(open(sys.argv[1], 'rb'))"
        return _convert(file, f"{file} is a pickle", ", pickle", load, "np.array(np.array(v).tolist())")
    return None
