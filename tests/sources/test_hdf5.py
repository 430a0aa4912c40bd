"""HDF5 as h5py, MATLAB and AnnData write it."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
from source_tools import NAMES, ROWS, WORDS, X, Y, check, h5, in_empty_folder, raw, refused  # noqa: F401

from spr_cli.sources import read_ids
from spr_cli.sources.formats.hdf5 import store as hdf5_store
from spr_cli.sources.storage import scratch
from spr_cli.sources.storage.decoded import TiledRows
from spr_cli.sources.storage.layouts import FlatRows, GridRows

LAYOUTS = [
    {},
    {"chunks": (32, 20)},
    {"chunks": (50, 7)},
    {"chunks": (ROWS, 1)},
    {"chunks": (1, 20), "maxshape": (None, 20)},
    {"chunks": (500, 32), "maxshape": (None, None)},
    {"chunks": (50, 7), "compression": "gzip"},
    {"chunks": (50, 7), "compression": "gzip", "shuffle": True},
    {"chunks": (ROWS, 3), "compression": "gzip", "shuffle": True},
    {"chunks": (32, 20), "compression": "gzip", "fletcher32": True},
    {"chunks": (32, 20), "compression": "lzf"},
    {"chunks": (32, 20), **hdf5plugin.Zstd()},
    {"chunks": (32, 20), **hdf5plugin.Blosc()},
]


@pytest.fixture
def small_tiles(monkeypatch):
    """Make a small table take the routes of a large one."""
    monkeypatch.setattr(hdf5_store, "TILE_BYTES", 2000)
    monkeypatch.setattr(hdf5_store, "LARGEST_BAND", 4500)
    monkeypatch.setattr(hdf5_store, "SMALL_CHUNK", 200)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("dtype", ["<f4", ">f8", "<f2"])
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_every_layout_reads_back(layout, dtype):
    check(h5(sets={"features": X.astype(dtype), "labels": Y.astype(">i2")}, **layout))


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("layout", [{}, {"chunks": (7, 50)}, {"chunks": (3, ROWS), "compression": "gzip"}], ids=str)
def test_transposed_features_are_turned(layout):
    assert "transposed" in check(h5(sets={"features": X.T, "labels": Y}, **layout)).taken


@pytest.mark.parametrize("layout", [{}, {"chunks": (16, 2, 5), "compression": "gzip"}], ids=str)
def test_further_axes_are_flattened(layout):
    assert "flattened from 4 x 5" in check(h5(sets={"features": X.reshape(-1, 4, 5), "labels": Y}, **layout)).taken


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize(("layout", "kind"), [(0, FlatRows), (2, GridRows), (6, TiledRows)])
def test_plain_layouts_bypass_the_library(layout, kind):
    assert isinstance(check(h5(**LAYOUTS[layout])).stored_features, kind)


@pytest.mark.usefixtures("small_tiles")
def test_compressed_tiles_are_decoded_once(monkeypatch):
    decoded, decode = [], hdf5_store._DatasetTiles.decode
    monkeypatch.setattr(hdf5_store._DatasetTiles, "decode", lambda *given: decoded.append(given[1]) or decode(*given))
    check(h5(chunks=(30, 20), compression="gzip"), travels=False)
    assert sorted(rows.start for rows in decoded) == [0, 30, 60, 90]


@pytest.mark.usefixtures("small_tiles")
def test_a_full_temporary_disk_only_costs_time(monkeypatch):
    monkeypatch.setattr(scratch.Scratch, "has_room", lambda *_: False)
    check(h5(chunks=(30, 20), compression="gzip"))


def test_a_type_that_numpy_lacks_is_converted_by_the_library():
    with h5py.File("a.h5", "w") as file:
        kind = h5py.h5t.STD_I32LE.copy()
        kind.set_precision(12)
        kind.set_offset(4)
        h5py.h5d.create(file.id, b"features", kind, h5py.h5s.create_simple(X.shape))
        file["features"][...], file["labels"] = X * 16, Y
    check("a.h5", x=X * 16)


def test_rows_of_variable_length():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("features", (ROWS,), h5py.vlen_dtype("f4"))[:] = list(X)
        file["labels"] = Y
    check("a.h5")
    with h5py.File("a.h5", "a") as file:
        file["features"][9] = X[9, :5]
    refused("different lengths", "a.h5")


def test_a_table_of_records():
    records = np.zeros(ROWS, [("id", "i4"), ("embedding", "f4", 20), ("label", "S16")])
    records["embedding"], records["label"] = X, np.char.encode(WORDS)
    check(h5(sets={"table": records}), names=WORDS, travels=False)


def matlab(sets):
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        sets(file)
    with open("a.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    return "a.mat"


def matlab_cells(file, name, texts):
    cells = file.create_dataset(name, (1, len(texts)), h5py.ref_dtype)
    cells.attrs["MATLAB_class"] = np.bytes_("cell")
    for k, text in enumerate(texts):
        chars = file.create_dataset(f"#refs#/{name}{k}", data=np.frombuffer(text.encode("utf-16-le"), "<u2")[:, None])
        chars.attrs["MATLAB_class"] = np.bytes_("char")
        cells[0, k] = chars.ref


def test_matlab_is_transposed_even_when_square():
    check(matlab(lambda file: file.update(X=X[:20].T, Y=Y[None, :20] * 1.0)), x=X[:20], names=list(map(str, Y[:20])))


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_matlab_class_names_count_from_one(compression):
    def write(file):
        file.create_dataset("feats", data=X.T, compression=compression)
        file["labels"] = Y[:, None] + 1.0
        matlab_cells(file, "class_names", [*NAMES, "unused"])

    assert "'unused'" in check(matlab(write), names=WORDS).warnings[0]


def test_matlab_cells_of_text():
    check(matlab(lambda file: (file.update(X=X.T), matlab_cells(file, "labels", WORDS))), names=WORDS)


def test_anndata():
    import anndata
    import pandas as pd
    from scipy import sparse

    kinds = pd.Categorical([*WORDS[:-2], None, None])
    table = pd.DataFrame({"cell_type": kinds, "batch": pd.array([*Y[:-1], None], "Int64")})
    table.index = [f"cell{k}" for k in range(ROWS)]
    counts = np.maximum(X, 0)
    anndata.AnnData(sparse.csr_matrix(counts), table, obsm={"X_pca": X}).write_h5ad("c.h5ad", compression="gzip")
    dataset = check("c.h5ad:obsm/X_pca", labels="c.h5ad:obs/cell_type", x=X[:-2], names=WORDS[:-2])
    assert read_ids(":obs/_index", dataset).tolist() == list(table.index)
    check("c.h5ad:X", labels=":obs/batch", x=counts[:-1], names=list(map(str, Y[:-1])))
    refused("obsm/X_pca", "c.h5ad")


def test_categories_as_bytes_with_unsigned_looking_codes():
    codes = np.r_[Y[:-1], -1].astype("i1")
    sets = {"x": X, "obs/kind/codes": codes, "obs/kind/categories": np.char.encode(NAMES)}
    check(h5(sets=sets), labels=":obs/kind", x=X[:-1], names=WORDS[:-1])
    refused("code 4", h5(sets=sets | {"obs/kind/codes": Y + 1}), labels=":obs/kind")


@pytest.mark.parametrize("place", ["data set", "file", "labels", "enum"])
def test_stored_class_names(place):
    with h5py.File("a.h5", "w") as file:
        file["features"] = X
        kind = h5py.enum_dtype({name: k for k, name in enumerate(NAMES)}, "i8") if place == "enum" else "i8"
        labels = file.create_dataset("labels", data=Y, dtype=kind)
        holder = {"data set": file, "file": file.attrs, "labels": labels.attrs, "enum": {}}[place]
        holder["class_names"] = NAMES.astype(h5py.string_dtype())
    assert check("a.h5", names=WORDS).given.values == (0, 1, 2, 3)


@pytest.mark.parametrize("as_attribute", [False, True])
def test_padding_past_a_count_need_not_be_written(as_attribute):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("all_feats", (500, 20), "f4", chunks=(50, 20))[:ROWS] = X
        file.create_dataset("all_labels", (500,), "i4", chunks=(50,))[:ROWS] = Y
        (file.attrs if as_attribute else file)["count"] = ROWS
    assert check("a.h5").stored_rows == ROWS


def test_a_count_past_the_end():
    refused("count is 121", h5(sets={"features": X, "labels": Y, "count": [ROWS + 1]}))


@pytest.mark.parametrize(
    ("layout", "rows", "match"),
    [({"chunks": (20, 20)}, 60, "3 of its 6 chunks"), ({}, 0, "never written"), ({}, 60, "last 60 rows")],
)
def test_a_writer_that_stopped(layout, rows, match):
    with h5py.File("a.h5", "w") as file:
        features = file.create_dataset("features", X.shape, "f4", **layout)
        file["labels"] = Y
        if rows:
            features[:rows] = X[:rows]
    refused(match, "a.h5")


def test_an_unwritten_tail_can_be_skipped_and_zero_rows_elsewhere_are_data():
    padded = h5(sets={"features": np.pad(X, ((0, 30), (0, 0))), "labels": np.pad(Y, (0, 30))})
    assert "last 30 rows" in check(padded, skip_bad_rows=True).warnings[0]
    sparse = np.where((np.arange(ROWS) % 5 == 0) | (np.arange(ROWS) > 100), 0, X.T).T
    check(h5(sets={"features": sparse, "labels": Y}), x=sparse)


def virtual(rows=ROWS):
    os.mkdir("dump")
    layout = h5py.VirtualLayout(X.shape, "f4")
    for k, part in enumerate((slice(0, 70), slice(70, rows))):
        h5(f"dump/part{k}.h5", {"x": X[part]})
        layout[part] = h5py.VirtualSource(f"part{k}.h5", "x", X[part].shape)
    with h5py.File("dump/all.h5", "w") as file:
        file.create_virtual_dataset("features", layout)
        file["labels"] = Y
    return "dump/all.h5"


def test_virtual_sources_are_inputs():
    assert [path.name for path in check(virtual()).files] == ["all.h5", "part0.h5", "part1.h5"]


@pytest.mark.parametrize(
    ("spoil", "match"),
    [
        (lambda: os.remove("dump/part1.h5"), r"part1\.h5 is missing"),
        (lambda: h5("dump/part1.h5", {"other": X}), r"part1\.h5:x is missing"),
        (lambda: h5("dump/part1.h5", {"x": X[:9]}), "too short"),
    ],
)
def test_faulty_virtual_sources(spoil, match):
    name = virtual()
    spoil()
    refused(match, name)


def test_a_gap_between_virtual_sources():
    refused("do not fill", virtual(rows=117))


def test_external_storage():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("features", X.shape, "f4", external=[(raw("x.bin", X.tobytes()), 0, X.nbytes)])
        file["labels"] = Y
    check("a.h5")
    os.truncate("x.bin", X.nbytes - 4)
    refused("truncated", "a.h5")
    os.remove("x.bin")
    refused(r"x\.bin, which is missing", "a.h5")


def test_links():
    with h5py.File("a.h5", "w") as file:
        file["features"], file["labels"] = h5py.ExternalLink(h5("b.h5", {"pad": Y, "x": X}), "x"), Y
        file["loop"] = h5py.SoftLink("/")
    assert Path("b.h5").resolve() in check("a.h5").files
    os.remove("b.h5")
    refused(r"links to b\.h5", "a.h5")


def test_an_unknown_filter_is_named():
    with h5py.File("a.h5", "w") as file:
        features = file.create_dataset("x", X.shape, "f4", chunks=X.shape, compression=40000, allow_unknown_filter=True)
        features.id.write_direct_chunk((0, 0), b"packed")
        file["y"] = Y
    refused("plug-in 40000.*HDF5_PLUGIN_PATH", "a.h5")


def test_a_damaged_chunk():
    with h5py.File(h5(chunks=(60, 20), compression="gzip")) as file:
        offset = file["features"].id.get_chunk_info(0).byte_offset
    with open("a.h5", "r+b") as file:
        file.seek(offset + 100)
        file.write(b"junk")
    refused("damaged", "a.h5")


def test_a_file_that_its_writer_holds():
    hold = "import h5py, sys; file = h5py.File('a.h5', 'a'); print(flush=True); sys.stdin.read()"
    h5()
    with subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        refused("locked by a program", "a.h5")
    check("a.h5")


def test_a_file_system_without_locks(monkeypatch):
    class NoLocks(h5py.File):
        def __init__(self, name, mode="r", locking=None, **options):
            if isinstance(name, Path) and locking is not False:
                raise OSError(errno.ENOLCK, "unable to lock file")
            super().__init__(name, mode, locking=locking, **options)

    h5()
    monkeypatch.setattr(h5py, "File", NoLocks)
    check("a.h5")
