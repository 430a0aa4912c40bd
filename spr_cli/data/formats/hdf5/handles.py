"""Opening HDF5 files, and the library's errors as sentences."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from spr_cli.core.errors import InputError, SprError
from spr_cli.data.storage.files import InputFile

LIBRARY_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError, AttributeError)
NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, 524)  # the last is the kernel's own ENOTSUPP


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
