"""`text`, with a model whose embeddings can be worked out."""

import csv
import io
import json
import os
import re
import shlex
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import datasets
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
from model_tools import embeddings_of, noisy_texts, token_vectors, write_model

import spr_cli
from spr_cli.data.encoders import texts as text_module
from spr_cli.data.encoders.models import require

pytestmark = pytest.mark.usefixtures("own_folder")
TEXTS, LABELS, TRUTH = noisy_texts()
FRAME = pd.DataFrame({"id": [f"T{row:03}" for row in range(len(TEXTS))], "body": TEXTS, "label": LABELS})
MEANS = np.array([token_vectors(text).mean(axis=0) for text in TEXTS])
EMBED = ("--text", ":body", "--model", "words")
HOW = {"text": "body", "model": "words"}


@pytest.fixture(autouse=True)
def files(own_folder):
    write_model("words")
    FRAME.to_csv("a.csv", index=False)
    FRAME.assign(embedding=list(MEANS)).to_parquet("stored.parquet")


@pytest.fixture
def embedded(monkeypatch):
    """The texts that reach the model."""
    seen, embed = [], text_module.TextEncoder.embed
    monkeypatch.setattr(text_module.TextEncoder, "embed", lambda self, new: seen.extend(new) or embed(self, new))
    return seen


def expected():
    return spr_cli.select(MEANS, LABELS).indices.tolist()


@pytest.mark.parametrize(
    "command",
    [
        "select",
        "select --method spr",
        "review --show :body",
        "audit draw -n 20 --show :body",
        "duplicates",
        "outliers",
        "path",
        "knockoffs --q 0.3",
    ],
)
def test_a_command_gives_what_it_would_for_stored_embeddings(spr, command):
    ours, stored = spr(*command.split(), "a.csv", *EMBED), spr(*command.split(), "stored.parquet")
    assert (ours.status, ours.stdout) == (0, stored.stdout), ours.stderr


@pytest.mark.parametrize(
    "words",
    [
        "a.jsonl --text body",
        "a.h5 --text :body",
        "a.parquet --text :body",
        "bytes.parquet --text :body",
        "stored.parquet --text :body",
        "part-*.csv --text :body",
        "--text a.csv:body",
        "a.csv --text ./a.csv:body --labels :label",
        "texts.csv --text :body --labels shuffled.csv",
        "labels.csv --text texts.csv:body",
        "a.csv --text lines.txt",
    ],
)
def test_texts_are_read_from_wherever_they_are(spr, words):
    FRAME.to_json("a.jsonl", orient="records", lines=True)
    FRAME.astype({"body": "category"}).to_parquet("a.parquet")
    FRAME.assign(body=FRAME.body.map(str.encode)).to_parquet("bytes.parquet")
    for k, part in enumerate((FRAME[:100], FRAME[:0], FRAME[100:])):
        part.to_csv(f"part-{k}.csv", index=False)
    with h5py.File("a.h5", "w") as file:
        file["body"], file["labels"] = TEXTS, LABELS.tolist()
    FRAME[["id", "body"]].to_csv("texts.csv", index=False)
    FRAME[["id", "label"]].to_csv("labels.csv", index=False)
    FRAME[["id", "label"]][::-1].to_csv("shuffled.csv", index=False)
    FRAME.body.to_csv("lines.txt", index=False, header=False, quoting=csv.QUOTE_ALL)
    outcome = spr("select", *words.split(), "--model", "words")
    assert (outcome.status, outcome.indices.tolist()) == (0, expected()), outcome.stderr
    assert "(embedded by words)" in outcome.stderr


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, datasets.Dataset.from_dict])
def test_data_frames(make):
    frame = make(FRAME.to_dict("list"))
    assert spr_cli.select(frame, "label", **HOW).indices.tolist() == expected()
    assert spr_cli.select(frame, LABELS, **HOW).indices.tolist() == expected()


def test_texts_and_labels_may_be_given_apart():
    frame = FRAME.set_index("id")
    assert spr_cli.select(text=TEXTS, labels=LABELS, model=Path("words")).indices.tolist() == expected()
    selection = spr_cli.select(frame[["label"]], "label", text=frame.body, model="words")
    assert selection.to_frame().query("selected").index.tolist() == frame.index[expected()].tolist()


def test_a_reference_and_votes(spr):
    FRAME[:40].to_csv("new.csv", index=False)
    pd.read_parquet("stored.parquet")[:40].to_parquet("new.parquet")
    pd.DataFrame({"one": LABELS, "two": TRUTH, "three": np.roll(LABELS, 1)}).to_csv("votes.csv", index=False)
    for ours, stored in [
        ("select new.csv --reference a.csv", "select new.parquet --reference stored.parquet"),
        ("duplicates new.csv --against a.csv", "duplicates new.parquet --against stored.parquet"),
        ("select a.csv --votes votes.csv", "select stored.parquet --votes votes.csv"),
    ]:
        outcome = spr(*ours.split(), *EMBED)
        assert (outcome.status, outcome.stdout) == (0, spr(*stored.split()).stdout), outcome.stderr


@pytest.mark.filterwarnings("ignore:The sample")
def test_fix_shows_the_text_and_writes_no_embedding():
    truth = dict(zip(TEXTS, TRUTH, strict=True))
    spr_cli.fix("a.csv", budget=60, ask=lambda asked: [truth[q["shown"]["body"]] for q in asked], out="b.csv", **HOW)
    fixed = pd.read_csv("b.csv")
    assert list(fixed) == ["id", "body", "label", "given_label", "label_source", "p_clean", "selected"]
    assert (fixed.body.tolist(), fixed.label.tolist()) == (TEXTS, TRUTH.tolist())


def test_the_command_that_a_sheet_suggests_runs(spr):
    advice = spr("audit", "draw", "a.csv", *EMBED, "-n", 100, "--out", "s.csv").stderr
    sheet = pd.read_csv("s.csv")
    assert sheet.body.tolist() == FRAME.body[sheet.row].tolist()
    sheet.assign(true_label=TRUTH[sheet.row]).to_csv("s.csv", index=False)
    outcome = spr(*shlex.split(advice.partition("Then run spr ")[2].partition(" > ")[0]))
    assert (outcome.status, "embedded by words" in outcome.stderr) == (0, True), outcome.stderr


def test_only_a_page_of_select_shows_the_texts(spr):
    assert spr("select", "a.csv", *EMBED, "--report", "r.json").status == 0
    assert spr("select", "a.csv", *EMBED, "--report", "r.html").status == 0
    assert TEXTS[spr_cli.select(MEANS, LABELS).suspects[0]] in Path("r.html").read_text("utf-8")


def test_commands_that_need_only_labels_embed_nothing(spr, embedded):
    Path("list.txt").write_text("1\n5\n")
    assert spr("audit", "draw", "a.csv", *EMBED).status == 0
    assert spr("export", "a.csv", *EMBED, "--list", "list.txt", "--out", "b.csv").status == 0
    assert spr("select", "a.csv", *EMBED, "--labels", ":absent").status == 2
    assert pd.read_csv("b.csv").equals(FRAME.iloc[[1, 5]].reset_index(drop=True))
    assert not embedded
    assert "embedded by words" in spr("inspect", "a.csv", *EMBED).stdout


def test_cv_tells_the_model_that_embeds_from_the_one_to_store(spr):
    np.save("noise.npy", np.random.default_rng(0).standard_normal((len(TEXTS), 5)))
    outcome = spr("cv", "a.csv", *EMBED, "--model", "winner.npz", "--versus", "noise.npy", "--dims", "all")
    assert outcome.status == 0, outcome.stderr
    assert np.load("winner.npz")["mean"] == pytest.approx(MEANS.mean(axis=0), abs=1e-5)
    ours, stored = spr_cli.cv(FRAME, ridge=0.1, **HOW), spr_cli.cv(MEANS, LABELS, ridge=0.1)
    assert ours.predict(FRAME[["body"]]).tolist() == stored.predict(MEANS).tolist()


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize(
    ("settings", "rule"),
    [
        ({"steps": ()}, lambda x: x.mean(axis=0)),
        ({"steps": ("Transformer", "Pooling", "Normalize")}, lambda x: unit(x.mean(axis=0))),
        ({"pooling": {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}}, lambda x: x[0]),
        ({"pooling": {"pooling_mode": ["lasttoken", "max"]}}, lambda x: np.r_[x[-1], x.max(axis=0)]),
        ({"pooling": {"pooling_mode": "mean_sqrt_len_tokens"}}, lambda x: x.mean(axis=0) * len(x) ** 0.5),
        ({"pooling": {"pooling_mode": "weightedmean"}, "own": {"max_seq_length": 2}}, lambda x: (x[0] + 2 * x[1]) / 3),
        ({"own": {"max_seq_length": 5}}, lambda x: x[:5].mean(axis=0)),
        ({"whole": {"truncate_dim": 4}}, lambda x: x.mean(axis=0)[:4]),
        (
            {"whole": {"prompts": {"p": "BEE1 "}, "default_prompt_name": "p"}, "own": {"do_lower_case": True}},
            lambda x: np.r_[token_vectors("bee1"), x].mean(axis=0),
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*tokens that the model reads")
def test_a_models_own_settings_hold(settings, rule):
    write_model("words", **settings)
    wanted = np.array([rule(token_vectors(text)) for text in TEXTS])
    assert embeddings_of("a.csv", **HOW) == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda: write_model("words", steps=("Transformer", "Pooling", "Dense")), "Transformer, Pooling, Dense"),
        (lambda: write_model("words", pooling={"pooling_mode": "median"}), "setting median"),
        (lambda: write_model("words", own={"tokenizer_args": {"model_max_length": 2}}), "setting tokenizer_args"),
        (lambda: os.rename("words/model.onnx", "words/pytorch_model.bin"), "pickles are never loaded"),
        (lambda: os.remove("words/1_Pooling/config.json"), "lacks 1_Pooling/config.json"),
        (lambda: os.remove("words/tokenizer.json"), "no tokenizer.json"),
        (lambda: os.truncate("words/model.onnx", 100), "Protobuf parsing failed"),
        (lambda: os.truncate("words/modules.json", 10), "words cannot be used"),
    ],
)
def test_a_model_that_cannot_be_followed_is_refused(spr, change, cause):
    change()
    outcome = spr("select", "a.csv", *EMBED)
    assert (outcome.status, cause in outcome.stderr, "--model" in outcome.stderr) == (2, True, True), outcome.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("stored.parquet --text :embedding", "holds numbers, not texts"),
        ("a.csv --text :absent", "has no 'absent'"),
        ("a.csv --text :body --labels :body", "cannot be the labels too"),
        ("a.csv --text :label", "cannot be the labels too"),
        ("a.csv --text :body --images :body", "--images does not apply with --text"),
        ("a.csv --model words", "--model does not apply without --text or --images"),
        ("a.csv --text :body --model ./absent/words", "is no folder, and no model"),
        ("a.csv --text stored.parquet:body --labels a.csv:label", "names other data than a.csv"),
        ("--text :body", "give the data first"),
        ("", "No data is given"),
    ],
)
def test_mistakes(spr, words, cause):
    outcome = spr("select", *words.split())
    assert (outcome.status, cause in outcome.stderr) == (2, True), outcome.stderr


def test_a_column_named_text_needs_no_naming():
    FRAME.rename(columns={"body": "text"}).assign(label_text=LABELS).to_csv("b.csv", index=False)
    assert embeddings_of(text="b.csv", model="words") == pytest.approx(MEANS, abs=1e-6)


@pytest.mark.parametrize("cell", [str.split, lambda text: {"text": text}, lambda text: [{"content": text}]])
def test_lists_and_records_are_not_embedded_as_their_spelling(spr, cell):
    frame = FRAME.assign(body=list(map(cell, TEXTS)))
    frame.to_parquet("a.parquet")
    frame.to_json("a.jsonl", orient="records", lines=True)
    for file in ("a.parquet", "a.jsonl"):
        assert "holds lists or records" in spr("select", file, *EMBED).stderr


def test_texts_that_are_cut_short_bring_a_warning_from_the_cache_too(spr):
    write_model("words", own={"max_seq_length": 6})
    share = np.mean([len(text.split()) > 6 for text in TEXTS])
    for _ in range(2):
        said = re.search(r"About (\d+)% of the texts are longer than the 6", spr("select", "a.csv", *EMBED).stderr)
        assert int(said[1]) / 100 == pytest.approx(share, abs=0.05)


def test_the_default_model_warns_of_other_alphabets(spr):
    texts = ["พัสดุยังมาไม่ถึง", "Где моя посылка?", "Ça déçoit 😞", "Where is it?"]
    pd.DataFrame({"text": texts}).to_csv("a.csv", index=False)
    assert "About 50% of the texts are not in the Latin" in spr("duplicates", "a.csv", "--text", ":text").stderr


def test_empty_texts_are_refused_or_left_out(spr, monkeypatch):
    monkeypatch.setattr(text_module, "BLOCK_ROWS", 2)  # the first block has nothing else
    frame = FRAME.copy()
    frame.loc[[0, 1, 7], "body"] = [None, " \n", ""]
    frame.to_parquet("a.parquet")
    refused = spr("select", "a.parquet", *EMBED)
    assert refused.status == 2
    assert "row 0 of a.parquet:body (empty)" in refused.stderr
    assert "--skip-bad-rows" in refused.stderr
    skipped, rest = spr("select", "a.parquet", *EMBED, "--skip-bad-rows"), np.delete(FRAME.index, [0, 1, 7])
    assert skipped.indices.tolist() == rest[spr_cli.select(MEANS[rest], LABELS[rest]).indices].tolist()
    assert skipped.stderr.count("warning") == 1
    assert "Left out 3 row(s) that cannot be embedded" in skipped.stderr
    frame.loc[[0, 1, 7], "label"] = None  # then they are left out anyway
    frame.to_parquet("a.parquet")
    assert spr("select", "a.parquet", *EMBED).stdout == skipped.stdout


def test_only_what_is_new_is_embedded(embedded):
    pd.concat([FRAME[:100], FRAME[:50]]).to_csv("first.csv", index=False)
    embeddings_of("first.csv", **HOW)
    assert len(embedded) == 100
    os.rename("words", "moved")
    assert embeddings_of(FRAME[::-1], text="body", model="moved") == pytest.approx(MEANS[::-1], abs=1e-6)
    assert sorted(embedded) == sorted(text.encode() for text in TEXTS)


@pytest.mark.parametrize("change", [{"seed": 1}, {"own": {"max_seq_length": 3}}, {"pooling": {"pooling_mode": "max"}}])
@pytest.mark.filterwarnings("ignore:.*tokens that the model reads")
def test_a_model_that_changes_under_its_name_gets_no_old_embeddings(change):
    before = embeddings_of("a.csv", **HOW)
    write_model("words", **change)
    assert (embeddings_of("a.csv", **HOW) != before).any(axis=1).all()


@pytest.mark.skipif(os.name == "nt", reason="has no such permissions")
def test_the_cache_is_private_and_holds_no_text():
    embeddings_of("a.csv", **HOW)
    (file,) = Path("cache/embeddings").iterdir()
    assert (file.parent.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)
    assert TEXTS[0].encode() not in file.read_bytes()


@pytest.mark.parametrize("fault", ["damaged", "no folder"])
def test_a_cache_that_fails_only_costs_time(spr, monkeypatch, fault):
    embeddings_of("a.csv", **HOW)
    if fault == "damaged":
        os.truncate(next(Path("cache/embeddings").iterdir()), 20_000)
    else:
        monkeypatch.setenv("SPR_CACHE_DIR", "a.csv")
    outcome = spr("select", "a.csv", *EMBED)
    assert (outcome.indices.tolist(), outcome.stderr.count("SPR_CACHE_DIR")) == (expected(), 1)


def in_a_process(*words, first="", **environment):
    code = f"import sys; {first}\nfrom spr_cli.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, *words], capture_output=True, text=True, env=os.environ | environment
    )
    return done.returncode, done.stdout, done.stderr


def test_runs_at_once_share_the_cache(spr, embedded):
    small = "from spr_cli.data.encoders import texts; texts.BLOCK_ROWS = 2"  # so that their writes interleave
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: in_a_process("select", "a.csv", *EMBED, "--quiet", first=small), range(2)))
    assert runs == [(0, spr("select", "a.csv", *EMBED).stdout, "")] * 2
    assert not embedded


def test_a_missing_extra_is_named():
    status, _, message = in_a_process("select", "a.csv", *EMBED, first="sys.modules['onnxruntime'] = None")
    assert (status, 'pip install ".[text]"' in message) == (2, True), message


def test_a_folder_beside_the_script_is_no_extra(monkeypatch):
    os.mkdir("absent_library")
    monkeypatch.syspath_prepend(".")
    with pytest.raises(spr_cli.InputError, match="needs absent_library"):
        require("text", "Embedding", "absent_library")


@pytest.mark.parametrize("offline", ["1", "0"])
def test_a_model_that_cannot_be_downloaded(offline):
    with socket.socket() as closed:  # bound, and not listening
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HUB_CACHE": "hub", "no_proxy": "*"}
        status, _, message = in_a_process("select", "a.csv", "--text", ":body", HF_HUB_OFFLINE=offline, **hub)
    assert (status, len(message.splitlines())) == (1, 1), message
    assert "all-MiniLM-L6-v2 is not on this computer, and could not be downloaded" in message
    assert ("HF_HUB_OFFLINE is set" in message) == (offline == "1")


def test_the_default_model_agrees_with_sentence_transformers_and_then_needs_no_network():
    """The file has what sentence-transformers 6.3 gave: the first values of each embedding."""
    known = pd.DataFrame(json.loads(Path(__file__).with_name("minilm.json").read_text("utf-8")))
    known.assign(text=known.text * known.times, label=known.index % 2)[["text", "label"]].to_csv("a.csv", index=False)
    assert embeddings_of("a.csv", text="text")[:, :6] == pytest.approx(np.array(known.start.tolist()), abs=2e-6)
    deaf = "import socket; socket.socket.connect = socket.getaddrinfo = lambda *_, **__: sys.exit('used the network')"
    status, listed, message = in_a_process("duplicates", "a.csv", "--text", ":text", "--within", "0", first=deaf)
    assert status == 0, message
    assert [line["row"] for line in csv.DictReader(io.StringIO(listed))] == ["4", "5"]
