"""The table of docs/evidence.md against the study's stored results."""

import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_page_shows_the_stored_results():
    report = runpy.run_path(str(ROOT / "benchmarks" / "validity_report.py"))
    counts, settings = report["tables"](report["read_summary"](ROOT / "docs" / "validity.csv")).split("\n\n", 1)
    page = (ROOT / "docs" / "evidence.md").read_text(encoding="utf-8")
    assert counts in page
    # The page names the settings in which the default misses q.
    missed = [line.split(", ")[:2] for line in settings.splitlines() if line.partition(" | ")[2].startswith("**")]
    assert missed == [
        ["| agnews", "single"],
        ["| cifar10", "cyclic 80%"],
        ["| cifar10", "instance 30%"],
    ]
