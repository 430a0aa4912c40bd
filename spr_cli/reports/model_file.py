"""The winner of `spr cv` as plain named arrays, which NumPy or h5py reads without running any code."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from spr_cli.core.rows import Rows, encoding_of
from spr_cli.reports import hdf5
from spr_cli.reports.files.outputs import Output
from spr_cli.tuning.cv.model import LinearModel
from spr_cli.tuning.cv.result import Candidate

FORMAT = "spr-linear-model"
FORMAT_VERSION = 1


def write_model(
    output: Output, model: LinearModel, winner: Candidate, classes: Sequence[str], classifier: str, rows: Rows
) -> None:
    """HDF5 where the name asks for it, otherwise NPZ."""
    arrays: dict[str, Any] = {
        "format": np.array(FORMAT),
        "format_version": FORMAT_VERSION,
        "mean": model.mean,
        "scale": model.scale,
        "weights": model.weights,
        "intercept": model.intercept,
        "class_names": np.array(classes),
        "features": np.array(winner.features),
        "dims": winner.dims,
        "ridge": winner.ridge,
        "q": np.nan if winner.q is None else winner.q,
        "classifier": np.array(classifier),
    }
    if encoding := encoding_of(rows):
        arrays["feature_names"] = np.array(encoding.features)
        arrays["fill"] = encoding(np.full((1, len(encoding.used)), np.nan))[0]
    with output.binary() as file:
        if output.suffix in hdf5.SUFFIXES:
            file.write(_as_hdf5(arrays))
        else:
            np.savez(file, **arrays)


def _as_hdf5(arrays: dict[str, Any]) -> bytes:
    """Built in memory, since HDF5 copes badly with a disk that fills."""
    import h5py

    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as store:
        for name, values in arrays.items():
            array = np.asarray(values)
            is_text = array.dtype.kind == "U"
            store[name] = hdf5.fixed_text(array.ravel().tolist()).reshape(array.shape) if is_text else array
    return buffer.getvalue()
