"""Users' text, made safe to show."""

import re

# Control codes, line separators, marks that reorder text, and the bytes of a name that is not UTF-8.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text on one line, with whatever a terminal would act on spelled out, as in `\\x1b`."""
    return text if text.isprintable() else UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def shorten(text: str, width: int = 32) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."
