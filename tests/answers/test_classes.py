"""q in each class, and samples that are drawn class by class. Broken variants show that these tests can fail."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import spr_cli
from spr_cli.answers import classes, guarantee
from spr_cli.answers.answers import gather_answers, with_guarantee
from spr_cli.answers.priority import keys_of, lowest, lowest_in_each
from spr_cli.answers.proof import Guarantee
from spr_cli.answers.sample import Sample
from spr_cli.answers.teaching import rounds
from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import dataset_from_arrays
from spr_cli.ranking.decision import Cut, Decision, Scores

pytestmark = pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")
Q = 0.15


def world(counts, noise):
    """Row 0 is the least suspect. Each class's share of wrong labels rises along its rows, to `noise` on average."""
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    wrong = rng.random(len(codes)) < np.array(noise)[codes] * np.linspace(0.2, 1.8, len(codes))
    return Labels(codes, tuple("abcdefgh"[: len(counts)])), wrong


def sampled(labels, wrong, size, seed, per_class=True):
    draw = keys_of(None, len(wrong)), str(seed), np.arange(len(wrong)), size
    rows = lowest_in_each(*draw, labels.codes) if per_class else lowest(*draw)
    return Sample(rows, ~wrong[rows], wrong[rows], (labels.codes ^ wrong)[rows], per_class=per_class)


def cut(labels, sample, kind, confidence=0.8):
    order = np.arange(len(labels.codes))
    masks = np.isin(order, sample.rows[sample.right]), ~np.isin(order, sample.rows)
    return classes.cut_classes(labels, order, sample, Guarantee(kind, Q, confidence), *masks)


def class_fsr(labels, wrong, selected):
    return labels.count(selected & wrong) / np.maximum(labels.count(selected), 1)


def over_q(shares):
    return np.mean(shares, axis=0) > Q + 2.5 * stats.sem(shares)


@pytest.mark.parametrize("per_class", [True, False])
def test_the_mean_fsr_of_each_class_holds_q(per_class, monkeypatch):
    labels, wrong = world([600, 200, 200], [0.03, 0.25, 0.4])
    samples = [sampled(labels, wrong, 75, seed, per_class) for seed in range(200)]

    def shares():
        return [class_fsr(labels, wrong, cut(labels, each, "expected")[0].selected) for each in samples]

    assert not over_q(found := shares()).any()
    assert np.mean(found, axis=0)[1] > Q / 4
    honest = guarantee.expected_wrong
    monkeypatch.setattr(guarantee, "expected_wrong", lambda *sizes: honest(*sizes) - honest(*sizes)[0])
    assert over_q(shares()).any()


def test_the_confident_bounds_hold_in_all_classes_at_once(monkeypatch):
    labels, _ = world([200] * 6, [0] * 6)
    wrong = np.zeros(1200, bool)
    for code in range(6):  # just over q, all the way down
        wrong[np.flatnonzero(labels.codes == code)[::5]] = True
    samples = [sampled(labels, wrong, 6 * 30, seed) for seed in range(200)]

    def failures():
        cuts = [cut(labels, each, "confident") for each in samples]
        return sum(
            (class_fsr(labels, wrong, found.selected) > Q).any()
            or wrong[found.selected].sum() > (proof.upper_bound or 0) * found.selected.sum() + 1e-9
            for found, proof in cuts
        )

    assert 0 < failures() <= (most := stats.binom.ppf(0.995, 200, 0.2))
    whole_risk = guarantee.cut_ranking
    monkeypatch.setattr(
        classes, "cut_ranking", lambda order, its, *more, **kw: whole_risk(order, replace(its, risk=1), *more, **kw)
    )
    assert failures() > most


def test_answers_may_teach_across_classes(monkeypatch):
    labels, wrong = world([240, 60], [0.03, 0.4])
    rows = ArrayRows(np.random.default_rng(1).standard_normal((300, 40), np.float32))
    scores = Scores("test", np.linspace(0, 1, 300), np.zeros(300, bool), np.linspace(0.95, 0.7, 300))
    dataset = dataset_from_arrays(rows.array, labels.codes)

    def shares(runs):
        for seed in range(runs):
            sample = sampled(labels, wrong, 40, seed)
            answered = gather_answers(sample, None, dataset)
            ranked, promise = Decision(scores, Cut(~scores.undecided)), Guarantee("expected", Q, 0.9, 0)
            found, _ = with_guarantee(
                rows, labels, ranked, answered, sample, promise, np.random.default_rng(seed), Runner(1)
            )
            yield class_fsr(labels, wrong, found.cut.selected)

    monkeypatch.setattr(rounds, "LEAVING", 0.6)  # for speed
    assert not over_q(list(shares(80))).any()
    plan = rounds._plan_rounds  # and now with no answer hidden
    monkeypatch.setattr(rounds, "_plan_rounds", lambda lessons, known, *more: plan(lessons, known | True, *more))
    assert over_q(list(shares(20))).any()


def test_one_class_is_the_plain_case():
    labels, wrong = world([800], [0.15])
    sample, order = sampled(labels, wrong, 150, 0), np.arange(800)
    masks = np.isin(order, sample.rows[sample.right]), ~np.isin(order, sample.rows)
    plain, proof = guarantee.cut_ranking(order, sample, Guarantee("confident", Q, 0.8), *masks)
    found, together = cut(labels, sample, "confident")
    assert (found.selected == plain.selected).all()
    assert replace(together, ladder=proof.ladder, per_class=False) == proof
    assert sample.rows.tolist() == sampled(labels, wrong, 150, 0, per_class=False).rows.tolist()


def test_a_draw_is_even_as_far_as_the_classes_have_rows_and_uniform_within_each():
    codes, pool = np.repeat([0, 1, 2], [2, 6, 20]), np.arange(28)
    draws = [lowest_in_each(keys_of(None, 28), str(salt), pool, 10, codes) for salt in range(600)]
    assert {tuple(np.bincount(codes[rows])) for rows in draws} == {(2, 4, 4)}
    counts = np.bincount(np.concatenate(draws))
    assert min(stats.chisquare(counts[codes == code]).pvalue for code in (1, 2)) > 0.01
    assert lowest_in_each(keys_of(None, 28), "0", pool, 20, codes)[:10].tolist() == draws[0].tolist()


@pytest.fixture(scope="module")
def frame():
    """The rare class has a third of its labels wrong, and the others few."""
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 1500, p=[0.6, 0.3, 0.1])
    truth = np.where(rng.random(1500) < np.array([0.02, 0.05, 0.33])[labels], (labels + 1) % 3, labels)
    features, names = rng.standard_normal((1500, 6)) + 3 * np.eye(3, 6)[truth], np.array(["ham", "spam", "fraud"])
    columns = {"emb": list(features), "label": names[labels], "really": names[truth]}
    return pd.DataFrame(columns).assign(ticket=[f"T-{k}" for k in range(1500)])


def drawn(frame, **options):
    return spr_cli.draw(frame, "label", ids="ticket", **options).to_frame()


def filled(frame, **options):
    sheet = drawn(frame, **{"size": 150, "per_class": True} | options)
    return sheet.assign(true_label=frame.set_index("ticket").really[sheet.id].to_numpy())


def proved(frame, sheet, **options):
    return spr_cli.select(frame, "label", ids="ticket", answers=sheet, **{"guarantee": "expected"} | options)


def told(result, words):
    return [warning for warning in result.warnings if words in warning]


def test_a_sample_of_each_class_gets_the_rule_for_each_class_even_unasked(frame):
    sheet = filled(frame)
    assert sheet.label.value_counts().tolist() == [50] * 3
    asked, unasked = proved(frame, sheet, per_class=True), proved(frame, sheet)
    assert (asked.selected == unasked.selected).all()
    assert [len(told(each, "held in each class")) for each in (asked, unasked)] == [0, 1]
    assert "kept labels of each class" in " ".join(unasked.summary.split())
    assert unasked.estimated_noise_rate == pytest.approx((frame.label != frame.really).mean(), abs=0.03)


def test_what_needs_a_sample_of_all_rows_refuses_it(frame):
    sheet = filled(frame)
    with pytest.raises(spr_cli.InputError, match="class by class"):
        spr_cli.certify(sheet)
    with pytest.raises(spr_cli.InputError, match="class by class"):
        spr_cli.cv(frame[["emb", "label"]], "label", verified=sheet)
    assert spr_cli.fix(frame, "label", ids="ticket", answers=sheet, budget=0).basis == "estimated"
    assert not drawn(frame, answers=sheet).stamp.str.contains("per-class").any()


def test_a_class_that_is_not_proved_keeps_its_confirmed_rows_and_the_advice_mends_that(frame, tmp_path):
    sheet = filled(frame, size=60, per_class=False)
    found = proved(frame, sheet, per_class=True, report=tmp_path / "report.html")
    confirmed = sheet.id[(sheet.label == "fraud") & (sheet.true_label == "fraud")]
    assert set(frame.ticket[found.selected & (frame.label == "fraud")]) == set(confirmed)
    (advice,) = told(found, "are not proved")
    assert "'fraud'" in advice
    assert not told(found, "lose most of their rows")
    longer = filled(frame, size=int(re.search(r"--size (\d+)", advice)[1]), answers=sheet)
    assert set(sheet.id) < set(longer.id)
    assert not told(proved(frame, [sheet, longer], per_class=True), "are not proved")


def test_too_small_a_sample_is_told_when_drawn_and_refused_when_used(frame, tmp_path):
    with pytest.warns(spr_cli.SprWarning, match="at least 9 answers.*size=27"):
        sheet = filled(frame, size=12)
    with pytest.raises(spr_cli.NothingSelected, match="prove no class"):
        proved(frame, sheet, report=tmp_path / "report.html")


def test_it_outlasts_sorting_deleting_and_new_rows(frame):
    sheet = filled(frame[:1000])
    assert proved(frame[:1000].sample(frac=0.9, random_state=0), sheet).basis == "expected"
    with pytest.raises(spr_cli.InputError, match="belong in the sample") as refused:
        proved(frame, sheet)
    size = refused.value.message.fields["size"]
    blank = drawn(frame, size=size, answers=sheet, per_class=True).query("true_label.isna()")
    assert (len(blank), set(blank.id) <= set(frame.ticket[1000:])) == (size - 150, True)
    assert proved(frame, filled(frame, size=size, answers=sheet)).basis == "expected"


@pytest.mark.parametrize("per_class", [True, False])
def test_labels_mended_from_the_sample_do_not_clear_their_class(frame, per_class):
    sheet = filled(frame, per_class=per_class)
    mended = frame.assign(label=frame.label.mask(frame.ticket.isin(sheet.id), frame.really))
    with pytest.raises(spr_cli.InputError, match="no longer samples each class"):
        proved(mended, sheet, per_class=True)
