"""The tables of docs/validity.md against the study's stored results."""

import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_page_shows_the_stored_results():
    report = runpy.run_path(str(ROOT / "benchmarks" / "validity_report.py"))
    counts, settings = report["tables"](report["read_summary"](ROOT / "docs" / "validity.csv")).split("\n\n", 1)
    page = (ROOT / "docs" / "validity.md").read_text(encoding="utf-8")
    assert counts in page
    assert settings in page
