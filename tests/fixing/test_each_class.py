"""`fix --per-class`: q in each class of written labels, beside the bound for all of them."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import spr_cli
from spr_cli.answers.log import History
from spr_cli.answers.proof import Guarantee
from spr_cli.answers.sheets.read import Sheet
from spr_cli.data import dataset_from_arrays
from spr_cli.fixing.result import Claim, conclude
from spr_cli.fixing.sitting import Sitting
from spr_cli.ranking.decision import Cut
from spr_cli.reports.fix import fix_summary

pytestmark = pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")
ROWS, Q = 500, 0.15
RNG = np.random.default_rng(0)
FROZEN = (RNG.random(ROWS) < 0.2).astype(np.int32)
TRUTH = FROZEN ^ (RNG.random(ROWS) < np.where(FROZEN, np.linspace(0, 0.7, ROWS), 0.02))
DATASET = dataset_from_arrays(RNG.standard_normal((ROWS, 2)), np.where(RNG.random(ROWS) < 0.2, 1 - FROZEN, FROZEN))


def learner(frozen=FROZEN):
    """It learns nothing. Its labels are not the given ones, and a third of its small class is wrong."""
    return SimpleNamespace(dataset=DATASET, pool=np.arange(0), labels=lambda _: (frozen, np.linspace(1, 0.6, ROWS)))


def sit(seed, budget=90, history=None, stop=None):
    history = history or History.of(Sheet("log", [], is_log=True), DATASET.given)
    sitting = Sitting(history, lambda lines: None, lambda rows: [])
    asker = SimpleNamespace(
        ahead=0,
        ask=lambda questions, total: sitting.record((each.row, TRUTH[each.row]) for each in questions),
        wait=lambda _: stop is None or sitting.asked < stop,
    )
    sitting.run(learner(), asker, budget, seed, per_class=True)
    return sitting.history


def outcome(history, per_class=True, frozen=FROZEN):
    return conclude(learner(frozen), history, Guarantee("expected", Q, 0.7, per_class=per_class), Cut(FROZEN < 0))


def test_each_class_holds_q_and_the_figures_for_all_labels_stay_right():
    histories = [sit(seed) for seed in range(150)]
    runs, plain = [outcome(each) for each in histories], [outcome(each, False) for each in histories[:20]]
    held, unheld = (
        [np.mean((run.codes != TRUTH)[run.selected & (run.codes == 1)]) for run in some] for some in (runs, plain)
    )
    assert Q / 4 < np.mean(held) < Q + 2.5 * stats.sem(held) < np.mean(unheld)
    wrong, estimate, bound = np.transpose([(np.mean(x.codes != TRUTH), *vars(x.everything).values()) for x in runs])
    assert (wrong > bound).sum() <= stats.binom.ppf(0.995, len(runs), 0.3 / 2)
    assert abs(np.mean(estimate - wrong)) < 3 * stats.sem(estimate - wrong)
    assert all(run.everything.estimate > 0 for run in runs if run.proof.wrong)


def test_the_top_up_evens_the_classes_and_resumes():
    whole, cut_short = sit(0, 120), sit(0, 120, stop=45)
    rows = [line.row for line in whole.looks[0].within_classes(FROZEN)]
    assert np.bincount(FROZEN[rows]).tolist() == [33, 33]
    assert not cut_short.looks[0].complete
    assert sit(0, 120, cut_short).sheet.lines == whole.sheet.lines


def test_the_top_up_proves_only_for_the_labels_that_it_was_drawn_by():
    history, other = sit(0), FROZEN.copy()
    other[::7] = 1
    uniform = len(history.looks[0].asked)
    assert (outcome(history).proof.checked, outcome(history, frozen=other).proof.checked) == (uniform + 30, uniform)
    assert outcome(history, per_class=False).proof.checked == len(history.as_sheets()[0][0].lines) == uniform
    lines = history.sheet.lines
    broken = replace(history, sheet=replace(history.sheet, lines=lines[:uniform] + lines[uniform + 1 :]))
    assert outcome(broken).proof.checked == uniform
    runs = outcome(history), outcome(history, per_class=False), outcome(history, frozen=other), outcome(broken)
    assert [any(each.kind == "top_up_unused" for each in run.warnings) for run in runs] == [False, False, True, True]


@pytest.mark.afresh
def test_the_log_gives_the_same_proof_again(make_noisy, tmp_path):
    data = make_noisy(rows=900)
    options = {"per_class": True, "guarantee": "expected", "answers": tmp_path / "log.csv"}

    def ask(questions):
        return [str(data.true_labels[each["row"]]) for each in questions]

    first = spr_cli.fix(data.features, data.labels, budget=240, ask=ask, report=tmp_path / "r.html", **options)
    again = spr_cli.fix(data.features, data.labels, budget=0, **options)
    assert (len(first.answers), first.answers.stamp.str.contains("per-class").sum()) == (240, 80)
    assert first.selected.sum() > 400
    assert (again.selected == first.selected).all()
    assert "in each class" in " ".join(again.summary.split())


@pytest.mark.parametrize(("bound", "shown"), [(0.04, True), (0.06, False)])
def test_the_summary_gives_no_bound_for_the_list_that_the_one_for_all_labels_outdoes(bound, shown):
    run = replace(outcome(sit(0)), selected=np.ones(ROWS, bool), everything=Claim(0.01, 0.05), listed=Claim(0, bound))
    fact = dict(fix_summary(run, None, "").facts)["Selected"]
    assert "at most 15% wrong in each class on average" in fact
    assert (f"{bound:.0%}" in fact) == shown


def test_the_advised_budget_is_no_more_than_the_rows():
    run = conclude(learner(), sit(0, 9), Guarantee("confident", 0.02, 0.95, per_class=True), Cut(FROZEN < 0))
    assert [each.fields["budget"] for each in run.warnings] == [ROWS]
