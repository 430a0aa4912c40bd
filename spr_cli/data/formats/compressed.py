"""A file that is compressed as a whole with gzip, bzip2 or xz."""

import importlib
import weakref
import zlib

from spr_cli.core.errors import InputError
from spr_cli.data.storage.files import CopiedFile, InputFile, copy_of

MODULES = {b"\x1f\x8b\x08": "gzip", b"\xfd7zXZ\0": "lzma"} | {b"BZh%d1AY&SY" % k: "bz2" for k in range(1, 10)}
_copies: weakref.WeakValueDictionary[InputFile, CopiedFile] = weakref.WeakValueDictionary()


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
