"""The commands of docs/tutorial.md, run as they stand, with the real model, which they download."""

import re
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest
from manual_tools import DOCS, blocks, page

PERSON = """
import csv, json, sys
truth = [line["true_label"] for line in csv.DictReader(open("sample_data/tickets_truth.csv"))]
for question in map(json.loads, sys.stdin):
    assert question["shown"]["text"]
    print(truth[question["row"]])
"""


def numbers(line):
    return [float(each.replace(",", "")) for each in re.findall(r"\d[\d,]*(?:\.\d+)?", line)]


@pytest.mark.usefixtures("own_folder")
def test_from_a_raw_csv_to_a_fixed_one(spr):
    Path("sample_data").symlink_to(DOCS.parent / "sample_data")
    Path("person.py").write_text(PERSON)
    text, summaries = page("tutorial.md"), []
    for command in re.findall(r"^spr (.*)", text, re.MULTILINE):
        words, _, redirect = command.partition(" > ")
        outcome = spr(*shlex.split(words), *["--ask", f"{sys.executable} person.py"] * words.startswith("fix"))
        assert (outcome.status, "warning" in outcome.stderr) == (0, False), outcome.stderr
        summaries.append(outcome.stderr.splitlines()[0])
        if redirect:
            Path(redirect).write_bytes(outcome.raw)

    shown = dict(blocks(text))
    assert Path("sample_data/tickets.csv").read_text("utf-8").startswith(shown["csv"])
    assert numbers(summaries[0]) == pytest.approx(numbers(shown["text"]), rel=0.03, abs=0.5)
    raw, truth = (pd.read_csv(f"sample_data/{name}.csv", index_col=0) for name in ("tickets", "tickets_truth"))
    fixed, clean = (pd.read_csv(name, index_col=0) for name in ("corrected.csv", "clean.csv"))
    assert (raw.label != truth.true_label).sum() == 189
    assert (fixed.label != truth.true_label).sum() <= 10
    assert (fixed.label_source == "answer").sum() == 150
    assert fixed[["text", "given_label"]].set_axis(raw.columns, axis=1).equals(raw)
    assert clean.equals(raw.loc[clean.index])
    assert len(clean) > 750
    assert "T-0001" in clean.index
    assert (clean.label != truth.true_label[clean.index]).mean() <= 0.05
