"""Votes in the layouts of annotation tools are read as they were cast, or refused with a way out that works."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from source_tools import in_empty_folder  # noqa: F401
from vote_tools import wide_votes

from spr_cli.core.errors import InputError
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.votes.opening import open_votes, votes_from_arrays
from spr_cli.data.votes.wide import looks_counted

ROWS = 60
FEATURES = np.random.default_rng(0).standard_normal((ROWS, 10))
CLASSES, PEOPLE = np.array(["ant", "bee", "cat"]), np.array(["ann", "bo", "cy", "di"])
FULL = wide_votes(np.arange(ROWS) % 3, 3, [0.8] * 4, each=4)
IDS, TEXTS = np.arange(ROWS) * 7 % ROWS + 1, np.array([f"a text on {k}" for k in range(ROWS)])
# From one vote a row to four.
CAST = [(row, PEOPLE[k], CLASSES[FULL[row, k]]) for row in range(ROWS) for k in range(4) if (k + row) % 4 <= row % 5]
LONG = pd.DataFrame(CAST, columns=["row", "who", "said"]).assign(id=lambda d: IDS[d.row], text=lambda d: TEXTS[d.row])
BY_ROW = [lines for _, lines in LONG.groupby("row")]
SPOILT = pd.concat([LONG.assign(ok=True), LONG[:5].assign(who="eve", said="spam", ok=False)], ignore_index=True)
WORDS = pd.DataFrame(CLASSES[FULL], columns=PEOPLE)
COUNTS = pd.DataFrame((FULL[:, :, None] == np.arange(3)).sum(axis=1), columns=CLASSES)


def read(source, **options):
    pd.DataFrame({"id": IDS, "text": TEXTS, "embedding": list(FEATURES)}).to_parquet("x.parquet")
    return open_votes(["x.parquet"], source, runner=Runner(1), **options)


def cast(voted):
    votes, names = voted.votes, np.array(voted.classes.names)
    who = np.array(voted.annotators)[votes.annotators]
    return sorted(zip(voted.dataset.index[votes.rows], who, names[votes.labels], strict=True))


def tallies(lines):
    return Counter((row, label) for row, _, label in lines)


def saved(table, name="v.csv"):
    frame = pd.DataFrame(table)
    if name.endswith(("json", "jsonl")):
        frame.to_json(name, orient="records", lines=name.endswith("l"))
    elif name.endswith("parquet"):
        frame.to_parquet(name)
    else:
        frame.to_csv(name, index=False, sep="\t" if name.endswith("tsv") else ",")
    return name


def mechanical_turk(d=SPOILT):
    own = {"HITId": "h" + d.row.astype(str), "HITTypeId": "t", "Title": "Name it", "RequesterAnnotation": "BatchId:1"}
    own |= {"AssignmentId": [f"a{k}" for k in d.index], "WorkerId": d.who, "WorkTimeInSeconds": d.index % 9}
    own |= {"AssignmentStatus": np.where(d.ok, "Approved", "Rejected"), "Input.id": d.id, "Input.label": "ant"}
    return saved(own | {"Answer.animal": d.said, "Answer.comments": "none", "Approve": "", "Reject": ""})


def toloka(d=SPOILT):
    own = {"INPUT:text": d.text, "OUTPUT:result": d.said, "GOLDEN:result": "", "ASSIGNMENT:link": "https://a.example"}
    own |= {"ASSIGNMENT:assignment_id": d.index, "ASSIGNMENT:worker_id": d.who}
    return saved(own | {"ASSIGNMENT:status": np.where(d.ok, "APPROVED", "REJECTED")}, "v.tsv")


def label_studio_table(d=LONG):
    """Its `id` counts its own tasks, and passes for the data's."""
    own = {"annotation_id": d.index, "annotator": d.who, "created_at": "2026-01-01", "id": d.row + 1, "lead_time": 1.5}
    return saved(own | {"sentiment": d.said, "text": d.text, "updated_at": "2026-01-01"})


def label_studio():
    def annotation(k, line):
        result = [{"id": f"r{k}", "from_name": "animal", "type": "choices", "value": {"choices": [line.said]}}]
        return {"id": k, "completed_by": line.who, "result": result, "was_cancelled": not line.ok, "task": line.row}

    tasks = [
        {"id": row, "annotations": [annotation(*each) for each in d.iterrows()], "data": {"id": IDS[row]}, "drafts": []}
        for row, d in SPOILT.groupby("row")
    ]
    return saved(tasks, "v.json")


def argilla(name="v.parquet"):
    lines = [
        {"id": f"u-{row}", "text": TEXTS[row], "status": "completed", "animal.suggestion": "ant"}
        | {"animal.responses": list(d.said), "animal.responses.users": list(d.who)}
        | {"animal.responses.status": ["submitted" if ok else "discarded" for ok in d.ok]}
        for row, d in SPOILT.groupby("row")
    ]
    return saved([line | {"id": IDS[k]} for k, line in enumerate(lines)], name)


def argilla_nested():
    lists = [[{"value": line.said, "user_id": line.who} for line in d.itertuples()] for d in BY_ROW]
    return saved({"id": IDS, "responses": [{"animal": each} for each in lists]}, "v.jsonl")


def prodigy(d=SPOILT):
    own = {"text": d.text, "_input_hash": d.row * 31, "_task_hash": d.row * 37, "_view_id": "choice"}
    own |= {"options": [[{"id": name, "text": name} for name in CLASSES]] * len(d), "accept": [[x] for x in d.said]}
    own |= {"answer": np.where(d.ok, "accept", "ignore"), "_annotator_id": d.who, "_session_id": d.who}
    return saved(own, "v.jsonl")


def doccano():
    for who in PEOPLE:
        said = LONG[LONG.who == who].set_index("row").said
        labels = [[said[row]] if row in said else [] for row in range(ROWS)]
        saved({"id": range(1, ROWS + 1), "text": TEXTS, "label": labels, "Comments": [[]] * ROWS}, f"{who}.jsonl")
    return "*.jsonl"


def a_file_each():
    for who, d in LONG.groupby("who"):
        saved(d[["id", "said"]], f"{who}.csv")
    return "*.csv"


TOOLS = {
    each.__name__: each
    for each in (mechanical_turk, toloka, label_studio_table, label_studio, argilla, argilla_nested, prodigy, doccano)
} | {
    "a file each": a_file_each,
    "argilla as text": lambda: argilla("v.csv"),
    "argilla, named": lambda: argilla() + ":animal.responses",
    "crowd-kit": lambda: saved({"task": LONG.id, "performer": LONG.who, "label": LONG.said}),
    "roles": lambda: saved(LONG.rename(columns={"row": "n"})) + ":row=n,annotator=who,label=said",
    "answers alone": lambda: saved(LONG.rename(columns={"who": "rater"}).assign(topic="a")) + ":said",
}


@pytest.mark.parametrize("tool", TOOLS)
def test_each_tools_export(tool):
    assert cast(read(TOOLS[tool]())) == sorted(CAST)


def test_rejected_votes_are_counted():
    assert [(w.kind, w.fields["count"]) for w in read(mechanical_turk()).dataset.warnings] == [("votes_withdrawn", 5)]


@pytest.mark.parametrize("name", ["v.parquet", "v.jsonl", "v.csv"])
@pytest.mark.parametrize("numbers", [False, True])
def test_lists_of_responses(name, numbers):
    spell = (lambda x: int(CLASSES.searchsorted(x))) if numbers else str
    voted = read(saved({"id": IDS, "responses": [list(map(spell, d.said)) for d in BY_ROW], "gold": "ant"}, name))
    assert tallies(cast(voted)) == Counter((row, str(spell(label))) for row, _, label in CAST)
    assert voted.annotators == ("(unnamed)",)


def test_lines_with_no_annotator_all_count():
    assert tallies(cast(read(saved(LONG[["id", "said"]])))) == tallies(CAST)


def test_responses_joined_in_one_cell():
    assert tallies(cast(read(saved({"id": IDS, "said": ["; ".join(d.said) for d in BY_ROW]})))) == tallies(CAST)


def test_an_array_of_workers_beside_one_of_labels():
    np.savez("v.npz", workers=np.tile([7, 8, 9, 10], (ROWS, 1)), labels=FULL)
    voted = read("v.npz")
    assert (voted.annotators, voted.votes.labels.tolist()) == (("7", "8", "9", "10"), FULL.ravel().tolist())


def test_a_record_of_annotators():
    votes = [dict(zip(d.who, d.said, strict=True)) for d in BY_ROW]
    found = cast(read(saved({"id": IDS, "by": votes}, "v.jsonl")))
    assert [(row, who.removeprefix("by."), label) for row, who, label in found] == sorted(CAST)


def test_files_in_the_order_of_the_rows():
    for who in PEOPLE:
        Path(who).mkdir()
        saved({"label": WORDS[who]}, f"{who}/y.csv")
    voted = read("*/y.csv")
    assert voted.annotators == tuple(f"{who}/y" for who in PEOPLE)
    assert voted.votes.labels.tolist() == FULL.ravel().tolist()


def test_notes_are_no_annotators():
    notes = {"split": ["train", "test"] * (ROWS // 2), "field": "animal", "version": "ant", "majority_label": WORDS.bo}
    voted = read(saved(WORDS.assign(**notes)))
    assert (voted.annotators, voted.classes.names) == (tuple(PEOPLE), tuple(CLASSES))
    assert [warning.kind for warning in voted.dataset.warnings] == ["columns_not_votes"]


def test_confidences_are_no_votes_among_numbers():
    sure = {"confidence1": FULL[::-1, 0] + 1, "rater_confidence": FULL[::-1, 1] + 1}
    voted = read(saved(pd.DataFrame(FULL, columns=PEOPLE).assign(**sure)))
    assert (voted.annotators, voted.classes.names) == (tuple(PEOPLE), ("0", "1", "2"))


def test_numbers_that_pandas_spells_as_fractions_where_a_column_has_gaps():
    table = pd.DataFrame(FULL, columns=PEOPLE)
    voted = read(saved(table.assign(bo=table.bo.where(table.index % 2 == 0))))
    assert (len(voted.votes.labels), voted.classes.names) == (3.5 * ROWS, ("0", "1", "2"))


@pytest.mark.parametrize("mark", ["NA", "-"])
def test_a_mark_for_no_vote_is_not_a_class_unasked(mark):
    table = LONG.pivot(index="row", columns="who", values="said").fillna(mark)
    with pytest.raises(InputError, match="If it means no vote"):
        read(saved(table))
    assert cast(read("v.csv", unlabelled=[mark])) == sorted(CAST)
    assert mark in read("v.csv", unlabelled=["abstain"]).classes.names
    table.iloc[0, 0] = ""  # so that is how this table says it
    assert mark in read(saved(table)).classes.names


def test_files_whose_tools_all_call_their_user_1():
    for who, d in LONG.groupby("who"):
        saved({"id": d.id, "annotator": 1, "label": d.said}, f"{who}.csv")
    with pytest.raises(InputError, match="the same annotator for the same rows"):
        read("*.csv")
    for k in range(2):  # one person's batches
        saved({"id": IDS[k::2], "annotator": 1, "label": WORDS.bo[k::2]}, f"{k}.tsv")
    assert len(read("*.tsv").votes.labels) == ROWS


@pytest.mark.parametrize("name", ["v.csv", "v.parquet"])
def test_shares_are_not_told_of_an_option_that_votes_exclude(name):
    with pytest.raises(InputError, match=r"continuous values.*how many votes each class got"):
        read(saved(COUNTS / 4, name))


def test_an_annotator_with_the_name_of_a_role():
    assert read(saved(WORDS.rename(columns={"ann": "judge"}).assign(id=IDS))).annotators == ("bo", "cy", "di", "judge")


def test_rules_may_each_have_their_own_class():
    rules = {f"r{k}": np.where(np.arange(ROWS) % 4 == k, name, "") for k, name in enumerate(CLASSES)}
    assert read(saved({"id": IDS} | rules)).annotators == ("r0", "r1", "r2")


def test_counts_for_each_class():
    expected = Counter((row, CLASSES[label]) for row in range(ROWS) for label in FULL[row])
    assert tallies(cast(read(saved(COUNTS.assign(id=IDS)[::-1])))) == expected
    assert tallies(cast(read(saved(COUNTS.assign(total=4, n=4, field="animal"))))) == expected
    np.savez("v.npz", counts=COUNTS, class_names=CLASSES)
    assert tallies(cast(read("v.npz"))) == expected
    Path("v.jsonl").write_text("".join(json.dumps({"n": Counter(row)}) + "\n" for row in WORDS.to_numpy().tolist()))
    assert tallies(cast(read("v.jsonl"))) == expected
    np.save("v.npy", many := COUNTS.to_numpy() * 12 + np.random.default_rng(0).integers(2, size=COUNTS.shape))
    assert tallies(cast(read("v.npy"))) == +Counter({(row, str(k)): n for (row, k), n in np.ndenumerate(many)})


UNEVEN = pd.crosstab(LONG.row, LONG.said)
PERCENT = (100 * UNEVEN.div(UNEVEN.sum(axis=1), axis=0)).round().astype(int)
PERCENTAGES = [
    PERCENT,
    PERCENT.where(PERCENT > 0).astype("Int64"),
    PERCENT.mul(1 + (np.arange(len(PERCENT)) == 3), axis=0),  # one line is off
    pd.DataFrame(100 * np.random.default_rng(0).dirichlet(np.ones(30), ROWS)).astype(int).add_prefix("c"),  # truncated
]
NUMBERED = LONG.assign(who=PEOPLE.searchsorted(LONG.who), said=CLASSES.searchsorted(LONG.said))
PAIRS = {"worker_1": FULL[:, 0], "label_1": FULL[:, 1], "worker_2": FULL[:, 2], "label_2": FULL[:, 3]}


@pytest.mark.parametrize(
    ("table", "kind", "way_out", "votes"),
    [
        (UNEVEN, "votes_or_counts", "counts=*", len(CAST)),
        *((each, "votes_or_counts", "counts=*", each.sum().sum()) for each in PERCENTAGES),
        ({"up": FULL[:, 0], "down": 2 - FULL[:, 0]}, "votes_or_counts", "label=up,down", 2 * ROWS),
        (LONG[["id", "who", "said"]], "not_votes", "annotator=who,label=said", len(CAST)),
        (NUMBERED[["id", "who", "said"]], "not_votes", "annotator=who,label=said", len(CAST)),
        ({"who": np.arange(ROWS) % 8, "stars": FULL[:, 0]}, "not_votes", "stars", ROWS),
        ({"id": LONG.id, "worker": LONG.who}, "votes_not_named", "label=worker", len(CAST)),
        (PAIRS, "not_votes", "label_*", 2 * ROWS),
        (WORDS.assign(first=PEOPLE[FULL[:, 0]], second=PEOPLE[FULL[:, 1]]), "not_votes", "ann,bo", 2 * ROWS),
        (WORDS.assign(flag=["check"] + [""] * (ROWS - 1)), "not_votes", "ann,bo", 2 * ROWS),
        (LONG.rename(columns={"who": "worker"}).assign(mood="a"), "ambiguous_array", "label=said", len(CAST)),
        (
            LONG.rename(columns={"who": "worker"}).assign(label=CLASSES[LONG.row % 3]),
            "ambiguous_array",
            "label=said",
            len(CAST),
        ),
    ],
)
def test_a_doubtful_table_is_refused_and_can_be_named(table, kind, way_out, votes):
    with pytest.raises(InputError) as error:
        read(saved(table))
    assert error.value.kind == kind
    assert len(read(f"v.csv:{way_out}").votes.labels) == votes


def test_many_votes_that_add_up_to_about_a_hundred_are_not_taken_for_percentages():
    def verdict(table, filled=True):
        lines, columns = np.nonzero(np.broadcast_to(filled, table.shape))
        return looks_counted(lines, columns, table[lines, columns], table.shape)

    rng = np.random.default_rng(0)
    assert verdict(rng.multinomial(50, np.ones(100) / 100, 500)) == "yes"
    truth = rng.integers(3, size=(500, 1))
    said = np.where(rng.random((500, 40)) < 0.7, truth, rng.integers(3, size=(500, 40)))
    assert verdict(3 + said[:, :25]) == "no"  # 25 raters who give 3 to 5 stars
    assert verdict(18 + said, rng.random((500, 40)).argsort() < 5) == "no"  # five of 40 workers a row


def test_several_labels_from_one_annotator_are_not_votes():
    for who in PEOPLE:
        saved({"id": IDS, "label": [list(d.said) for d in BY_ROW]}, f"{who}.jsonl")
    saved({"id": IDS, "annotator": "ann", "label": [list(d.said) for d in BY_ROW]}, "v.parquet")
    for source in ("*.jsonl", "v.parquet"):
        with pytest.raises(InputError, match="several labels"):
            read(source)


def test_lists_beside_the_features():
    saved({"embedding": list(FEATURES), "said": [list(d.said) for d in BY_ROW]}, "all.parquet")
    assert tallies(cast(open_votes(["all.parquet"], ":said", runner=Runner(1)))) == tallies(CAST)


def test_lists_and_counts_in_python():
    lists = [list(d.said) for d in BY_ROW]
    for votes in (lists, pd.Series(lists), {"responses": lists}, pd.DataFrame({"responses": lists})):
        assert tallies(cast(votes_from_arrays(FEATURES, votes, runner=Runner(1)))) == tallies(CAST)
    voted = votes_from_arrays(FEATURES, {"counts": UNEVEN.to_numpy()}, runner=Runner(1))
    assert len(voted.votes.labels) == len(CAST)
