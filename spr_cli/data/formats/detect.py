"""A file's first bytes decide how it is read. Each reader is imported only when it is needed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from spr_cli.core.errors import InputError
from spr_cli.data.checks import size_limits
from spr_cli.data.formats import refusals
from spr_cli.data.formats.compressed import uncompressed
from spr_cli.data.formats.container import Container
from spr_cli.data.formats.folders import PartName, partition_columns
from spr_cli.data.formats.metadata import apply_metadata
from spr_cli.data.formats.text.stated import STATED
from spr_cli.data.storage.files import InputFile

if TYPE_CHECKING:
    from spr_cli.data.formats.text.decoding import TextFile

HDF5 = b"\x89HDF\r\n\x1a\n"
HEAD_BYTES = 4096 + len(HDF5)
ARROW = {b"PAR1\x15": "Parquet", b"ARROW1\0\0": "Arrow", b"\xff\xff\xff\xff": "Arrow stream"}
BARE = "A file of bare numbers needs a header: load it with numpy.fromfile, reshape it, and save it with numpy.save."


def _is_hdf5(file: InputFile, head: bytes) -> bool:
    """The signature stands at 0, or after a user block of 512 bytes times a power of two."""
    offsets = [0, *(512 << k for k in range(file.size.bit_length() - 9))]
    return any((head[at : at + 8] if at < len(head) else file.read(at, 8)) == HDF5 for at in offsets)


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
    if _is_hdf5(file, head):
        from spr_cli.data.formats.hdf5.listing import open_hdf5

        return open_hdf5(file, name, matlab=head.startswith(b"MATLAB"))
    if head.startswith(b"MATLAB 5.0 MAT-file"):
        from spr_cli.data.formats.matlab import open_matlab

        return open_matlab(file)
    if kind := next((kind for signature, kind in ARROW.items() if head.startswith(signature)), None):
        from spr_cli.data.formats.arrow import open_arrow

        return open_arrow(file, kind)
    if head[8:10] in (b'{"', b"{}", b"{ ", b"{\n") and 0 in head[:8]:
        from spr_cli.data.formats.safetensors_file import open_safetensors

        return open_safetensors(file)
    return _open_text(file, head, name, lengths)


def as_text_file(file: InputFile, head: bytes) -> "TextFile":
    """All text is opened here, with the encoding, delimiter and decimal mark that the user stated."""
    from spr_cli.data.formats.text.decoding import TextFile, detect_encoding, is_utf8

    if reason := refusals.refusal(file.name, head):
        raise InputError(reason)
    stated = STATED.get()
    # Our own sheets and tables start so, and the options are not meant for them. A spreadsheet may have recoded one.
    if head.startswith(b"row,"):
        stated = replace(
            stated, delimiter=None, encoding=None if stated.encoding and is_utf8(file) else stated.encoding
        )
    if encoding := detect_encoding(head, stated.encoding):
        return TextFile(file, encoding, stated)
    if not any(head[:8]):
        raise InputError(f"{file.name} starts with zeros: it was never written, or is a bare array. {BARE}")
    raise InputError(f"{file.name} is not HDF5, NPY, NPZ, safetensors, Parquet, Arrow, MATLAB or text. {BARE}")


def _open_text(file: InputFile, head: bytes, name: str | None, lengths: Sequence[int]) -> Container:
    text = as_text_file(file, head)
    start = head.decode(text.encoding, "ignore").lstrip("\ufeff \r\n\t")
    if start.startswith(("[", "{")) or "\n{" in start or "\r{" in start:
        from spr_cli.data.formats.text.json_files import open_json

        if container := open_json(text):
            return container
    from spr_cli.data.formats.text.columns import open_text

    return open_text(text, name, lengths)
