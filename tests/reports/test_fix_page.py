"""The HTML report of `fix`, against its summary, its JSON report and the file that it wrote."""

import json
import re
from collections import Counter
from html import unescape

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import spr_cli

NAMES = np.array(["<script>", '</td><img src="x">', "{{ 7*7 }} &amp;", "owl"])
pytestmark = pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")


def texts_of(html, pattern):
    return [" ".join(unescape(re.sub("<[^>]*>", " ", each)).split()) for each in re.findall(pattern, html, re.DOTALL)]


@pytest.fixture
def report(noisy, tmp_path):
    """Run fix, and give its summary, the page, the JSON report and the written rows."""

    def run(shown, truth=NAMES[noisy.true_labels], **options):
        frame = pd.DataFrame(noisy.features, columns=list("abcdefgh"))
        frame.assign(id=[f"<i>{row}" for row in frame.index], label=NAMES[noisy.labels], shown=shown).to_csv(
            data := tmp_path / "pets.csv", index=False
        )
        out, page, figures = (tmp_path / name for name in ("fixed.csv", "report.html", "report.json"))
        options |= {"ask": lambda questions: [truth[each["row"]] for each in questions], "report": [page, figures]}
        fixed = spr_cli.fix(data, ":label", ids=":id", out=out, jobs=1, **options)
        return fixed.summary, page.read_text("utf-8"), json.loads(figures.read_text()), pd.read_csv(out)

    return run


def test_the_page_agrees_with_the_summary_the_figures_and_the_file(report):
    summary, html, figures, written = report([f"<b>text {row}" for row in range(600)], show=":shown", budget=90)
    assert texts_of(html, "<h1.*</h1>") == summary.splitlines()[:1]
    tiles = dict(zip(texts_of(html, "<div[^>]*><dt>(.*?)</dt>"), texts_of(html, "<dd><b>(.*?)</b>"), strict=True))
    assert 0 <= float(tiles.pop("Wrong now, at most")[:-1]) / 100 - figures["error_upper_bound"] + 1e-9 < 0.001
    assert tiles == {
        "Labels changed": str(figures["changed"]),
        "Rows answered": "90",
        "Wrong before": f"{figures['estimated_noise_rate']:.1%}",
        "Wrong now": f"{figures['estimated_error_rate']:.1%}",
        "Rows selected": str(figures["selected"]),
    }
    changed = written[written.label != written.given_label]
    counts = Counter(zip(changed.given_label, changed.label, changed.label_source, strict=True))
    assert texts_of(html, '<tr><td class="text">.*?</tr>') == [
        f"{old} {new} {rows} {counts[old, new, 'answer']} {counts[old, new, 'model']} "
        f"{rows / (written.given_label == old).sum():.1%}"
        for old, new, rows in map(dict.values, figures["changes"])
    ]
    examples = html.split('<div class="example">')[1:]
    assert len(examples) == len(figures["changes"]) > 5
    for example, (old, new, rows) in zip(examples, map(dict.values, figures["changes"]), strict=True):
        assert texts_of(example, "<h3>(.*?)<span") == [f"{old} → {new}"]
        cards = texts_of(example, "<article>.*?</article>")
        assert len(cards) == min(rows, 3)
        for card in cards:
            line = changed.loc[row := int(card.split()[1])]
            assert (line.given_label, line.label) == (old, new)
            assert card.startswith(f"<b>text {row} Row {row} · Id <i>{row} · Changed by {line.label_source} ·")
            chance = float(card.split()[-1].strip(">%")) / 100
            assert chance == pytest.approx(line.p_clean, abs=0.0011)
        assert line.p_clean == changed.p_clean[(changed.given_label == old) & (changed.label == new)].min()
    assert not re.search("<script|<img|<i>|<b>text", html)


def test_images_are_made_small_and_a_row_may_have_no_class(report, noisy, tmp_path):
    Image.new("RGB", (2000, 1500), "teal").save(tmp_path / "large.jpg")
    truth = np.where(noisy.true_labels == 3, "(no class)", NAMES[noisy.true_labels])
    _, html, _, _ = report("large.jpg", truth, show=":shown", budget=45)
    images = re.findall(r'<img src="data:image/jpeg;base64,([^"]*)', html)
    assert len(images) == html.count("<article>") > 0
    assert max(map(len, images)) < 3000
    assert "owl → (no class)" in texts_of(html, "<h3>(.*?)<span")
    assert not re.search(r"\b(nan|None)\b", *texts_of(html, "<main>.*</main>"))


def test_with_no_answers_the_page_claims_nothing(report):
    with pytest.warns(spr_cli.SprWarning):
        _, html, figures, _ = report(np.arange(600) % 7, budget=0)
    (page,) = texts_of(html, "<main>.*</main>")
    assert "How many are still wrong is not checked." in page
    assert "No label was changed." in page
    assert not re.search(r"Wrong now|Examples|\b(nan|None)\b", page)
    assert texts_of(html, "<li>.*?</li>") == figures["warnings"] != []
    assert texts_of(html, "<pre>.*</pre>") == [figures["command"]]
