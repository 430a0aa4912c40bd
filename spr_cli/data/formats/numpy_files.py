"""NPY and NPZ. Only their headers go through NumPy, so nothing is ever unpickled."""

import io
import math
import struct
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from spr_cli.core.errors import InputError, SprError
from spr_cli.data.checks import size_limits
from spr_cli.data.formats import refusals
from spr_cli.data.formats.container import TEXT, Container, Entry, FlatStore, Store, Unreadable
from spr_cli.data.formats.records import fields_of
from spr_cli.data.formats.sparse import gather_npz
from spr_cli.data.storage.decoded import DecodedStream
from spr_cli.data.storage.files import COPY_BYTES, InputFile
from spr_cli.data.storage.layouts import BFLOAT16, Bytes

LOCAL_HEADER = struct.Struct("<26xHH")  # of a ZIP member: the lengths of its name and of its extra field
DEFLATE_RATIO = 1040  # deflate cannot pack tighter than 1032 to 1


def _header(where: str, stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    try:
        version = npy.read_magic(stream)
        size = int.from_bytes(stream.read(2 if version == (1, 0) else 4), "little")
        if size > size_limits.MAX_HEADER_BYTES or len(header := stream.read(size)) < size:
            raise ValueError("the header claims to be longer than the limit, or than the file")
        if version >= (3, 0):  # it differs from 2.0 only in being UTF-8, and NumPy's reader of it is private
            header = header.decode().encode("latin-1", "backslashreplace")
        restated = io.BytesIO(len(header).to_bytes(4, "little") + header)
        with warnings.catch_warnings(action="ignore"):  # about files from Python 2
            shape, column_order, dtype = npy.read_array_header_2_0(restated, max_header_size=1 << 20)
    except InputError:
        raise
    except Exception as error:  # the header is Python source, and its parser raises errors of many kinds
        raise InputError(f"{where} has a damaged or incomplete NPY header; copy or write it again.") from error
    if min(shape, default=0) < 0 or dtype.shape:
        raise InputError(f"{where} has a damaged NPY header: its shape is {shape}. Copy or write it again.")
    # ml_dtypes' bfloat16 is saved as two bytes of no type.
    return shape, column_order, BFLOAT16 if dtype == np.dtype("V2") else dtype


def _entries(file: str, name: str, stream: IO[bytes], source: Bytes, start: int, size: int) -> list[Entry]:
    """The array in `stream`, whose `size` bytes also lie at `start` in `source`."""
    where = f"{file}:{name}" if name else file
    shape, column_order, dtype = _header(where, stream)
    needed, held = math.prod(shape) * dtype.itemsize, size - stream.tell()
    store: Store = FlatStore(source, start + stream.tell())
    if dtype.hasobject:
        store, dtype = Unreadable(refusals.pickled_array(file, name, shape)), TEXT
    elif needed > held:
        raise InputError(
            f"{where} is truncated: its header claims {needed:,} bytes of data, and it holds {held:,}. "
            "Copy or write it again."
        )
    elif needed < held and stream.seekable() and stream.seek(size - held + needed) and stream.read(6) == b"\x93NUMPY":
        raise InputError(
            f"{where} holds several arrays, saved one after another; save each as a file of its own and give them all."
        )
    layout = "column order" if column_order else "row order"
    entry = Entry(file, name, shape[::-1] if column_order else shape, dtype, store, column_order, layout=layout)
    return fields_of(entry) if dtype.names and dtype != BFLOAT16 else [entry]


def open_npy(file: InputFile) -> Container:
    entries = _entries(file.name, "", file.stream(), file, 0, file.size)
    if entries and isinstance(entries[0].store, Unreadable):
        raise InputError(entries[0].store.reason)
    return Container(file, "NPY", entries)


@dataclass(frozen=True)
class _Member:
    file: InputFile
    name: str

    def __call__(self) -> Iterator[bytes]:
        with _archive(self.file) as archive, archive.open(self.name) as member:
            while piece := member.read(COPY_BYTES):
                yield piece


@contextmanager
def _archive(file: InputFile) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file.stream()) as archive:
            yield archive
    except (SprError, MemoryError):
        raise
    except Exception as error:  # each method of compression has errors of its own
        raise InputError(
            f"{file.name} is a truncated or damaged NPZ or ZIP file ({error}); copy or write it again."
        ) from error


def _member_entries(file: InputFile, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> list[Entry]:
    name = info.filename.removesuffix(".npy")
    stored = info.compress_type == zipfile.ZIP_STORED
    most = info.compress_size * (1 if stored else DEFLATE_RATIO)
    if info.compress_size > file.size or (info.compress_type <= zipfile.ZIP_DEFLATED and info.file_size > most):
        raise zipfile.BadZipFile(f"{name} claims more than the file holds")
    with archive.open(info) as stream:
        if stored:
            lengths = LOCAL_HEADER.unpack(file.read(info.header_offset, LOCAL_HEADER.size))
            start = info.header_offset + LOCAL_HEADER.size + sum(lengths)
            return _entries(file.name, name, stream, file, start, info.file_size)
        source = DecodedStream(f"{file.name}:{name}", info.file_size, _Member(file, info.filename))
        entries = _entries(file.name, name, stream, source, 0, info.file_size)
        return [replace(entry, layout=f"{entry.layout}, compressed") for entry in entries]


def open_zip(file: InputFile) -> Container:
    with _archive(file) as archive:
        members = [info for info in archive.infolist() if info.filename.endswith(".npy")]
        if not members:
            raise InputError(refusals.other_archive(file.name, archive.namelist()))
        entries = [entry for info in members for entry in _member_entries(file, archive, info)]
    return Container(file, "NPZ", gather_npz(entries))
