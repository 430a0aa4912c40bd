"""The commands of docs/tutorial.md, run as they stand. tests/examples runs those that need a pretrained model."""

import csv
import io
import re
import shlex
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
    truth, answered = dict(zip(ids, NAMES[noisy.true_labels], strict=True)), set()

    for command in re.findall(r"^spr (.*)", PAGE.replace("\\\n", ""), re.MULTILINE):
        words, _, redirect = command.partition(" > ")
        outcome = spr(*shlex.split(words))
        assert (outcome.status, "warning" in outcome.stderr) == (0, False), outcome.stderr
        if redirect:
            Path(redirect).write_bytes(outcome.raw)
        if saved := re.search(r"It saves (\S+);", outcome.stderr):  # a person answers that page's sheet
            lines = list(csv.DictReader(io.StringIO(spr(*shlex.split(words.partition(" --show")[0])).stdout)))
            answered |= {line["id"] for line in lines}
            with open(saved[1], "w", newline="") as file:
                writer = csv.DictWriter(file, lines[0])
                writer.writeheader()
                writer.writerows(line | {"true_label": truth[line["id"]]} for line in lines)

    assert pq.read_schema("clean.parquet").equals(pq.read_schema("tickets.parquet"))
    clean = {line["ticket_id"]: line["label"] for line in pq.read_table("clean.parquet").to_pylist()}
    assert len(answered) > 250
    assert {name: clean[name] for name in answered} == {name: truth[name] for name in answered}
    assert len(clean) > 1500
    assert np.mean([label != truth[name] for name, label in clean.items()]) <= 0.05
