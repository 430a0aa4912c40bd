"""Answers teach the ranking, and both guarantees survive it. Broken variants show that these tests can fail."""

from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit

import spr_cli
from spr_cli.answers import bounds
from spr_cli.answers.answers import gather_answers, with_guarantee, with_trusted
from spr_cli.answers.proof import Guarantee
from spr_cli.answers.sample import Sample, draw_places
from spr_cli.answers.teaching import model, rounds
from spr_cli.answers.teaching.kernel import Kernel
from spr_cli.answers.trusted import Trusted
from spr_cli.core.labels import NO_CLASS, Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import dataset_from_arrays
from spr_cli.ranking.decision import Cut, Decision, Scores

ROWS, Q, SAMPLES = 500, 0.1, 200


@dataclass(frozen=True)
class World:
    features: np.ndarray
    labels: Labels
    truth: np.ndarray
    ranked: Decision

    @property
    def right(self):
        return self.labels.codes == self.truth

    @cached_property
    def dataset(self):
        return dataset_from_arrays(self.features, self.labels.codes)

    def select(self, size, seed, kind="expected", trusted=None, confidence=0.9, rows=None, blank=(), floor=0.5):
        rows = draw_places(len(self.truth), size, seed, salt=1) if rows is None else rows
        given = ~np.isin(rows, blank)
        sample = Sample(rows, given & self.right[rows], given & ~self.right[rows], self.truth[rows])
        fixes = None if trusted is None else self.fixes(trusted(rows))
        answered = gather_answers(sample, fixes, self.dataset)
        data, guarantee = (ArrayRows(self.features), self.labels, self.ranked), Guarantee(kind, Q, confidence, floor)
        found, proof = with_guarantee(*data, answered, sample, guarantee, np.random.default_rng(seed), Runner(1))
        return SimpleNamespace(**found._asdict(), proof=proof)

    def fixes(self, rows):
        return Trusted(np.sort(rows), self.truth[np.sort(rows)])

    def fsr(self, decision):
        return (decision.cut.selected & ~self.right).sum() / max(decision.cut.selected.sum(), 1)

    def recall(self, decision):
        return (decision.cut.selected & self.right).sum() / self.right.sum()


def world(kind, rows=ROWS):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=rows)
    features = rng.standard_normal((rows, 12)) + 2.5 * np.eye(12)[truth]
    doubt = rng.random(rows)
    if kind == "rule":  # it gives one label to a whole region, and the method sees nothing amiss
        labels = np.where(features[:, 5] > 0.3, 0, truth)
    else:
        chances = {"useless": 0.16, "ties": 0.04 + 0.15 * np.floor(3 * doubt), "copies": 0.5 * doubt**2}
        if kind == "sure":  # nearly every row is plainly right or plainly wrong, but a few of the first are not
            doubt = 2 * expit(40 * (doubt - 0.8))
        chance = chances.get(kind, 0.02 + 0.49 * doubt)
        labels = np.where(rng.random(rows) < chance, (truth + 1) % 3, truth)
    if kind == "ties":
        features, doubt = 0 * features, np.floor(3 * doubt) / 3
    if kind == "copies":
        features, labels, truth, doubt = (
            np.repeat(part[::10], 10, axis=0) for part in (features, labels, truth, doubt)
        )
    ranked = Decision(Scores("test", doubt, doubt < 0, p_clean=1 - doubt / 2, suggested=labels), Cut(doubt < 0.7))
    return World(features.astype(np.float32), Labels(labels, ("a", "b", "c")), truth, ranked)


def errors_over_q(shares):
    return (np.mean(shares) - Q) / stats.sem(shares)


@pytest.mark.parametrize(
    ("kind", "floor"), [("rule", 0.5), ("ties", 0), ("copies", 0.5), ("useless", 0.5), ("sure", 0)]
)
def test_the_mean_fsr_holds_and_so_does_the_bound_for_each_list(kind, floor):
    data = world(kind)
    lists = [data.select(30, seed, floor=floor) for seed in range(SAMPLES)]
    shares = np.array([data.fsr(each) for each in lists])
    assert Q / 5 < shares.mean() <= Q
    missed = shares > [each.proof.upper_bound or 0 for each in lists]
    assert missed.sum() <= stats.binom.ppf(0.995, SAMPLES, 0.1)


def test_it_fails_without_the_one_that_is_added(monkeypatch):
    def careless(rows, checked):
        return bounds.expected_wrong(rows, checked) - bounds.expected_wrong(rows, checked)[0]

    monkeypatch.setattr("spr_cli.answers.guarantee.expected_wrong", careless)
    data = world("useless")
    assert errors_over_q([data.fsr(data.select(15, seed)) for seed in range(80)]) > 3


def test_both_guarantees_fail_when_the_proving_answers_leak_into_the_ranking(monkeypatch):
    honest = rounds._plan_rounds
    monkeypatch.setattr(rounds, "_plan_rounds", lambda lessons, known, *rest: honest(lessons, known | True, *rest))
    data = world("useless")
    assert errors_over_q([data.fsr(data.select(80, seed, floor=0)) for seed in range(40)]) > 4
    over = sum(data.fsr(data.select(80, seed, "confident", floor=0)) > Q for seed in range(40))
    assert over > stats.binom.ppf(0.9999, 40, 0.1)


@pytest.mark.parametrize("kind", ["rule", "useless"])
def test_the_confident_guarantee_holds_for_a_taught_ranking(kind):
    data = world(kind)
    shares = np.array([data.fsr(data.select(80, seed, "confident", confidence=0.7)) for seed in range(60)])
    assert shares.any()
    assert np.count_nonzero(shares > Q) <= stats.binom.ppf(0.995, 60, 0.3)


def test_answers_find_errors_that_the_method_cannot_see():
    data = world("rule", 3000)
    assert data.fsr(data.ranked) > 2 * Q
    lists = [data.select(100, seed) for seed in range(5)]
    assert np.mean([data.recall(each) for each in lists]) > 0.85
    assert np.mean([(each.scores.suggested == data.truth)[~data.right].mean() for each in lists]) > 0.6
    assert np.mean([(each.scores.p_clean - data.right) ** 2 for each in lists]) < data.right.var() / 2


def test_copying_the_samples_errors_among_the_fixes_hides_nothing():
    data = world("rule")
    with_fixes = data.select(80, 0, trusted=lambda rows: rows[~data.right[rows]])
    np.testing.assert_array_equal(with_fixes.cut.selected, data.select(80, 0).cut.selected)


def test_errors_that_are_blank_in_the_sample_and_stand_among_the_fixes_do_not_sink():
    data, rows = world("useless"), draw_places(ROWS, 80, 0, salt=1)
    errors = rows[~data.right[rows]]
    with_fixes = data.select(80, 0, trusted=lambda rows: errors, blank=errors)
    assert with_fixes.proof.ladder == data.select(80, 0).proof.ladder


def test_the_suspects_do_not_depend_on_which_of_the_later_errors_are_in_the_sample():
    """This is all that the proof needs, and it lets the suspects be reviewed and then trusted."""
    data, rows = world("rule"), draw_places(ROWS, 80, 0, salt=1)

    def order(rows):
        decision = data.select(80, 0, rows=rows)
        return np.argsort(-decision.scores.suspicion, kind="stable")

    first = order(rows)
    unchecked = first[~np.isin(first, rows)]
    errors = rows[~data.right[rows]]
    hidden = errors[np.argmin(data.ranked.scores.suspicion[errors] + data.features[errors, 5])]  # likely to leave late
    other = unchecked[~data.right[unchecked]][-1]
    second = order(np.where(rows == hidden, other, rows))
    np.testing.assert_array_equal(second[~np.isin(second, [*rows, other])][:60], unchecked[:60])


def test_trusted_rows_beside_a_sample_keep_the_guarantee_and_are_final():
    data = world("rule")
    chosen = np.argsort(data.features[:, 5])[-100:]  # where the errors are
    lists = [data.select(30, seed, trusted=lambda rows: chosen) for seed in range(60)]
    assert np.mean([data.fsr(each) for each in lists]) <= Q
    assert all((each.cut.selected[chosen] == data.right[chosen]).all() for each in lists if not each.cut.refusal)


@pytest.mark.parametrize("chosen", ["any", "right", "wrong"])
def test_trusted_rows_change_which_rows_are_kept_but_not_how_many(chosen):
    data = world("rule", 3000)
    rows = np.flatnonzero({"any": data.right | True, "right": data.right, "wrong": ~data.right}[chosen])[:150]
    answered = gather_answers(None, data.fixes(rows), data.dataset)
    taught = with_trusted(
        ArrayRows(data.features), data.labels, data.ranked, answered, False, np.random.default_rng(0), Runner(1)
    )
    kept, before = (np.delete(each.cut.selected, rows) for each in (taught, data.ranked))
    assert kept.sum() == before.sum()
    assert np.delete(~data.right, rows)[kept].sum() < 0.8 * np.delete(~data.right, rows)[before].sum()
    np.testing.assert_array_equal(taught.cut.selected[rows], data.right[rows])


@pytest.mark.parametrize("slips", [3, 10])
def test_a_slip_at_the_head_of_a_review_costs_about_its_own_row(make_noisy, slips):
    data = make_noisy(rows=3000, dims=16, classes=8, noise=0.35)
    queue = spr_cli.select(data.features, data.labels).suspects[:200]
    wrong = []
    for answers in (data.true_labels[queue], np.r_[data.labels[queue[:slips]], data.true_labels[queue[slips:]]]):
        kept = spr_cli.select(data.features, data.labels, trusted=dict(zip(queue, answers, strict=True))).indices
        wrong.append(np.count_nonzero(~data.clean[kept]))
    assert wrong[1] <= wrong[0] + 2 * slips + 2


@pytest.mark.parametrize("kind", ["expected", "confident"])
def test_room_in_q_is_not_spent_on_rows_that_are_plainly_wrong(kind):
    rng = np.random.default_rng(0)
    truth = (rng.random(4000) < 0.03) * 1
    labels = np.where(rng.random(4000) < 0.01, 1 - truth, truth)
    features = rng.standard_normal((4000, 8)) + 6 * np.eye(8)[truth]
    sample = {int(row): int(truth[row]) for row in rng.choice(4000, 200, replace=False)}

    def rare_class(**floor):
        kept = spr_cli.select(features, labels, verified=sample, guarantee=kind, **floor).selected
        return truth[kept & (labels == 1)]

    assert rare_class(min_confidence=0).mean() < 0.85
    assert rare_class().mean() > 0.97
    assert rare_class().sum() > 0.9 * (labels & truth).sum()


def test_the_regression_finds_the_mode_of_the_likelihood_with_hidden_rows():
    rng = np.random.default_rng(0)
    design, pool, right = rng.standard_normal((60, 6)), rng.standard_normal((200, 6)), rng.random(60) < 0.8
    design[:, 3], design[:, 5], pool[:, 5] = -2.0 * right, np.arange(60) < 20, 0  # a figure that would turn
    mean, spread = np.append(model.PRIOR_MEAN, 0), np.append(model.PRIOR_SD, model.TRUSTED_SD)

    def loss(weights):
        def says_right(log_odds):
            return model.SLIP + (1 - 2 * model.SLIP) * expit(log_odds)

        for_trusted = np.r_[weights[0], mean[1:3], weights[3:]]
        seen = stats.bernoulli.logpmf(right, says_right(np.r_[design[:20] @ for_trusted, design[20:] @ weights])).sum()
        return -seen - 9 * np.log(says_right(-pool @ weights).mean()) - stats.norm.logpdf(weights, mean, spread).sum()

    best = optimize.minimize(loss, mean, bounds=[(least, None) for least in model.LOWEST]).x
    assert best[3] == 0
    np.testing.assert_allclose(model._logistic(design, right, pool, 9), best, atol=0.02)


def test_each_answered_row_is_scored_as_a_fit_without_it_would():
    rng = np.random.default_rng(0)
    points, targets = rng.standard_normal((12, 20)), rng.standard_normal((12, 2))
    kernel, rest = points @ points.T, np.arange(1, 12)
    without_first = kernel[0, rest] @ np.linalg.solve(kernel[np.ix_(rest, rest)] + np.eye(11), targets[rest])
    np.testing.assert_allclose(model._kernel_ridge(kernel, np.ones(12, bool), targets, 1.0)[1][0], without_first)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("mean", "spread"), [(0, 1), (4, 1), (3000, 1), (0, 1e-25), (0, 1e25)])
def test_the_kernel_is_that_of_standardised_columns_wherever_they_lie(dtype, mean, spread):
    rng = np.random.default_rng(0)
    rows = (mean + spread * rng.standard_normal((300, 40)) * rng.uniform(0.8, 1.2, 40)).astype(dtype)
    kernel = Kernel.fit(rows, rows[:20])
    rows = np.vstack([rows, kernel.scaling.centre])  # where the most digits cancel
    points = np.c_[kernel.scaling.precise(rows), np.ones(len(rows))]
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    expected = np.exp(2 * (points @ points[:20].T - 1))
    np.testing.assert_allclose(kernel(rows[:-1]), expected[:-1], rtol=2e-5)
    np.testing.assert_allclose(kernel(rows), expected, rtol=2e-5)
    rows[5], rows[-1] = np.finfo(dtype).max, rows[0]
    assert np.isfinite(kernel(rows)).all()


def test_the_margin_and_the_residual_follow_their_definitions():
    rng = np.random.default_rng(0)
    points, labels, truth = rng.standard_normal((40, 6)), rng.integers(5, size=40), rng.choice([NO_CLASS, 0, 2], 12)
    labels[-1], known, targets = 99, np.arange(12) > 1, rng.standard_normal(10)
    similarity = Kernel.fit(points, points[:12])(points)
    table = model.Table(similarity, labels, np.zeros((40, 2)))
    lessons = model.Lessons(table.part(np.arange(12)), truth, truth == labels[:12], ~known)

    def ridge(kernel, values, penalty):
        return kernel[:, 2:] @ np.linalg.solve(kernel[2:12, 2:] + penalty * np.eye(10), values)

    same_label = (similarity + model.SAME_LABEL) * (labels[:, None] == labels[:12])
    residual = model.Residual.fit(lessons, known, targets)[0]
    np.testing.assert_allclose(residual(table), ridge(same_label, targets, model.RESIDUAL_RIDGE), atol=1e-5)
    classes = np.array([NO_CLASS, 0, 2, 100])  # the last stands for all that no answer names
    scores = ridge(similarity, truth[2:, None] == classes, model.CLASS_RIDGE)
    own = np.where(np.isin(labels, classes), labels, 100)[:, None] == classes
    margin = scores[own] - np.where(own, -np.inf, scores).max(axis=1)
    np.testing.assert_allclose(model.Classifier.fit(lessons, known)[0](table).margin, margin, atol=1e-5)


def scorer_of(monkeypatch, data, *sample, **more):
    scorers, real = [], rounds._Scorer
    monkeypatch.setattr(rounds, "_Scorer", lambda *parts: scorers.append(real(*parts)) or scorers[-1])
    data.select(*sample, **more)
    return scorers[0], rounds._untaught(data.ranked.scores, np.random.default_rng(0))


def test_rows_that_the_method_is_sure_of_are_not_compared_and_lose_little_by_it(monkeypatch):
    data = world("sure", 6000)
    scorer, untaught = scorer_of(
        monkeypatch, data, 60, 0, rows=np.flatnonzero(data.right | (data.ranked.scores.p_clean < 0.5))[:60]
    )
    table = model.Table(scorer.kernel(data.features), data.labels.codes, untaught)
    assert scorer.final.compares(scorer.final.plain(untaught)).mean() < 0.3
    change = expit(scorer.final.log_odds(table)) - expit(replace(scorer.final, band=(-np.inf, np.inf)).log_odds(table))
    assert np.mean(abs(change) > model.SLIGHT) < 3 / rounds.REFERENCE_ROWS


def test_which_rows_are_hidden_has_no_say_in_any_score_nor_in_which_rows_are_compared():
    data = world("sure")
    untaught = rounds._untaught(data.ranked.scores, np.random.default_rng(0))
    right, wrong = np.flatnonzero(data.right), np.flatnonzero(~data.right)
    wrong = wrong[np.argsort(untaught[wrong, 1])]

    def fitted(some_wrong, known):
        rows = np.r_[right[:50], some_wrong]
        table = model.Table(Kernel.fit(data.features, data.features[rows])(data.features), data.labels.codes, untaught)
        lessons = model.Lessons(table.part(rows), data.truth[rows], data.right[rows], rows < 0)
        taught = model.fit_taught(lessons, np.arange(60) < known, table.part(np.arange(0, ROWS, 9)), np.ones(56, bool))
        return np.r_[taught.band, taught.log_odds(table)]

    np.testing.assert_allclose(fitted(wrong[:10], 50), fitted(wrong[-10:], 50), atol=1e-4)
    assert fitted(wrong[:10], 60)[1] < fitted(wrong[-10:], 60)[1]


@pytest.mark.parametrize("kind", ["useless", "sure"])
def test_rounds_that_share_margins_and_pass_over_sure_rows_score_as_each_would_alone(monkeypatch, kind):
    data = world(kind)
    (scorer, untaught), codes = scorer_of(monkeypatch, data, 30, 0), data.labels.codes
    assert kind == "sure" or 2 < len({each.classifier.known.sum() for each, _ in scorer.rounds}) < len(scorer.rounds)
    table = model.Table(scorer.kernel(data.features), codes, untaught)
    scores = np.array([each.log_odds(table) for each, _ in scorer.rounds])
    leaves = ([limit for _, limit in scorer.rounds] > scores.T).argmax(axis=1)
    found = scorer(data.features, codes, untaught, codes)
    np.testing.assert_array_equal(found["round"], leaves)
    np.testing.assert_allclose(found["score"], scores[leaves, np.arange(ROWS)], atol=1e-5)
    np.testing.assert_allclose(found["log_odds"], scorer.final.log_odds(table), atol=1e-5)


@pytest.mark.parametrize(("lead", "band"), [(np.inf, (0, 0)), (0.1, (0, 0)), (np.inf, (-1, 4.5))])
def test_the_rows_that_are_not_read_again_get_what_a_reading_would_give(monkeypatch, lead, band):
    data = world("sure", 6000)
    doubted, codes = data.ranked.scores.p_clean < 0.5, data.labels.codes
    scorer, untaught = scorer_of(monkeypatch, data, 60, 0, rows=np.flatnonzero(data.right | doubted)[:60])
    scorer = replace(scorer, lead=lead, final=replace(scorer.final, band=band))  # so that the rounds ask for others
    suggested = np.where(doubted & (np.arange(6000) % 4 > 0), data.truth, codes)
    found, needed = scorer.plain(codes, untaught, suggested)
    assert needed.mean() < 0.9
    found, read = found[~needed], scorer(data.features, codes, untaught, suggested)[~needed]
    for name in ("round", "score", "log_odds"):
        np.testing.assert_allclose(found[name], read[name], atol=1e-5)
    np.testing.assert_array_equal(*(each["other_class"][read["log_odds"] < 0] for each in (found, read)))
