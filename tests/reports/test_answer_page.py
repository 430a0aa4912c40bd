"""The page for answering, driven by keyboard in a real browser, and the sheets that it saves."""

import csv
import json
import shlex
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from browser_tools import chromium
from target_tools import TAGS, noisy_numbers, noisy_tags, write_table

import spr_cli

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


def typed(page, *texts):
    for text in texts:
        page.keyboard.type(text)
        press(page, "Enter")


def certified(spr, *words):
    outcome = spr("audit", "certify", "answers.csv", *words, "--report", "bound.json")
    assert outcome.status == 0, outcome.stderr
    assert "warning" not in outcome.stderr.lower()
    return json.loads(Path("bound.json").read_text())["wrong"]


def test_a_sample_of_tags_is_answered_by_switching_them(page, visit, spr):
    data = noisy_tags()
    source = write_table(data, "tags.parquet")
    visit("audit", "draw", *source, "--size", 24, "--show", ":text")
    rows = json.loads(page.locator("#data").text_content())["rows"]
    assert {name for row in rows for name in row} == {"row", "id", "label", "contents", "cells", "answer"}
    assert not page.locator("#suggestion, #hint").count()
    rows = [row["row"] for row in rows]
    for place, row in enumerate(rows):
        if place == 12:
            page.reload()
        for tag in set(data.labels[row]) ^ set(data.truth[row]):
            typed(page, tag) if place % 2 else press(page, str(TAGS.index(tag) + 1))
        press(page, "Enter")
    assert answers_of(page) == ["|".join(data.truth[row]) or "(no class)" for row in rows]
    assert page.locator("#tally .right dd").inner_text() == str((~data.wrong[rows]).sum())
    assert certified(spr, "--target", "tags") == data.wrong[rows].sum() > 2


def test_switched_tags_are_put_back_before_an_answer_is_undone(page, visit):
    Path("tags.csv").write_text("label\n" + "a|b\na|b\nb|c\n" * 9)
    words = "audit", "draw", "tags.csv", "--labels", ":label", "--target", "tags", "--size", 27
    visit(*words)
    labels = [line["label"] for line in lines_of(save(page))]
    press(page, "-", "2", "Backspace", "Enter", "2", "Escape", "Enter", "2", "ArrowRight", "2", "Enter")
    assert answers_of(page)[:6] == ["(no class)", *labels[1:3], "", labels[4].replace("b", "").strip("|"), ""]
    press(page, "ArrowLeft", "2", "Enter", "Backspace", "Backspace")  # amended, undone, and then cleared
    assert (place_of(page), answers_of(page)[4]) == (5, "")
    before = answers_of(page)
    visit(*words, "--answers", "answers.csv")
    assert (place_of(page), answers_of(page)) == (4, before)


def test_a_thousand_tags_are_found_by_typing_and_their_sets_stay_off_the_page(page, visit, spr):
    sets = np.random.default_rng(0).integers(1000, size=(20_000, 3))
    Path("tags.csv").write_text("label\n" + "".join(f"kind_{a}|kind_{b}|kind_{c}\n" for a, b, c in sets))
    visit("audit", "draw", "tags.csv", "--labels", ":label", "--target", "tags", "--size", 2)
    assert Path("page.html").stat().st_size < 100_000
    own = page.locator("#label .tag").all_inner_texts()
    assert page.locator("#classes [aria-pressed=true]").all_inner_texts() == own
    typed(page, "kind_7", "999", own[0], "")
    assert set(answers_of(page)[0].split("|")) == {"kind_7", "kind_999", *own[1:]}


def test_the_review_names_the_faulty_tag_as_text_and_spr_reads_any_name_back(page, visit):
    data = noisy_tags()
    names = ["</script><img src=x onerror=alert(1)>", "-2", '=owl, "barn"', "[deleted]", "{{ 7*7 }} &amp;", "1-2"]
    visit("review", *write_table(data, "tags.parquet", names), "--size", 14, "--show", ":text")
    assert sorted(page.locator("#classes bdi").all_inner_texts()) == sorted(names)
    meant = {}
    for _ in range(8):
        row = shown_row(page)
        (tag,) = set(data.labels[row]) ^ set(data.truth[row])
        name, extra = names[TAGS.index(tag)], tag in data.labels[row]
        assert f"{name} is {'extra' if extra else 'missing'}" in page.locator("#hint").inner_text()
        assert name in page.locator(f"#suggested {'del' if extra else 'ins'} bdi").all_inner_texts()
        assert not page.locator("img").count()
        switched = set(page.locator("#suggested bdi").all_inner_texts())
        meant[row] = {names[TAGS.index(tag)] for tag in data.labels[row]} ^ switched
        press(page, " ")
    for name in names:
        meant[row := shown_row(page)] = {name}
        typed(page, *{names[TAGS.index(tag)] for tag in data.labels[row]} ^ {name}, "")
    assert not [cell for cell in answers_of(page) if cell.startswith(("=", "-"))]
    Path("rows.txt").write_text("".join(f"{row}\n" for row in sorted(meant)))
    spr_cli.export("tags.parquet:features", ":label", list="rows.txt", answers="fixes.csv", out="out.parquet")
    assert list(map(set, pd.read_parquet("out.parquet").label)) == [meant[row] for row in sorted(meant)]


def test_numbers_are_confirmed_typed_or_taken_from_the_review(page, visit, spr):
    data = noisy_numbers()
    source = write_table(data, "numbers.parquet")
    visit("audit", "draw", *source, "--size", 20, "--show", ":text")
    assert json.loads(page.locator("#data").text_content())["choices"] == []
    rows = []
    for place in range(20):
        rows.append(row := shown_row(page))
        typed(page, str(data.truth[row]).replace(".", ".,"[place % 2]))
    assert list(map(float, answers_of(page))) == data.truth[rows].tolist()
    assert page.locator("#tally .right dd").inner_text() == str((~data.wrong[rows]).sum())
    assert certified(spr, "--tolerance", 1) == data.wrong[rows].sum() > 2

    visit("review", *source, "--size", 4, "--show", ":text")
    hint = page.locator("#hint").inner_text()
    expected = float(hint.removeprefix("Expected value: "))
    press(page, " ", "Enter", "Enter", "Backspace", "=")
    lines = lines_of(save(page))
    assert float(lines[0]["true_label"]) == float(lines[0]["expected_value"]) == expected
    assert [line["true_label"] for line in lines[1:]] == [lines[1]["label"], "(no class)", ""]


def test_a_number_that_can_be_read_in_two_ways_waits_for_a_choice(page, visit, spr):
    np.save("prices.npy", np.arange(1000.0, 900_000, 1000))
    visit("audit", "draw", "prices.npy", "--tolerance", 500, "--size", 12)
    for text in ("250,000", "250.000", "-1,250", "1,2,3", "12,34.5", "1 23", "5 kg", "1e99", ".", "10²"):
        typed(page, text)
        assert place_of(page) == 1
        assert page.locator("#unlisted").inner_text()
        press(page, "Escape")
    plain = {"1,250,000": 1250000, "1.250.000": 1250000, "1.250,5": 1250.5, "1,250.5": 1250.5, "12 500": 12500}
    plain |= {"1'250": 1250, "0,125": 0.125, "−3,5": -3.5, ",5": 0.5, "2e3": 2000}
    typed(page, *plain)
    for downs in (1, 2):
        page.keyboard.type("1.250" if downs == 2 else "1,251")
        press(page, *["ArrowDown"] * downs, "Enter")
    assert list(map(float, answers_of(page))) == [*plain.values(), 1.251, 1250]
    assert certified(spr, "--labels", "prices.npy", "--tolerance", 500) == 12


def test_a_dozen_columns_of_a_table_need_no_scrolling(page, visit):
    table = pd.read_csv(Path(__file__).parents[2] / "sample_data" / "penguins.csv")
    table.join(table.iloc[:, 1:6].add_prefix("earlier_")).to_csv("a.csv", index=False)
    visit("audit", "draw", "a.csv", "--labels", ":species", "--size", 5)
    assert page.locator("#contents figure").count() == 12
    assert page.locator("#contents").evaluate("box => box.scrollHeight <= box.clientHeight")
