"""A file's first bytes decide how it is unpacked and read. Each reader is imported only when it is needed."""

import importlib
import weakref
import zlib
from collections.abc import Sequence

from spr_cli.core.errors import InputError
from spr_cli.data.checks import size_limits
from spr_cli.data.formats.container import Container
from spr_cli.data.formats.folders import PartName, partition_columns
from spr_cli.data.formats.metadata import apply_metadata
from spr_cli.data.linked_files import is_hdf5
from spr_cli.data.storage.files import CopiedFile, InputFile, copy_of
from spr_cli.data.tables.text import open_text

HEAD_BYTES = 4096
ARROW = {b"PAR1\x15": "Parquet", b"ARROW1\0\0": "Arrow", b"\xff\xff\xff\xff": "Arrow stream"}
MODULES = {b"\x1f\x8b\x08": "gzip", b"\xfd7zXZ\0": "lzma"} | {b"BZh%d1AY&SY" % k: "bz2" for k in range(1, 10)}
_copies: weakref.WeakValueDictionary[InputFile, CopiedFile] = weakref.WeakValueDictionary()


def open_container(file: InputFile, name: str | None = None, lengths: Sequence[int] = ()) -> Container:
    """What a file holds. `name` is what will be asked for, and `lengths` are the numbers of rows that would fit."""
    container = _open(uncompressed(file), name, lengths)
    try:
        container.entries = apply_metadata(container.entries, container.gather is not None)
        if isinstance(file.name, PartName):
            container.entries += partition_columns(container, file.name.columns)
    except BaseException:
        container.close()
        raise
    return container


def _open(file: InputFile, name: str | None, lengths: Sequence[int]) -> Container:
    head = file.read(0, HEAD_BYTES)
    if not head and file.name.endswith((".csv", ".json", ".jsonl")):  # as Spark writes a part that has no rows
        raise size_limits.NoRows.of("no_rows", "{where} is empty; check the job that wrote it.", where=file.name)
    if not head:
        raise InputError(f"{file.name} is empty; check the job that wrote it.")
    if head.startswith((b"\x93NUMPY", b"PK\x03\x04", b"PK\x05\x06")):
        from spr_cli.data.formats import numpy_files

        return numpy_files.open_npy(file) if head[0] == 0x93 else numpy_files.open_zip(file)
    if is_hdf5(file.stream()):
        from spr_cli.data.formats.hdf5.listing import open_hdf5

        return open_hdf5(file, name, matlab=head.startswith(b"MATLAB"))
    if head.startswith(b"MATLAB 5.0 MAT-file"):
        from spr_cli.data.formats.matlab import open_matlab

        return open_matlab(file)
    if kind := next((kind for signature, kind in ARROW.items() if head.startswith(signature)), None):
        from spr_cli.data.tables.arrow import open_arrow

        return open_arrow(file, kind)
    if head[8:10] in (b'{"', b"{}", b"{ ", b"{\n") and 0 in head[:8]:
        from spr_cli.data.formats.safetensors_file import open_safetensors

        return open_safetensors(file)
    return _open_text(file, name, lengths)


def _open_text(file: InputFile, name: str | None, lengths: Sequence[int]) -> Container:
    text = open_text(file)
    start, container = text.head(HEAD_BYTES).lstrip(" \r\n\t"), None
    if start.startswith(("[", "{")) or "\n{" in start or "\r{" in start:
        from spr_cli.data.tables.json_files import open_json

        container = open_json(text)
    if container is None:
        from spr_cli.data.tables.delimited import open_delimited

        container = open_delimited(text, name, lengths)
    container.notes += text.warnings
    return container


def uncompressed(file: InputFile) -> InputFile:
    head = file.read(0, 10)
    name = next((name for signature, name in MODULES.items() if head.startswith(signature)), None)
    if name is None:
        return file
    if (copy := _copies.get(file)) is None:
        module = importlib.import_module(name)
        try:
            with module.open(file.stream()) as stream:
                copy = _copies[file] = copy_of(file.name, file.path, stream, file)
        except (EOFError, OSError, zlib.error, getattr(module, "LZMAError", OSError)) as error:
            raise InputError(
                f"{file.name} is a truncated or damaged compressed file ({error}); copy it again."
            ) from error
    return copy
