"""Parts of an HDF5 data set that were never written. The library reads them as zeros and gives no error."""

import math
import os
from typing import Any

import h5py
import numpy as np

from spr_cli.errors import InputError
from spr_cli.sources.formats.hdf5.handles import open_handle
from spr_cli.sources.storage.files import InputFile, open_file

DEEPEST_VIRTUAL = 8
WAY_OUT = "would read as zeros. Run its writer to the end, or store the number of good rows as 'count'."


def check_written(where: str, data: Any, needed: tuple[int, ...], depth: int = 0) -> list[InputFile]:
    """Refuse holes in the first `needed` places along each axis. Returns the other files that hold its values."""
    if not math.prod(needed):
        return []
    if data.is_virtual:
        return _check_virtual(where, data, needed, depth)
    if data.external:
        return _check_external(where, data)
    if data.chunks:
        _check_chunks(where, data, needed)
    elif not data.id.get_storage_size():
        raise InputError(f"{where} was created but never written, and would read as zeros. Run its writer to the end.")
    return []


def _check_chunks(where: str, data: Any, needed: tuple[int, ...]) -> None:
    def chunks_in(shape: tuple[int, ...]) -> int:
        return math.prod(-(-size // chunk) for size, chunk in zip(shape, data.chunks, strict=True))

    written = data.id.get_num_chunks()
    if needed != data.shape and chunks_in(needed) <= written < chunks_in(data.shape):
        inside: list[bool] = []
        data.id.chunk_iter(lambda chunk: inside.append(all(map(int.__lt__, chunk.chunk_offset, needed))))
        written = sum(inside)
    if written < chunks_in(needed):
        raise InputError(
            f"{where} is incomplete: only {written:,} of its {chunks_in(needed):,} chunks were written, "
            f"and the rest {WAY_OUT}"
        )


def _check_external(where: str, data: Any) -> list[InputFile]:
    files, left = [], data.size * data.dtype.itemsize
    prefix = os.fsdecode(data.id.get_access_plist().get_efile_prefix())
    for name, offset, size in data.external:
        if left <= 0:
            break
        path, share = os.path.join(prefix, name), min(size, left)
        if not os.path.isfile(path):
            raise InputError(
                f"{where} keeps its values in {name}, which is missing; run in the folder that holds it, "
                "or set HDF5_EXTFILE_PREFIX to that folder."
            )
        files.append(open_file(os.path.abspath(path)))
        if files[-1].size < offset + share:
            raise InputError(f"{where} keeps its values in {name}, which is truncated; the rest {WAY_OUT}")
        left -= share
    return files


def _locate(name: str, data: Any) -> str | None:
    """Where the library will find a virtual source, in the order that it looks."""
    home = os.path.dirname(data.file.filename)
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", home).split(":")
    relative = os.path.basename(name) if os.path.isabs(name) else name
    places = [os.path.join(folder, relative) for folder in (*filter(None, prefixes), home, ".")]
    return next(filter(os.path.isfile, [name, *places] if os.path.isabs(name) else places), None)


def _check_virtual(where: str, data: Any, needed: tuple[int, ...], depth: int) -> list[InputFile]:
    if depth > DEEPEST_VIRTUAL:
        raise InputError(f"{where} is a virtual data set whose sources lead in a circle; write it again.")
    files, mapped = [], 0
    for source in data.virtual_sources():
        mapped += source.vspace.get_select_npoints()
        if source.file_name == ".":
            files += _check_source(where, data.file, source, depth)
            continue
        if (path := _locate(source.file_name, data)) is None:
            raise InputError(
                f"{where} is a virtual data set whose source {source.file_name} is missing, and would read as zeros; "
                "put that file back."
            )
        files.append(open_file(os.path.abspath(path)))
        with open_handle(files[-1]) as handle:
            files += _check_source(where, handle, source, depth)
    if mapped < math.prod(needed):
        raise InputError(f"{where} is a virtual data set that its sources do not fill; the rest {WAY_OUT}")
    return files


def _check_source(where: str, handle: Any, source: Any, depth: int) -> list[InputFile]:
    name = f"{source.file_name}:{source.dset_name}"
    data = handle.get(source.dset_name)
    if not isinstance(data, h5py.Dataset):
        raise InputError(f"{where} is a virtual data set whose source {name} is missing; it would read as zeros.")
    if source.src_space.get_select_type() == h5py.h5s.SEL_ALL:
        needed, short = data.shape, data.size < source.vspace.get_select_npoints()
    else:
        needed = tuple(last + 1 for last in source.src_space.get_select_bounds()[1])
        short = len(needed) != data.ndim or bool(np.greater(needed, data.shape).any())
    if short:
        raise InputError(f"{where} is a virtual data set whose source {name} is too short; the rest {WAY_OUT}")
    return check_written(f"{name}, a source of {where},", data, needed, depth + 1)
