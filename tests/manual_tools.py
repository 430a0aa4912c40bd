"""Reading the pages under docs/."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


def section(name, heading):
    _, text = page(name).split(f"\n## {heading}\n")
    return text.partition("\n## ")[0]


def blocks(text):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
