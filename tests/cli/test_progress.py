"""The progress line."""

import re

from spr_cli.cli import progress


def test_progress_gives_the_stage_as_text_with_rows_rate_and_time_left(monkeypatch, capsys):
    clock = [0.0]
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr("rich.console.monotonic", lambda: clock[0])
    line = progress.ProgressLine()
    line("[/a]\a", 0, 1_000_000)
    assert not capsys.readouterr().err
    for clock[0] in (22.0, 23.0, 24.0, 25.0):
        line("[/a]\a", int(10_000 * clock[0]), 1_000_000)
    shown = re.sub(r"\x1b\[[\d;]*\w", "", capsys.readouterr().err).split("\r")[-1]
    line.clear()
    assert re.fullmatch(r"\[/a\]\\x07 \S.* 250,000 of 1,000,000  10,000/s 01:15", shown)
