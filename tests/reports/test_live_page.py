"""The live page of `spr fix`: the real command under a terminal, and a real browser."""

import contextlib
import csv
import http.client
import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow.parquet as pq
import pytest
from browser_tools import chromium
from playwright.sync_api import expect
from target_tools import TAGS, noisy_numbers, noisy_tags, write_table

NAMES = ["</script><b>cat", '=owl, "barn"', "dog", "sea lion"]
MARKUP = "<img src=x onerror=alert(1)> &amp; {{ 1 }}"
# Every key and click comes long after what it answers was drawn.
CLOCK = """
let now = 0;
performance.now = () => now;
Object.defineProperty(Event.prototype, "timeStamp", { get: () => (now += 1000) });
"""
FIX = "fix pets.csv --labels :label --ids :id --show :text --out fixed.csv --jobs 1"
expect.set_options(timeout=60_000)


def lines_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def logged():
    """The log's rows and answers."""
    return [(int(line["row"]), line["true_label"].lstrip("'")) for line in lines_of("fixed.answers.csv")]


class Running:
    """Python at a terminal. Its browser only writes down the link, and whether it could reach a terminal."""

    def __init__(self, *words):
        Path("browser").write_text('#!/bin/sh\n(: </dev/tty) || echo "$1 $TERM" >opening && mv opening opened\n')
        Path("browser").chmod(0o755)
        self.screen, terminal = pty.openpty()
        names = os.environ | {"BROWSER": str(Path("browser").absolute()), "TERM": "dumb"}
        self.child = subprocess.Popen([sys.executable, *words], env=names, preexec_fn=lambda: os.login_tty(terminal))
        os.close(terminal)
        self.shown = ""

    def read(self, until=None):
        with contextlib.suppress(OSError):  # Linux ends a terminal with an error, not an empty read
            while not (until and until in self.shown) and (chunk := os.read(self.screen, 1 << 16)):
                self.shown += chunk.decode()
        return self.shown

    @property
    def link(self):
        found = re.search(r"http://\S+", self.read(until="resumes."))
        assert found, self.shown
        return found[0]

    def finish(self):
        self.read()
        return self.child.wait()

    def request(self, method, path, body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection(urlsplit(self.link).netloc)) as connection:
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.headers, response.read().decode()

    def post(self, action, **fields):
        status, _, text = self.request("POST", urlsplit(self.link).path + action, {"known": 0, **fields})
        return json.loads(text) if status == 200 else status


@pytest.fixture
def start(noisy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open("pets.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "label", "text", *"abcdefgh"])
        for row, (label, features) in enumerate(zip(noisy.labels, noisy.features, strict=True)):
            writer.writerow([f"<i>{row}", NAMES[label], f"{row} {MARKUP}", *features])
    started = []

    def run(options="", code=None):
        started.append(Running(*(["-c", code] if code else ["-m", "spr_cli", *shlex.split(f"{FIX} {options}")])))
        return started[-1]

    yield run
    for each in started:
        each.child.kill()
        each.child.wait()
        os.close(each.screen)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1100, "height": 750}) as context:
        context.add_init_script(CLOCK)
        troubles = []
        context.on("weberror", troubles.append)
        context.on("console", lambda said: "net::ERR" in said.text or troubles.append(said.text))
        yield context.new_page()
    assert not troubles


def row_at(page, place):
    """The row on show, once the page is at that question."""
    expect(page.locator("#question:visible #about")).to_have_text(re.compile(f"^{place} of "))
    return int(page.locator("#contents p").inner_text().removeprefix("text").split()[0])


def answer(page, noisy, place):
    row = row_at(page, place)
    page.keyboard.press(str(noisy.true_labels[row] + 1))
    return row, NAMES[noisy.true_labels[row]]


def test_a_killed_sitting_loses_no_answer_and_the_same_command_finishes_it(start, page, noisy):
    first = start("--budget 45 --report report.json")
    page.goto(first.link)
    given = [answer(page, noisy, place) for place in range(1, 13)]
    row = row_at(page, 13)
    first.child.send_signal(signal.SIGKILL)
    assert first.finish() == -signal.SIGKILL
    assert logged() == given
    assert not Path("fixed.csv").exists()
    expect(page.locator("#problem")).to_contain_text("not running")
    page.keyboard.press("Enter")
    expect(page.locator("#problem")).to_contain_text("not saved")
    assert row_at(page, 13) == row

    second = start("--budget 45 --report report.json")
    assert urlsplit(second.link).path != urlsplit(first.link).path
    page.goto(second.link)
    row_at(page, 1)
    total, sampled = int(page.locator("#answered").inner_text().split()[2]), 0
    for place in range(1, total + 1):
        row_at(page, place)
        if "counts as wrong" in page.locator("#stage").inner_text():
            sampled += 1
            assert not {"suggested", "chance"} & set(page.locator("body").inner_text().lower().split())
        given.append(answer(page, noisy, place))
    expect(page.locator("#finish")).to_be_visible()
    sent = [set(row) for row in second.post("state")["rows"]]
    assert sent[-sampled:] == [{"row", "id", "label", "contents", "proves"}] * sampled
    assert all({"suggested", "chance"} < keys for keys in sent[:-sampled])
    page.keyboard.press("Backspace")  # the last answer is no more final than the others
    assert answer(page, noisy, total) == given[-1]
    expect(page.locator("#finish")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.locator("#headline")).to_contain_text("are still wrong: at most")

    written, report = lines_of("fixed.csv"), json.loads(Path("report.json").read_text())
    assert second.finish() == 0
    assert page.locator("#headline").inner_text() in second.shown
    assert len(dict(given)) == len(given) == report["answered"]
    assert report["sample"]["checked"] == sampled > 0
    labels = [line["label"].lstrip("'") for line in written]
    assert {row: labels[row] for row, line in enumerate(written) if line["label_source"] == "answer"} == dict(given)
    assert sum(label != NAMES[true] for label, true in zip(labels, noisy.true_labels, strict=True)) < 60
    assert (~noisy.clean).sum() > 100


def test_answers_are_undone_skipped_and_shared_by_tabs_and_stop_writes_the_file(start, page, noisy):
    running = start("--quiet")
    page.goto(running.link)
    one = row_at(page, 1)
    assert page.locator("#contents p").inner_text() == f"{one} {MARKUP}"
    assert f"<i>{one}" in page.locator("#about").inner_text()
    assert page.locator("#classes bdi").all_inner_texts() == NAMES
    assert not page.locator("main :is(img, b, i)").count()
    page.get_by_role("button", name="No class").click()
    two = row_at(page, 2)
    page.keyboard.press("ArrowRight")
    three = answer(page, noisy, 3)
    row_at(page, 4)
    page.reload()
    row_at(page, 4)
    expect(page.locator("#answered")).to_have_text("2 of 300 answered, 1 skipped")
    page.keyboard.press("Backspace")
    assert row_at(page, 3) == three[0]
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    page.locator("#classes button", has_text="dog").click()
    row_at(page, 3)
    page.keyboard.press("Control+z")
    row_at(page, 1)
    assert "you answered (no class)" in page.locator("#about").inner_text()
    assert logged() == [(one, "(no class)"), (two, ""), three, (three[0], ""), (one, "dog"), (one, "(no class)")]

    other = page.context.new_page()
    other.goto(running.link)
    assert answer(other, noisy, 3) == three
    row_at(other, 4)
    expect(page.locator("#answered")).to_have_text("2 of 300 answered, 1 skipped")
    other.get_by_role("button", name="Stop and write the file").click()
    for tab in (other, page):
        expect(tab.locator("#headline")).to_contain_text("not checked")
        expect(tab.locator("#warnings")).to_contain_text("nothing is proved")
    assert {row for row, line in enumerate(lines_of("fixed.csv")) if line["label_source"] == "answer"} == {
        one,
        three[0],
    }
    assert running.finish() == 0


def test_the_page_stays_at_an_answer_that_was_not_saved_and_ends_on_an_error(start, page, noisy):
    running = start()
    page.goto(running.link)
    row, log = row_at(page, 1), Path("fixed.answers.csv")
    log.rename("aside")
    log.mkdir()
    page.keyboard.press("Enter")
    expect(page.locator("#problem")).to_contain_text(re.compile("not saved.*fixed.answers.csv"))
    assert row_at(page, 1) == row
    log.rmdir()
    Path("aside").rename(log)
    given = answer(page, noisy, 1)
    row_at(page, 2)
    assert page.locator("#problem").is_hidden()
    assert logged() == [given]

    Path("pets.csv").write_text("other data")
    page.locator("#stop").click()
    expect(page.locator("#headline")).to_have_text("spr fix failed.")
    assert running.finish() != 0
    assert page.locator("#warnings p").first.inner_text() in running.shown
    assert not Path("fixed.csv").exists()


def test_only_the_link_is_served_and_ctrl_c_keeps_the_answers(start):
    running = start()
    link = urlsplit(running.link)
    assert link.hostname == "127.0.0.1"
    first = {"known": 0, "at": 0, "answer": "dog"}
    for path, headers in [
        ("/", {}),
        (link.path[:-2] + "/", {}),
        (link.path, {"Host": f"example.test:{link.port}"}),
        (link.path, {"Origin": "http://example.test"}),
        (link.path, {"Origin": "null"}),
    ]:
        for status, _, text in (
            running.request("GET", path, **headers),
            running.request("POST", path + "answer", first, **headers),
            running.request("POST", path + "stop", {"known": 0}, **headers),
        ):
            assert (status, text) == (403, "Open the whole link that spr fix printed.")
    for at, cell in [(1, "dog"), (-1, "dog"), ("0", "dog"), (0, "4"), (0, ["dog"])]:  # the first is out of order
        assert running.post("answer", at=at, answer=cell) == 400
    assert logged() == []

    status, headers, _ = running.request("GET", link.path, Origin=f"http://{link.netloc}")
    assert (status, headers["Cache-Control"], headers["Referrer-Policy"]) == (200, "no-store", "no-referrer")
    assert re.fullmatch(
        "default-src 'none'; script-src 'nonce-.*frame-ancestors 'none'", headers["Content-Security-Policy"]
    )
    assert running.post("answer", **first)["answers"][:2] == ["dog", None]
    for at in range(1, 10):
        state = running.post("answer", at=at, answer="dog")
    # The next batch comes while half of this one is still open.
    assert any(len((state := running.post("state", after=state["version"]))["rows"]) == 40 for _ in range(30))
    os.write(running.screen, b"\x03")
    assert running.finish() == -signal.SIGINT
    assert "Traceback" not in running.shown
    assert len(logged()) == 10
    assert Path("opened").read_text().split() == [running.link]


def test_python_gets_the_link_ends_with_no_tab_open_and_serves_nothing_without_a_question(start):
    call = "spr_cli.fix('pets.csv', ':label', ids=':id', show=':text', answers='fixed.answers.csv', budget=9, jobs=1)"
    running = start(code=f"import spr_cli; print('answered', ({call}.label_source == 'answer').sum())")
    running.post("answer", at=0, answer="dog")
    assert running.post("stop")["stopped"]
    assert running.finish() == 0
    assert "answered 1" in running.shown

    Path("fixed.answers.csv").unlink()
    Path("all.csv").write_text("row,true_label\n" + "".join(f"{row},dog\n" for row in range(600)))
    running = start("--answers all.csv")
    assert running.finish() == 0
    assert "http" not in running.shown


@pytest.mark.parametrize("make", [noisy_tags, noisy_numbers])
def test_tags_and_numbers_are_answered_by_keyboard_and_written(start, page, make):
    data = make()
    words = ["fix", *write_table(data, "data.parquet"), "--show", ":text", "--out", "fixed.parquet", "--budget", "15"]
    running = start(code=f"import sys, runpy; sys.argv[1:] = {words}; runpy.run_module('spr_cli', run_name='__main__')")
    page.goto(running.link)
    rows, sampled = [], 0
    for place in [1, *range(1, 16)]:
        row = row_at(page, place)
        if "Random sample" in page.locator("#stage").inner_text():
            sampled += 1
            assert page.locator("#suggestion").is_hidden()
            assert not page.locator("#hint").inner_text()
        if not rows:
            page.locator("#no-class").click()
            row_at(page, 2)
            page.keyboard.press("Backspace")
        elif make is noisy_numbers:
            page.keyboard.type(str(data.truth[row]).replace(".", ",") + "\n")
        else:
            page.keyboard.type("".join(str(TAGS.index(tag) + 1) for tag in {*data.labels[row]} ^ {*data.truth[row]}))
            page.keyboard.press("Enter")
        rows.append(row)
    assert sampled
    expect(page.locator("#tally .right dd")).to_have_text(str((~data.wrong[rows[1:]]).sum()))
    assert running.post("answer", at=0, answer="cat|unicorn") == 400
    page.keyboard.press("Enter")
    expect(page.locator("#headline")).to_contain_text("Changed")
    assert running.finish() == 0
    written = pq.read_table("fixed.parquet")["label"].to_pylist()
    assert [written[row] for row in rows] == [data.truth[row] for row in rows]
    assert [answer for _, answer in logged()[:2]] == ["(no class)", ""]
