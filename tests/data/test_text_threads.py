"""A text file that is looked through on several threads reads as it does on one."""

import pandas as pd
import pytest
from source_tools import WORDS, X, check, in_empty_folder, raw, refused  # noqa: F401

from spr_cli.data.tables import text

LINES = pd.DataFrame(X).add_prefix("f").assign(label=WORDS).to_csv(index=False).splitlines(keepends=True)


@pytest.fixture(autouse=True)
def many_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 512)
    with text.stating(text.Stated(jobs=3)):
        yield


def test_rows_keep_their_order_around_a_repeated_header():
    check(raw("a.csv", "".join([*LINES[:70], LINES[0], *LINES[70:]])), names=WORDS)


def test_the_first_fault_is_the_one_named():
    lines = [line.replace("\n", ",1\n") if k in (60, 70, 100) else line for k, line in enumerate(LINES)]
    refused("Line 61 of a.csv has 22 cells", raw("a.csv", "".join(lines)))
