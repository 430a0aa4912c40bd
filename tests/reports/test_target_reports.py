"""The HTML reports for tags and numbers."""

import json
import re
from dataclasses import replace
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from target_tools import TAGS, noisy_numbers, noisy_tags, write_table

from spr_cli.reports.html.scatter import CELL, CELLS, Scatter

NAMES = ["<script>alert(1)</script>", "</td><img src=x>", "{{ 7*7 }} &amp;", *TAGS[3:]]


@pytest.fixture
def report(spr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, data, *words):
        source = write_table(data, "data.parquet", NAMES)
        outcome = spr(command, *source, *words, "--report", "report.html", "--report", "report.json")
        assert outcome.status == 0, outcome.stderr
        html = Path("report.html").read_text("utf-8")
        assert not re.search("<script|<img", html)
        text = re.sub("<[^>]*>", " ", html[html.index("<main>") :])
        assert not re.search(r"\b([Cc]lass(es)?|matrix|nan|None)\b", text)
        return outcome, html, json.loads(Path("report.json").read_text())

    return run


def lines(html, section):
    part = re.search(f'<section id="{section}">.*?</section>', html, re.DOTALL)[0]
    cells = (re.findall("<td.*?</td>", line, re.DOTALL) for line in re.findall("<tr>.*?</tr>", part, re.DOTALL))
    return [[unescape(re.sub("<[^>]*>", "", cell)).strip() for cell in line] for line in cells if line]


def marks(html, series):
    paths = "".join(re.findall(f'class="{series} rows"[^>]* d="(.*?)"', html))
    return np.array(re.findall(r"M(\d+) (\d+)", paths), float)


def test_each_tag_has_its_figures_and_each_suspect_its_fault(report):
    data = noisy_tags()
    outcome, html, figures = report("select", data, "--truth", ":truth")
    per_tag = {each["tag"]: each for each in figures["per_tag"]}
    for name, rows, kept, _, missing, extra in lines(html, "tags"):
        holders = [row for row, tags in enumerate(data.labels) if TAGS[NAMES.index(name)] in tags]
        assert (int(rows), int(kept)) == (len(holders), np.isin(holders, outcome.indices).sum())
        each = per_tag.pop(name)
        assert (int(missing), int(extra)) == (round(each["estimated_missing"]), round(each["estimated_extra"]))
    assert not per_tag
    for row, label, fault, truth, _ in lines(html, "suspects")[:12]:
        (tag,) = set(data.labels[int(row)]) ^ set(data.truth[int(row)])
        assert fault.startswith(f"{NAMES[TAGS.index(tag)]} is {'extra' if tag in data.labels[int(row)] else 'missing'}")
        assert set(label.split(" | ")) ^ set(truth.split(" | ")) <= {NAMES[TAGS.index(tag)], "(no tags)"}


def test_the_plot_has_each_number_where_its_axes_say_and_marks_the_rejected(report):
    data = noisy_numbers()
    outcome, html, _ = report("select", data, "--truth", ":truth")
    ticks = np.array(re.findall(r'y="([\d.]+)" text-anchor="end">(-?\d+)</text><text x="([\d.]+)"', html), float)
    to_x, to_y = np.polyfit(ticks[:, 1], ticks[:, 2], 1), np.polyfit(ticks[:, 1], ticks[:, 0] - 4, 1)
    places = np.c_[np.polyval(to_x, data.truth), np.polyval(to_y, data.labels)]
    kept = np.isin(np.arange(len(places)), outcome.indices)
    for series, rows in (("estimated", kept), ("measured", ~kept)):
        apart = abs(marks(html, series)[:, None] - places[rows])
        near = (apart[..., 0] < 2 * to_x[0]) & (apart[..., 1] <= CELL)  # the expected value is about the true one
        assert near.any(axis=0).mean() > 0.98 < near.any(axis=1).mean()
    last = re.findall(r"595 rows: [^<]*measured ([\d.]+)%", html)[-1]
    assert float(last) == pytest.approx(100 * data.wrong.mean(), abs=1)
    for row, label, expected, truth, _ in lines(html, "suspects")[:12]:
        assert (float(label), float(truth)) == (data.labels[int(row)], data.truth[int(row)])
        assert abs(float(expected) - float(truth)) < abs(float(label) - float(truth)) / 2


def test_skewed_prices_spread_over_logarithmic_axes(report):
    data = noisy_numbers()
    html = report("select", replace(data, labels=np.exp(data.labels / 3 + 9), options={"tolerance": 4000}))[1]
    assert "logarithmic" in html
    assert np.subtract(*np.percentile(marks(html, "estimated")[:, 1], [75, 25])) > CELLS * CELL / 8


def test_the_plot_has_a_bounded_size():
    full = Scatter(0, 1, False, 0.1, np.random.default_rng(0).integers(1, 10_000, (2, CELLS, CELLS)))
    assert 100_000 < sum(len(path) for *_, path in full.layers) < 600_000


@pytest.mark.parametrize("make", [noisy_tags, noisy_numbers])
def test_the_report_of_fix_lists_the_kinds_of_change_with_examples(report, make):
    data, rows = make(), range(0, 600, 4)
    write_table(data, "data.parquet", NAMES)
    table = pd.read_parquet("data.parquet")
    given, truth = ([spelt(each) for each in table[name]] for name in ("label", "truth"))
    pd.DataFrame({"row": rows, "true_label": [truth[row] for row in rows]}).replace("(no tags)", "(no class)").to_csv(
        "known.csv", index=False
    )
    html = report("fix", data, "--answers", "known.csv", "--budget", 0, "--out", "fixed.parquet")[1]
    fixed = list(map(spelt, pd.read_parquet("fixed.parquet").label))
    changes = {(before, after): int(count) for before, after, count, *_ in lines(html, "changes")}
    if make is noisy_tags:
        gained = sum(NAMES[0] in new and NAMES[0] not in old for old, new in zip(given, fixed, strict=True))
        assert changes[f"without {NAMES[0]}", f"with {NAMES[0]}"] == gained
    else:
        assert changes["too low", "raised"] == (np.array(fixed, float) > data.labels).sum()
    assert "Rarer changes" not in html
    assert len(examples := lines(html, "examples")) >= 6
    assert all((old, new) == (given[int(row)], fixed[int(row)]) for row, old, new, *_ in examples)


def spelt(label):
    return f"{label:g}" if isinstance(label, float) else " | ".join(sorted(label)) or "(no tags)"
