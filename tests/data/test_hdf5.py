"""HDF5 as h5py, MATLAB and AnnData write it."""

import ctypes
import errno
import os
import pickle
import subprocess
import sys
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
from source_tools import NAMES, ROWS, WORDS, X, Y, check, everything, h5, in_empty_folder, npy, raw, refused  # noqa: F401

from spr_cli.data import open_features, read_ids
from spr_cli.data.formats.hdf5 import store as hdf5_store
from spr_cli.data.formats.hdf5.store import TiledRows
from spr_cli.data.storage import scratch
from spr_cli.data.storage.layouts import FlatRows, GridRows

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


def prefilled(written, fill=-1, labels=Y, **layout):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("features", X.shape, "f4", fillvalue=fill, **layout)[written] = X[written]
        file["labels"] = labels
    return "a.h5"


@pytest.mark.parametrize("fill", [-1, 0.1, 9.969209968386869e36])
@pytest.mark.parametrize("layout", [{}, {"chunks": (70, 20), "compression": "gzip"}], ids=str)
@pytest.mark.parametrize("written", [np.r_[:80], np.r_[1:9, 11:ROWS]], ids=["end", "scattered"])
def test_rows_that_hold_the_fill_value(written, layout, fill):
    refused(f"{ROWS - len(written)} labelled rows .* fill value", prefilled(written, fill, **layout))
    kept = {"x": X[written], "names": Y[written].astype(str).tolist()}
    assert check("a.h5", skip_bad_rows=True, **kept).index.tolist() == written.tolist()
    check(prefilled(written, fill, np.where(np.isin(range(ROWS), written), Y, -1), **layout), **kept)


@pytest.mark.parametrize("chunks", [None, (20,)])
@pytest.mark.parametrize(("fill", "dtype"), [(-1, "i4"), (-999, "i2"), (255, "u1"), (np.nan, "f4"), (1e20, "f4")])
def test_labels_that_were_never_written_are_missing(fill, dtype, chunks):
    with h5py.File("a.h5", "w") as file:
        file["features"] = X
        file.create_dataset("labels", (ROWS,), dtype, chunks=chunks, fillvalue=fill)[:70] = Y[:70]
    check("a.h5", x=X[:70], names=Y[:70].astype(str).tolist())


@pytest.mark.parametrize("fill", [0, 2])
def test_unwritten_labels_that_would_read_as_a_class(fill):
    with h5py.File("a.h5", "w") as file:
        file["features"] = X
        file.create_dataset("labels", (ROWS,), "i4", chunks=(20,), fillvalue=fill)[:70] = Y[:70]
    refused("4 of its 6 chunks", "a.h5")


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("maxshape", [(300, None), (None, 20), (None, None), (300, 50)], ids=str)
def test_the_newest_format_growing_along_any_axis(maxshape, compression):
    with h5py.File("a.h5", "w", libver="latest") as file:
        file.create_dataset("features", data=X, maxshape=maxshape, chunks=(50, 7), compression=compression)
        file["labels"] = Y
    check("a.h5")
    with h5py.File("a.h5", "a") as file:
        file["features"].resize(300, 0)
        file["features"][250:] = 1
        file["features"].attrs["count"] = ROWS
    check("a.h5", labels=npy("y.npy", Y))
    with h5py.File("a.h5", "a") as file:
        file["features"].attrs["count"] = 200
    refused("9 of its 12 chunks", "a.h5", labels=npy("y.npy", np.resize(Y, 200)))


@pytest.mark.skipif(sys.platform != "linux", reason="h5py has no call for this, so its library is asked directly")
@pytest.mark.parametrize("shuffle", [False, True])
def test_edge_chunks_that_are_stored_raw(shuffle):
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_chunk((50, 7))
    assert ctypes.CDLL(h5py.defs.__file__).H5Pset_chunk_opts(ctypes.c_int64(plist.id), 2) == 0
    if shuffle:
        plist.set_shuffle()
    plist.set_deflate(4)
    with h5py.File("a.h5", "w", libver="latest") as file:
        h5py.h5d.create(file.id, b"features", h5py.h5t.NATIVE_FLOAT, h5py.h5s.create_simple(X.shape), dcpl=plist)
        file["features"][...], file["labels"] = X, Y
    check("a.h5")


def test_a_virtual_data_set_that_grows_with_its_sources():
    layout, end = h5py.VirtualLayout((2, 20), "f4", maxshape=(None, 20)), h5py.h5s.UNLIMITED
    for k in range(2):
        h5(f"part{k}.h5", {"x": X[k::2]}, maxshape=(None, 20))
        layout[k:end:2] = h5py.VirtualSource(f"part{k}.h5", "x", (1, 20), maxshape=(None, 20))[:end]
    with h5py.File(h5(sets={"labels": Y}), "a") as file:
        file.create_virtual_dataset("features", layout)
    refused("grows with its sources", "a.h5")


def test_a_virtual_data_set_of_a_series_of_files():
    space = h5py.h5s.create_simple((0, 20), (h5py.h5s.UNLIMITED, 20))
    space.select_hyperslab((0, 0), (h5py.h5s.UNLIMITED, 1), (40, 1), (40, 20))
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_virtual(space, b"part%b.h5", b"x", h5py.h5s.create_simple((40, 20)))
    with h5py.File(h5(sets={"labels": Y}), "a") as file:
        h5py.h5d.create(file.id, b"features", h5py.h5t.NATIVE_FLOAT, space, dcpl=plist)
    parts = [h5(f"part{k}.h5", {"x": part}) for k, part in enumerate(np.split(X, 3))]
    refused("grows with its sources", "a.h5")
    check(*parts, labels="a.h5:labels")


@pytest.mark.parametrize("moved", [["all.h5", "part0.h5", "part1.h5"], []], ids=["beside the link", "beside the file"])
@pytest.mark.parametrize("name", ["features", "linked"])
def test_linked_files_and_a_symbolic_link(name, moved, monkeypatch):
    with h5py.File(virtual(), "a") as file:
        file["linked"] = h5py.ExternalLink("part1.h5", "x")
    os.mkdir("view")
    for k, part in enumerate(moved):  # as a cache of downloads keeps them
        os.rename(f"dump/{part}", f"dump/blob{k}")
        os.symlink(f"../dump/blob{k}", f"view/{part}")
    if not moved:
        os.symlink("../dump/all.h5", "view/all.h5")
    sent = pickle.dumps(open_features(f"view/all.h5:{name}"))
    monkeypatch.chdir("dump")
    np.testing.assert_array_equal(everything(pickle.loads(sent)), X if name == "features" else X[70:])


def test_anndata_with_a_frame_of_features_and_a_count_among_its_notes():
    import anndata
    import pandas as pd

    table = pd.DataFrame({"label": Y}, index=[f"cell{k}" for k in range(ROWS)])
    frame = pd.DataFrame(X, table.index).add_prefix("pc")
    anndata.AnnData(-X, table, obsm={"pca": frame}, uns={"count": 2.5}).write_h5ad("c.h5ad")
    check("c.h5ad:obsm/pca")
    check("c.h5ad:pca", labels=":label")
    check("c.h5ad", x=-X)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_matlab_sparse_matrix(transposed):
    from scipy import sparse

    x = np.maximum(X, 0)
    matrix = sparse.csc_matrix(x.T if transposed else x, dtype=float)

    def write(file):
        file.update({"X/data": matrix.data, "X/ir": matrix.indices.astype("u8"), "X/jc": matrix.indptr.astype("u8")})
        file["X"].attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(matrix.shape[0]))
        file["Y"] = Y[None] * 1.0

    check(matlab(write), x=x)


def test_a_matlab_struct_array():
    import scipy.io

    def write(file):
        matlab_cells(file, "items/label", WORDS)
        del file["items/label"].attrs["MATLAB_class"]
        cells = [[file.create_dataset(f"#refs#/x{k}", data=row[:, None]).ref] for k, row in enumerate(X)]
        file.create_dataset("items/feat", data=cells, dtype=h5py.ref_dtype)

    check(matlab(write), names=WORDS)
    items = np.array(list(zip(X, WORDS, strict=True)), [("feat", "O"), ("label", "O")])
    scipy.io.savemat("b.mat", {"items": items})
    check("b.mat", names=WORDS)
    items["feat"][9] = X[9, :5]
    scipy.io.savemat("b.mat", {"items": items})
    refused("Row 9 .* not 20 numbers", "b.mat")
