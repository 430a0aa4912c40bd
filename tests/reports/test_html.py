"""The HTML report, read as text and in a real browser."""

import json
import re
from html import unescape

import h5py
import numpy as np
import pytest
from browser_tools import chromium
from PIL import Image

from spr_cli.reports.html.matrix import SHOWN_CLASSES

NAMES = ["<script>", "</td><img src=x onerror=\"document.title='hit'\">", "{{ 7*7 }} &amp; \u202eevil", "long " * 40]


@pytest.fixture
def report(spr, tmp_path):
    """Run select, and give its outcome, the page and the JSON report."""

    def run(*words):
        page, figures = tmp_path / "report.html", tmp_path / "report.json"
        outcome = spr("select", *words, "--report", page, "--report", figures)
        return outcome, page.read_text("utf-8"), json.loads(figures.read_text())

    return run


def text_of(html, pattern):
    return " ".join(unescape(re.sub("<[^>]*>", " ", re.search(pattern, html, re.DOTALL)[0])).split())


def curves(html):
    return re.findall(r'<polyline class="(\w+)"', html)


def sheet_for(noisy, path, size):
    rows = np.random.default_rng(0).choice(len(noisy.labels), size, replace=False)
    path.write_text("row,true_label\n" + "".join(f"{row},{noisy.true_labels[row]}\n" for row in rows))
    return path


@pytest.mark.parametrize("truth", [False, True])
@pytest.mark.parametrize("method", ["weighted", "knockoffs", "spr"])
def test_the_page_opens_with_the_answer_and_draws_what_is_known(report, noisy_file, method, truth):
    outcome, html, figures = report(noisy_file, "--method", method, *["--truth", ":true_labels"] * truth)
    assert text_of(html, "<h1.*</h1>").startswith(f"Kept {len(outcome.indices)} of 600 labelled rows")
    assert figures["assumption"] in text_of(html, '<p id="assumption">.*?</p>')
    assert "spr audit" in text_of(html, "<header>.*</header>")
    assert curves(html) == ["estimated"] * (method == "weighted") + ["measured"] * truth
    assert ("Measured FSR" in html) == truth
    assert text_of(html, "<pre>.*</pre>") == figures["command"]
    assert not re.search(r"\b(nan|None)\b", text_of(html, "<main>.*</main>"))


def test_the_measured_matrix_is_the_share_of_each_true_class(report, noisy, noisy_file):
    html = report(noisy_file, "--truth", ":true_labels")[1]
    table = re.search(r'class="matrix measured".*?<tbody>(.*?)</tbody>', html, re.DOTALL)[1]
    shown = np.array([float(cell or 0) for cell in re.findall(r"<td[^>]*>(\d*)</td>", table)]).reshape(4, 4)
    true = [[100 * np.mean(noisy.labels[noisy.true_labels == row] == k) for k in range(4)] for row in range(4)]
    np.testing.assert_allclose(shown, true, atol=0.51)


def test_a_verified_run_gives_its_guarantee(report, noisy, noisy_file, tmp_path):
    html = report(noisy_file, "--method", "spr", "--verified", sheet_for(noisy, tmp_path / "s.csv", 300))[1]
    assert "with 95% confidence, at most 10% of the kept labels are wrong" in text_of(html, "<h1.*</h1>")
    assert curves(html) == ["checked"]


def test_refusals_have_a_page_with_the_reason(report, make_noisy, noisy, noisy_file, tmp_path):
    for status, *words in (
        (3, make_noisy(spread=0).write(tmp_path / "blind.h5"), "--truth", ":true_labels"),
        (3, noisy_file, "--q", 0.0001),
        (3, noisy_file, "--verified", sheet_for(noisy, tmp_path / "s.csv", 3)),
        (3, noisy_file, "--method", "knockoffs", "--no-relax", "--q", 0.001),
        (4, noisy_file, "--max-noise", 0.01),
    ):
        outcome, html, figures = report(*words)
        assert outcome.status == status
        assert text_of(html, "<h1.*</h1>").startswith("No list was written")
        assert text_of(html, '<p class="reason">.*?</p>') == figures["refusal"]


def test_the_page_stays_small_with_many_classes(report, make_noisy, tmp_path):
    file = make_noisy(rows=12_000, dims=24, classes=1200, spread=12, noise=0.1).write(tmp_path / "wide.h5")
    html = report(file, "--truth", ":true_labels")[1]
    assert len(html) < 300_000
    assert html.count('<th scope="row">') == 2 * SHOWN_CLASSES
    assert "first 1,000 of 1,200 classes" in html


@pytest.fixture
def page():
    with chromium() as browser:
        # Without the page's own policy, only the escaping stands between a label and the browser.
        yield browser.new_page(offline=True, bypass_csp=True, viewport={"width": 1100, "height": 800})


def test_in_a_browser_labels_stay_text_and_the_page_needs_nothing_else(page, report, spr, noisy, tmp_path):
    text = h5py.string_dtype()
    ids = np.array([f"<b>{row}</b>.png" for row in range(600)], text)
    file = noisy.write(tmp_path / "<i>data.h5", class_names=np.array(NAMES, text), ids=ids)
    figures = report(file, "--truth", ":true_labels", "--ids", ":ids")[2]
    requests, troubles = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", troubles.append)
    page.on("pageerror", troubles.append)
    page.goto((tmp_path / "report.html").as_uri())

    assert (requests, troubles) == ([page.url], [])
    assert page.locator("script, img, i, td b").count() == 0
    assert page.title() == f"spr select: {file}"
    labels = page.locator("#classes tbody td:first-child").all_inner_texts()
    assert {NAMES[0], NAMES[1], "{{ 7*7 }} &amp; \\u202eevil"} < set(labels)
    assert page.locator(".matrix.estimated tbody th").first.inner_text() == "<script>"

    worst = spr("select", file, "--invert").indices[:100].tolist()
    assert page.locator("#suspects tbody tr:visible").count() == 12
    page.locator("#suspects summary").click()
    assert page.locator("#suspects tbody td:nth-child(2)").all_inner_texts() == [ids[row] for row in worst]

    assert f"{figures['selected']} rows" in page.locator("svg").text_content()
    dot = page.locator("circle.measured")
    near = "(line, at) => line.isPointInStroke(new DOMPoint(...at))"
    assert page.locator("polyline.measured").evaluate(near, [float(dot.get_attribute(xy)) for xy in ("cx", "cy")])
    assert page.evaluate("[...document.querySelectorAll('.scroll')].every(box => box.scrollWidth <= box.clientWidth)")
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_the_suspects_come_first_with_their_texts_and_images(page, report, spr, noisy, tmp_path):
    worst = spr("select", noisy.write(tmp_path / "plain.h5"), "--invert").indices[:100].tolist()
    for row in worst[1:]:
        Image.new("L", (row + 1, 1)).save(tmp_path / f"{row}.png")
    columns = {"text": [f"<b>{row}</b>\nmore" for row in range(600)], "image": [f"{row}.png" for row in range(600)]}
    file = noisy.write(tmp_path / "data.h5", **{name: np.array(cells, "S") for name, cells in columns.items()})
    outcome, _, figures = report(file, "--show", ":text", "--show", ":image")
    assert f"'{worst[0]}.png' (not found)" in outcome.stderr
    assert "images_missing" in figures["warning_kinds"]
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("section:not(#warnings)").first.get_attribute("id") == "suspects"
    page.locator("#suspects summary").click()
    assert page.locator("#suspects .shown").all_inner_texts() == [columns["text"][row] for row in worst]
    assert page.locator("#suspects .refused").all_inner_texts() == [f"Image {worst[0]}.png: not found"]
    widths = page.locator("#suspects img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert widths == [min(row + 1, 224) for row in worst[1:]]


@pytest.mark.parametrize("show", [[], ["--show", ":labels"]])
def test_no_class_name_is_broken_within_a_word(page, report, noisy, tmp_path, show):
    names = ["T-shirt/top", "card_payment_wrong_exchange_rate", "balance_not_updated_after_cheque_or_cash_deposit", "x"]
    report(noisy.write(tmp_path / "data.h5", class_names=np.array(names, "S")), "--truth", ":true_labels", *show)
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto((tmp_path / "report.html").as_uri())
    lines = """names => names.flatMap(name => [...name.childNodes].filter(node => node.data)).map(word => {
        const range = new Range();
        range.selectNodeContents(word);
        return [word.data, range.getClientRects().length];
    })"""
    found = set(map(tuple, page.locator("td bdi:visible, dd bdi:visible").evaluate_all(lines)))
    assert {("T-shirt/top", 1), ("exchange_", 1), ("deposit", 1)} < found
    assert {lines for _, lines in found} == {1}
    assert page.evaluate("document.documentElement.scrollWidth") == 375
