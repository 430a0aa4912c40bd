"""The page for answering, driven by keyboard in a real browser, and the sheets that it saves."""

import csv
import json
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
from browser_tools import chromium

NAMES = ["cat", "dog", '=owl, "barn"', "sea lion"]
# Time passes on the page only when a test says so.
CLOCK = """
window.now = 0;
performance.now = () => now;
Object.defineProperty(Event.prototype, "timeStamp", { get: () => now });
"""


def strings(values):
    return np.array(values, h5py.string_dtype())


def lines_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with browser.new_context(offline=True, has_touch=True, viewport={"width": 1100, "height": 750}) as context:
        context.add_init_script(CLOCK)
        page, troubles = context.new_page(), []
        page.on("console", troubles.append)
        page.on("pageerror", troubles.append)
        page.on("request", lambda request: request.url.endswith(".html") or troubles.append(request))
        yield page
    assert not troubles


@pytest.fixture
def visit(page, spr):
    """Run a command that writes a page, and open that."""

    def run(*words):
        outcome = spr(*words, "--out", "page.html")
        assert outcome.status == 0, outcome.stderr
        page.goto(Path("page.html").absolute().as_uri())
        return outcome

    return run


@pytest.fixture
def pets(noisy, tmp_path):
    texts = strings([f"text {row}" for row in range(600)])
    return noisy.write(tmp_path / "pets.h5", class_names=strings(NAMES), texts=texts)


def shown_row(page):
    return int(page.locator("#contents p").inner_text().split()[1])


def wait(page, milliseconds=1000):
    page.evaluate(f"now += {milliseconds}")


def save(page, key="Control+s"):
    with page.expect_download() as saving:
        press(page, key)
    saving.value.save_as(saving.value.suggested_filename)
    return saving.value.suggested_filename


def press(page, *keys):
    for key in keys:
        wait(page)
        page.keyboard.press(key)


def answers_of(page):
    return [line["true_label"] for line in lines_of(save(page))]


def place_of(page):
    return int(page.locator("#about").inner_text().split()[0])


def test_a_sample_is_answered_by_keyboard_survives_a_reload_and_proves_a_list(page, visit, spr, noisy, pets):
    visit("audit", "draw", pets, "--size", 80, "--show", ":texts")
    spr("audit", "draw", pets, "--size", 80, "--out", "blank.csv")
    for place, row in enumerate(int(line["row"]) for line in lines_of("blank.csv")):
        if place == 30:
            page.reload()
            assert page.locator("#answered").inner_text() == "30 of 80 answered"
        if place % 10 == 0:
            assert (shown_row(page), page.locator("#label").inner_text()) == (row, NAMES[noisy.labels[row]])
        press(page, "Enter" if noisy.clean[row] else str(noisy.true_labels[row] + 1))
    assert page.locator("#end-title").inner_text() == "Every row is answered"
    then = f"spr select {pets} --answers answers.csv --guarantee expected > clean.txt"
    assert page.locator("#end pre").inner_text() == then
    assert save(page, "Enter") == "answers.csv"

    truth = [name.replace("=", "'=") for name in NAMES]
    filled = [line | {"true_label": truth[noisy.true_labels[int(line["row"])]]} for line in lines_of("blank.csv")]
    assert lines_of("answers.csv") == filled
    outcome = spr("select", pets, "--verified", "answers.csv", "--q", 0.15, "--report", "report.json")
    assert outcome.status == 0, outcome.stderr
    checked = json.loads(Path("report.json").read_text())["details"]["verified"]
    wrong = {int(line["row"]) for line in filled if line["label"] != line["true_label"]}
    assert (checked["checked"], checked["wrong"]) == (80, len(wrong))
    assert not wrong & set(outcome.indices.tolist())


def test_a_sample_holds_nothing_that_could_sway_the_answer(page, visit, pets):
    visit("audit", "draw", pets, "--size", 20, "--show", ":texts")
    press(page, " ")
    assert page.locator("#answered").inner_text() == "0 of 20 answered"
    assert not {"suggested", "chance"} & set(page.locator("body").inner_text().lower().split())
    data = json.loads(page.locator("#data").text_content())
    assert data["header"] == ["row", "label", "true_label", "stamp"]
    assert {name for row in data["rows"] for name in row} == {"row", "id", "label", "contents", "cells", "answer"}


def test_back_skip_no_class_and_a_held_key_and_then_a_longer_sample(page, visit, spr, pets):
    visit("audit", "draw", pets, "--size", 8, "--show", ":texts")
    press(page, "Enter", "-", "ArrowRight", "1", "ArrowLeft", "2")
    for _ in range(3):
        wait(page)
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    lines = lines_of(save(page))
    answers = [lines[0]["label"], "(no class)", "", "dog", lines[4]["label"], "", "", ""]
    assert [line["true_label"] for line in lines] == answers
    assert spr("audit", "certify", "answers.csv", "--report", "bound.json").status == 0
    assert json.loads(Path("bound.json").read_text())["unanswered"] == 4

    visit("audit", "draw", pets, "--size", 10, "--show", ":texts", "--answers", "answers.csv")
    assert shown_row(page) == int(lines[2]["row"])
    assert answers_of(page) == [*answers, "", ""]
    visit("audit", "draw", pets, "--size", 8, "--show", ":texts", "--seed", 1)
    assert page.locator("#answered").inner_text() == "0 of 8 answered"


def test_a_queue_takes_suggestions_and_its_sheet_is_trusted_but_never_verified(page, visit, spr, noisy, pets):
    visit("review", pets, "--size", 20, "--show", ":texts")
    first = shown_row(page)
    press(page, "Enter", *[" "] * 9)
    assert save(page) == "fixes.csv"
    lines = lines_of("fixes.csv")
    assert [line["true_label"] for line in lines[1:]] == [line["suggested_label"] for line in lines[1:10]] + [""] * 10
    refused = spr("select", pets, "--verified", "fixes.csv")
    assert (refused.status, "--trusted" in refused.stderr) == (2, True)
    assert first not in spr("select", pets).indices
    assert first in spr("select", pets, "--trusted", "fixes.csv").indices

    visit("review", pets, "--size", 20, "--show", ":texts", "--trusted", "fixes.csv")
    assert save(page) == "fixes-2.csv"
    assert not {line["row"] for line in lines[:10]} & {line["row"] for line in lines_of("fixes-2.csv")}


@pytest.mark.parametrize(
    ("names", "typed", "meant"),
    [
        (
            [f"kind_{k}" for k in range(998)] + ["Crème_brûlée", "card top-up"],
            ["creme", "up ca", "kind_7"],
            [998, 999, 7],
        ),
        ([str(k) for k in range(1000)], ["7", "70", "999"], [7, 70, 999]),
    ],
)
def test_a_thousand_classes_are_found_by_typing(page, visit, names, typed, meant):
    np.save("labels.npy", np.array(names * 3))
    visit("audit", "draw", "labels.npy", "--size", 5)
    page.keyboard.type("zzz")
    press(page, "Enter", "Escape")
    for text in typed:
        page.keyboard.type(text)
        press(page, "Enter")
    page.keyboard.type(typed[0])
    press(page, *["Backspace"] * 6, "Enter")  # in an empty search box, this says nothing
    assert answers_of(page) == [names[k] for k in meant] + ["", ""]


def test_a_digit_means_the_class_of_that_name(page, visit, noisy_file):
    visit("audit", "draw", noisy_file, "--size", 3)
    press(page, "0", "3", "1")
    assert answers_of(page) == ["0", "3", "1"]


def test_texts_stay_text_and_fit_a_phone(page, visit, noisy, tmp_path):
    text = "</script><img src=x onerror=alert(1)> {{ 7*7 }}\n<!-- &amp; \u202e" + "w" * 300
    names = ["<b>" + "long_" * 20 + str(k) for k in range(4)]
    file = noisy.write(tmp_path / "<i>.h5", class_names=strings(names), texts=strings([text] * 600))
    visit("review", file, "--size", 3, "--show", ":texts")
    assert page.locator("#contents p").inner_text() == text.replace("\u202e", "\\u202e")
    assert page.locator("#label").inner_text() in names
    assert page.locator("img, main b, h1 ~ p i").count() == 0
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_browser_that_keeps_nothing_says_so_and_still_saves(page, visit, pets):
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    visit("audit", "draw", pets, "--size", 2, "--show", ":texts")
    press(page, "1")
    assert page.locator("#no-storage").is_visible()
    assert answers_of(page) == ["cat", ""]


@pytest.mark.parametrize("button", ["#right", "#no-class", "#suggestion", "#classes button >> nth=1"])
def test_a_double_click_or_tap_answers_one_row(page, visit, pets, button):
    visit("review", pets, "--size", 9, "--show", ":texts")
    box = page.locator(button).bounding_box()
    spot = box["x"] + 20, box["y"] + 20
    wait(page)
    page.mouse.dblclick(*spot)
    assert place_of(page) == 2
    wait(page)
    for _ in range(4):
        page.touchscreen.tap(*spot)
        wait(page, 400)
    assert place_of(page) == 3
    for clicks in (1, 2):  # on a desktop that is set to slow double clicks
        wait(page)
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)
    assert list(map(bool, answers_of(page))) == [True] * 3 + [False] * 6


@pytest.mark.parametrize("keys", [["Enter"] * 6, ["2", "Enter"], ["1", "0"], ["-", "2"], ["ArrowRight", "Enter"]])
def test_a_burst_of_keys_answers_no_unseen_row(page, visit, noisy_file, keys):
    visit("audit", "draw", noisy_file, "--size", 4)
    wait(page)
    for key in keys:
        page.keyboard.press(key)
        wait(page, 150)
    assert (place_of(page), answers_of(page)[1:]) == (2, [""] * 3)


def test_a_double_click_on_the_closing_screen_answers_nothing(page, visit, pets):
    visit("audit", "draw", pets, "--size", 1, "--show", ":texts")
    press(page, "ArrowRight")
    wait(page)
    page.click("#resume")
    page.click("#right")  # as if it had come to lie under the pointer
    assert answers_of(page) == [""]


@pytest.mark.parametrize(
    "names",
    [["-2", "-3", "0", "2", "3"], ["-", "--", "-a", "a", "/a", "=b", "b"], [str(k) for k in range(1, 11)], ["−2", "2"]],
)
def test_typing_a_class_gives_that_class_and_nothing_else(page, visit, spr, names):
    np.save("labels.npy", np.array(names * 9))
    visit("audit", "draw", "labels.npy", "--size", len(names) + 2)
    for name in names:
        press(page, *name.replace("−", "-"), "Enter")
    press(page, page.locator("#no-class kbd").text_content())
    assert [answer.lstrip("'") for answer in answers_of(page)] == [*names, "(no class)", ""]
    assert spr("audit", "certify", "answers.csv", "--labels", "labels.npy").status == 0


def test_an_answer_is_taken_back(page, visit, pets):
    visit("audit", "draw", pets, "--size", 4, "--show", ":texts")
    press(page, "1", "2", "4", "Backspace")
    assert (place_of(page), answers_of(page)) == (3, ["cat", "dog", "", ""])
    press(page, "ArrowLeft", "ArrowLeft", "ArrowLeft", "4", "Control+z")
    assert (place_of(page), answers_of(page)) == (2, ["cat", "dog", "", ""])
    press(page, "ArrowRight", "c", "Backspace", "Backspace", "Escape", "1", "1")
    wait(page)
    page.dblclick("#undo")
    assert (place_of(page), answers_of(page)) == (4, ["cat", "dog", "cat", ""])

    page.reload()
    assert page.locator("#undo").is_disabled()
    press(page, "ArrowLeft", "ArrowLeft", "Backspace")
    page.reload()
    assert (place_of(page), answers_of(page)) == (2, ["cat", "", "cat", ""])


def test_back_returns_to_the_row_last_seen(page, visit, pets):
    visit("audit", "draw", pets, "--size", 6, "--show", ":texts")
    press(page, "1", "1", "1", "ArrowLeft", "ArrowLeft", "ArrowLeft", "2")
    assert place_of(page) == 4
    press(page, "ArrowLeft")
    assert place_of(page) == 1
    page.click("#strip i >> nth=5")
    press(page, "1")
    for place in (6, 1):
        page.click("#back")
        assert place_of(page) == place


@pytest.mark.parametrize(
    ("command", "encoding", "mark", "spelt"),
    [
        (["review"], "cp1251", "\t", "tab"),
        (["audit", "draw"], "shift_jis", ";", ";"),
        (["review"], "utf-16-le", "|", "|"),
    ],
)
def test_the_next_command_reads_the_data_as_this_one_did(page, visit, spr, noisy, command, encoding, mark, spelt):
    names = ["кот", "пёс", "сова", "лев"]
    lines = [[*"abcdefgh", "label"]]
    for features, label in zip(noisy.features, noisy.labels, strict=True):
        lines.append([*(f"{value:.3f}".replace(".", ",") for value in features), names[label]])
    Path("data.csv").write_text("".join(mark.join(line) + "\n" for line in lines), encoding)
    reading = ["--delimiter", spelt, "--encoding", encoding, "--decimal", ","]
    outcome = visit(*command, "data.csv", "--size", 30, *reading)
    rows = [row["row"] for row in json.loads(page.locator("#data").text_content())["rows"]]
    keys = {name: page.locator("#classes button", has_text=name).locator("kbd").text_content() for name in names}
    press(page, *(keys[names[noisy.true_labels[row]]] for row in rows))
    assert answers_of(page) == [names[noisy.true_labels[row]] for row in rows]

    then = page.locator("#end pre").inner_text()
    assert then in outcome.stderr
    assert shlex.join(reading) in then
    selected = spr(*shlex.split(then)[1:-2], "--q", 0.3)
    assert selected.status == 0, selected.stderr
    assert set(rows) & set(selected.indices.tolist()) == {row for row in rows if noisy.clean[row]}
