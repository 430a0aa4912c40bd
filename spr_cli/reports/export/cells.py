"""Values of any type as text, for the formats that lack their type."""

import base64
import json
from collections.abc import Collection

from spr_cli.core.messages import Message


def _plain(value: object) -> object:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.tolist() if hasattr(value, "tolist") else str(value)


as_json = json.JSONEncoder(ensure_ascii=False, default=_plain).encode


def as_text(value: object) -> str:
    """Lists and records as JSON, and bytes as Base64."""
    if value is None or isinstance(value, str):
        return value or ""
    return as_json(value) if isinstance(value, list | tuple | dict) else str(_plain(value))


def retyped(names: Collection[str], kind: str) -> list[Message]:
    text = "{format} has no type for the values in {columns}, so they are written as text."
    columns = ", ".join(map(repr, list(names)[:8])) + " and more" * (len(names) > 8)
    return [Message("columns_as_text", text, format=kind, columns=columns)] if names else []
