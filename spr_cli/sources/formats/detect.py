"""A file's first bytes decide how it is read. Each reader is imported only when it is needed."""

from collections.abc import Sequence

from spr_cli.errors import InputError
from spr_cli.sources.contents import Contents
from spr_cli.sources.files import InputFile
from spr_cli.sources.formats import refusals
from spr_cli.sources.siblings import with_siblings

HDF5 = b"\x89HDF\r\n\x1a\n"
HEAD_BYTES = 4096 + len(HDF5)


def _is_hdf5(file: InputFile, head: bytes) -> bool:
    """The signature stands at 0, or after a user block of 512 bytes times a power of two."""
    offsets = [0, *(512 << k for k in range(file.size.bit_length() - 9))]
    return any((head[at : at + 8] if at < len(head) else file.read(at, 8)) == HDF5 for at in offsets)


def open_contents(file: InputFile, name: str | None = None, lengths: Sequence[int] = ()) -> Contents:
    """What a file holds. `name` is what will be asked for, and `lengths` are the numbers of rows that would fit."""
    contents = _open(file, name, lengths)
    try:
        contents.entries = with_siblings(contents.entries, contents.gather is not None)
    except BaseException:
        contents.close()
        raise
    return contents


def _open(file: InputFile, name: str | None, lengths: Sequence[int]) -> Contents:
    head = file.read(0, HEAD_BYTES)
    if not head:
        raise InputError(f"{file.name} is empty; check the job that wrote it.")
    if head.startswith((b"\x93NUMPY", b"PK\x03\x04", b"PK\x05\x06")):
        from spr_cli.sources.formats import numpy_files

        return numpy_files.open_npy(file) if head[0] == 0x93 else numpy_files.open_zip(file)
    if _is_hdf5(file, head):
        from spr_cli.sources.formats.hdf5 import open_hdf5

        return open_hdf5(file, name, matlab=head.startswith(b"MATLAB"))
    raise InputError(refusals.refusal(file.name, head) or f"{file.name} is in no format that can be read.")
