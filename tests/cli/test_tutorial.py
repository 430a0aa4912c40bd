"""The commands of docs/tutorial.md, run as they stand. tests/examples runs those that need a pretrained model."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

PAGE = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")
NAMES = np.array(["delivery", "login", "refund", "repair"])


def test_from_a_raw_export_to_a_clean_file(spr, make_noisy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noisy, ids = make_noisy(rows=2000), [f"T-{row:04}" for row in range(2000)]
    texts, labels = [f"about {name}" for name in ids], NAMES[noisy.labels]
    table = pa.table({"ticket_id": ids, "text": texts, "label": labels, "embedding": list(noisy.features)})
    pq.write_table(table, "tickets.parquet")
    truth = dict(zip(ids, NAMES[noisy.true_labels].tolist(), strict=True))
    Path("person.py").write_text(
        f"import json, sys\nT = {truth}\nfor line in sys.stdin: print(T[json.loads(line)['id']])"
    )

    for command in re.findall(r"^spr (.*)", PAGE.replace("\\\n", ""), re.MULTILINE):
        words, _, redirect = command.partition(" > ")
        outcome = spr(*shlex.split(words), *["--ask", f"{sys.executable} person.py"] * words.startswith("fix"))
        assert (outcome.status, "warning" in outcome.stderr) == (0, False), outcome.stderr
        if redirect:
            Path(redirect).write_bytes(outcome.raw)

    fixed, clean = (pq.read_table(name).to_pandas() for name in ("fixed.parquet", "clean.parquet"))
    assert (len(fixed), (fixed.label_source == "answer").sum()) == (2000, 300)
    assert pq.read_schema("clean.parquet").equals(pq.read_schema("tickets.parquet"))
    for rows in (fixed[fixed.selected], clean):
        assert len(rows) > 1500
        assert np.mean(rows.label != rows.ticket_id.map(truth)) <= 0.05
