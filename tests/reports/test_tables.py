import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spr_cli.core.text import guard_cell, printable, unguard_cell
from spr_cli.reports import tables
from spr_cli.reports.json_report import write_json
from spr_cli.reports.tables import Named, Shares, write_csv

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
awkward_text = st.text("=+-@'\" ,;\t\r\n1.eaé外", max_size=6)


def read_back(columns):
    file = io.BytesIO()
    write_csv(file, columns)
    return list(csv.reader(io.StringIO(file.getvalue().decode(), newline="")))


@pytest.mark.parametrize("text", ["=cmd()", "+cmd()", "-1+1", "@SUM(A1)", "\t=1", " =1", "-", "＝1"])
def test_a_formula_is_marked_as_text(text):
    assert guard_cell(text) == "'" + text


@pytest.mark.parametrize("text", ["-1", "+1", "-0.5", "-1e-3", "007", "cat", "'tis", "a=b"])
def test_numbers_and_plain_text_keep_their_value(text):
    assert guard_cell(text) == text


@seeded
@given(st.lists(awkward_text, min_size=1, max_size=5))
def test_text_reads_back_as_it_was(texts):
    codes = np.arange(len(texts))
    rows = read_back({"plain": texts, "named": Named(codes, texts)})[1:]
    assert [[unguard_cell(cell) for cell in row] for row in rows] == [[text, text] for text in texts]
    assert not any(cell.lstrip().startswith(("=", "@")) for row in rows for cell in row)


@seeded
@given(st.lists(st.integers(0, 2**32 + 5) | st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=6))
def test_integers_are_written_as_python_writes_them(values):
    assert read_back({"n": np.array(values)})[1:] == [[str(value)] for value in values]


def test_columns_stay_in_step_across_blocks(monkeypatch):
    monkeypatch.setattr(tables, "BLOCK_ROWS", 7)
    rng = np.random.default_rng(0)
    shares, wide = np.r_[0, 1, np.nan, rng.random(97)], np.r_[np.nan, rng.standard_normal(99) * 1e-30]
    codes = rng.integers(-1, 2, 100)
    columns = {"row": np.arange(100), "share": Shares(shares), "wide": wide, "odd": codes > 0}
    header, *rows = read_back(columns | {"name": Named(codes, ["a", "b"])})
    assert header == ["row", "share", "wide", "odd", "name"]
    assert rows == [
        [str(i), f"{share:.6f}".replace("nan", ""), repr(x).replace("nan", ""), str(int(k > 0)), ["a", "b", ""][k]]
        for i, (share, x, k) in enumerate(zip(shares, wide.tolist(), codes, strict=True))
    ]


def test_json_is_strict_and_carries_its_version():
    file = io.BytesIO()
    write_json(file, {"a": np.array([1.5, np.nan, np.inf]), "b": np.int32(3), "c": (np.True_, "\x1b\udcff")})
    report = json.loads(file.getvalue(), parse_constant=pytest.fail)
    assert report["schema_version"] == 1
    assert (report["a"], report["b"], report["c"]) == ([1.5, None, None], 3, [True, "\x1b\udcff"])


def test_control_codes_are_spelled_out_and_letters_are_not():
    assert printable("\x1b[2J\r\n\x9b\u202e\udcff") == r"\x1b[2J\r\n\x9b\u202e\udcff"
    assert printable("robe d'été 外套 [red]\u00a0") == "robe d'été 外套 [red]\u00a0"
