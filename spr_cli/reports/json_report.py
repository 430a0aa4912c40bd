"""Reports as strict JSON."""

import dataclasses
import json
import math
from collections.abc import Mapping
from pathlib import PurePath
from typing import IO

import numpy as np

from spr_cli import __version__
from spr_cli.core.errors import SprError
from spr_cli.core.messages import with_flags

SCHEMA_VERSION = 1


def write_json(file: IO[bytes], report: Mapping[str, object]) -> None:
    """Write a report under its schema's version. NumPy values become plain ones; NaN and infinity become null."""
    whole = _plain({"schema_version": SCHEMA_VERSION, "spr_version": __version__, **report})
    file.write(json.dumps(whole, indent=2, allow_nan=False).encode() + b"\n")


def outcome(failure: SprError | None) -> dict[str, object]:
    status, refusal, kind = (failure.status, failure.message, failure.kind) if failure else (0, None, None)
    return {"exit_status": status, "refusal": refusal, "refusal_kind": kind}


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, str):
        return with_flags(value)
    return str(value) if isinstance(value, PurePath) else value
