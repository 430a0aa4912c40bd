"""safetensors: eight bytes of length, a JSON header, then each tensor in row order."""

import json
import math
from typing import Any

import numpy as np

from spr_cli.core.errors import InputError
from spr_cli.data.checks import size_limits
from spr_cli.data.discovery.names import CLASS_NAMES
from spr_cli.data.formats.container import Container, Entry, FlatStore, Unreadable
from spr_cli.data.storage.files import InputFile
from spr_cli.data.storage.layouts import BFLOAT16

TYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    "BF16": BFLOAT16,
    **{f"F{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    **{f"{kind}{8 * size}": np.dtype(f"<{kind.lower()}{size}") for kind in "IU" for size in (1, 2, 4, 8)},
}


def _class_names(metadata: Any) -> list[str] | None:
    """Metadata holds only text, so a list is kept there as JSON."""
    for key in CLASS_NAMES:
        try:
            names = json.loads(metadata[key])
        except (KeyError, TypeError, ValueError):
            continue
        if isinstance(names, list):
            return [str(name) for name in names]
    return None


def _entry(file: InputFile, start: int, name: str, tensor: Any, class_names: list[str] | None) -> Entry:
    shape, (first, last) = tuple(tensor["shape"]), tensor["data_offsets"]
    if not all(type(size) is int and size >= 0 for size in (*shape, first, last)):
        raise ValueError(f"{name} has a negative or fractional size")
    if start + last > file.size:
        raise InputError(f"{file.name} is truncated: its header claims more than the file holds. Copy it again.")
    if (dtype := TYPES.get(tensor["dtype"])) is None:
        reason = f"{file.name}:{name} has the type {tensor['dtype']}, which is not read; save it after .bfloat16()."
        return Entry(file.name, name, shape, np.dtype(np.float32), Unreadable(reason))
    if math.prod(shape) * dtype.itemsize != last - first:
        raise ValueError(f"the shape of {name} claims other than the file holds")
    store = FlatStore(file, start + first)
    return Entry(file.name, name, shape, dtype, store, class_names=class_names, layout="row order")


def open_safetensors(file: InputFile) -> Container:
    length = int.from_bytes(file.read(0, 8), "little")
    if length > min(file.size - 8, size_limits.MAX_HEADER_BYTES):
        raise InputError(f"{file.name} is truncated or damaged: its header claims {length:,} bytes. Copy it again.")
    try:
        header = json.loads(file.read(8, length))
        class_names = _class_names(header.pop("__metadata__", None))
        entries = [_entry(file, 8 + length, name, tensor, class_names) for name, tensor in header.items()]
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{file.name} has a damaged or incomplete safetensors header ({error}); write it again."
        ) from error
    return Container(file, "safetensors", entries)
