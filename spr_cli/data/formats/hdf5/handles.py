"""Opening HDF5 files and data sets safely.

The library's errors become sentences. It gives none for parts that were never written, which it reads as the fill
value, so those are looked for here.
"""

import errno
import itertools
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from spr_cli.core.errors import InputError, SprError
from spr_cli.data.linked_files import locate
from spr_cli.data.storage.files import InputFile, open_file

LIBRARY_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError, AttributeError)
NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, 524)  # the last is the kernel's own ENOTSUPP
DEEPEST_VIRTUAL = 8
WAY_OUT = (
    "would read as zeros, or as its fill value. Run its writer to the end, or store the number of good rows as 'count'."
)


@contextmanager
def library_errors(where: str, file: InputFile | None = None) -> Iterator[None]:
    try:
        yield
    except SprError:
        raise
    except LIBRARY_ERRORS as error:
        if file:
            file.check_unchanged()
        raise InputError(f"{where} is damaged or incomplete ({error}); copy or write it again.") from error


def _open(file: InputFile, path: Path | None) -> Any:
    if file.on_disk is None:
        return h5py.File(file.stream(), "r")
    # The library looks for linked files beside the name that it is given, which may be a symbolic link.
    path = path or Path(file.name).absolute()
    path = path if Path(os.path.realpath(path)) == file.on_disk else file.on_disk
    try:
        return h5py.File(path, "r")
    except OSError as error:
        if error.errno not in NO_LOCKS and not any(f"errno = {code}," in str(error) for code in NO_LOCKS):
            raise
    # With no lock to warn of a writer, the check for changes does.
    return h5py.File(path, "r", locking=False)


def open_handle(file: InputFile, path: Path | None = None) -> Any:
    """`path` is what the file was first opened as, for a worker, whose current folder may be another."""
    with library_errors(file.name, file):
        try:
            return _open(file, path)
        except OSError as error:
            text = str(error)
            if "truncated file" in text:
                raise InputError(f"{file.name} is truncated: it ends early. Copy or write it again.") from error
            if "unable to lock" in text.lower():
                raise InputError(
                    f"{file.name} is locked by a program that has it open for writing; "
                    "run again when that program has closed it."
                ) from error
            if "already open for write" in text:
                raise InputError(
                    f"{file.name} is marked as open for writing; wait for its writer to close it, "
                    "or, if the writer crashed, clear the mark with h5clear -s."
                ) from error
            raise


def load_filters(where: str, data: Any) -> None:
    """Import the compression plug-ins only for a data set that needs one."""
    plist = data.id.get_create_plist()
    filters = [plist.get_filter(k) for k in range(plist.get_nfilters())]
    if not data.is_virtual and all(h5py.h5z.filter_avail(code) for code, *_ in filters):
        return
    import hdf5plugin  # noqa: F401

    for code, _, _, name in filters:
        if not h5py.h5z.filter_avail(code):
            raise InputError(
                f"{where} needs the HDF5 compression plug-in {code} {name.decode(errors='replace')[:40]!r}; "
                "set HDF5_PLUGIN_PATH to its folder, or write the file again with gzip."
            )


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
        raise InputError(f"{where} was created but never written; run its writer to the end.")
    return []


def has_chunk_offsets(data: Any) -> bool:
    """The library reports wrong places for the chunks of a data set that can grow only along a later axis."""
    return data.maxshape[0] is None or data.maxshape.count(None) != 1


def chunks_in(data: Any, shape: tuple[int, ...]) -> int:
    return math.prod(-(-size // chunk) for size, chunk in zip(shape, data.chunks, strict=True))


def _is_stored(data: Any, corner: tuple[int, ...]) -> bool:
    try:
        return bool(data.id.read_direct_chunk(corner))
    except (RuntimeError, OSError):
        return False


def _check_chunks(where: str, data: Any, needed: tuple[int, ...]) -> None:
    written, wanted = data.id.get_num_chunks(), chunks_in(data, needed)
    if wanted <= written < chunks_in(data, data.shape):
        inside: list[bool] = []
        if has_chunk_offsets(data):
            data.id.chunk_iter(lambda chunk: inside.append(all(map(int.__lt__, chunk.chunk_offset, needed))))
        else:
            corners = itertools.product(*map(range, itertools.repeat(0), needed, data.chunks))
            inside = [_is_stored(data, corner) for corner in corners]
        written = sum(inside)
    if written < wanted:
        raise InputError(
            f"{where} is incomplete: only {written:,} of its {wanted:,} chunks were written, and the rest {WAY_OUT}"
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


def _is_unlimited(space: Any) -> bool:
    if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS or not space.is_regular_hyperslab():
        return False
    _, _, counts, blocks = space.get_regular_hyperslab()
    return h5py.h5s.UNLIMITED in (*counts, *blocks)


def _check_virtual(where: str, data: Any, needed: tuple[int, ...], depth: int) -> list[InputFile]:
    if depth > DEEPEST_VIRTUAL:
        raise InputError(f"{where} is a virtual data set whose sources lead in a circle; write it again.")
    files, mapped = [], 0
    for source in data.virtual_sources():
        if _is_unlimited(source.vspace):
            raise InputError(
                f"{where} is a virtual data set that grows with its sources, so a gap in it would pass for zeros; "
                "give those files in its place, or copy it into a plain data set."
            )
        mapped += (size := source.vspace.get_select_npoints())
        if source.file_name == ".":
            files += _check_source(where, data.file, source, size, depth)
            continue
        if not (paths := locate(source.file_name, data.file.filename, "HDF5_VDS_PREFIX")):
            raise InputError(
                f"{where} is a virtual data set whose source {source.file_name} is missing, and would read as zeros; "
                "put that file back."
            )
        files.append(open_file(os.path.abspath(paths[0])))
        with open_handle(files[-1]) as handle:
            files += _check_source(where, handle, source, size, depth)
    if mapped < math.prod(needed):
        raise InputError(f"{where} is a virtual data set that its sources do not fill; the rest {WAY_OUT}")
    return files


def _check_source(where: str, handle: Any, source: Any, size: int, depth: int) -> list[InputFile]:
    name, space = f"{source.file_name}:{source.dset_name}", source.src_space
    data = handle.get(source.dset_name)
    if not isinstance(data, h5py.Dataset):
        raise InputError(f"{where} is a virtual data set whose source {name} is missing; it would read as zeros.")
    if space.get_select_type() == h5py.h5s.SEL_ALL:
        needed, short = data.shape, data.size < size
    else:
        needed = tuple(last + 1 for last in space.get_select_bounds()[1])
        short = len(needed) != data.ndim or bool(np.greater(needed, data.shape).any())
    if short:
        raise InputError(f"{where} is a virtual data set whose source {name} is too short; the rest {WAY_OUT}")
    return check_written(f"{name}, a source of {where},", data, needed, depth + 1)
