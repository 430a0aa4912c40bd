"""The default method holds its level. Each statistical test shows, on a broken method, that it can fail."""

from dataclasses import replace

import numpy as np
import pytest

import spr_cli
from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking import WeightedSettings, folds, sample, threshold
from spr_cli.ranking.judge import Assigned, Unread, judge
from spr_cli.ranking.model import MIN_CLASS_ROWS, fit_model
from spr_cli.ranking.noise import hard_rows, overlaps

pytestmark = pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")
Q = 0.05
RUNNER = Runner(1)
CLASS_NOISE = WeightedSettings(Q, assume="class-noise")


def overlapping(seed, noise, rows=1500, dims=12, classes=6, rate=0.35, spread=2.6):
    """Classes that overlap so much that the likelier labels alone are not clean enough for Q."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=rows)
    features = (spread * np.eye(classes, dims)[truth] + rng.standard_normal((rows, dims))).astype(np.float32)
    shift = rng.integers(1, classes, rows) if noise == "uniform" else 1
    return features, np.where(rng.random(rows) < rate, (truth + shift) % classes, truth), truth


def kept(features, labels, **options):
    try:
        return spr_cli.select(features, labels, jobs=1, **options).indices
    except spr_cli.NothingSelected:
        return np.array([], int)


def mean_fsr_and_recall(draws, **options):
    figures = []
    for features, labels, truth in draws:
        clean = (labels == truth)[kept(features, labels, q=Q, **options)]
        figures.append(((~clean).sum() / max(len(clean), 1), clean.sum() / (labels == truth).sum()))
    return np.mean(figures, axis=0)


@pytest.mark.parametrize("noise", ["uniform", "pair"])
def test_mean_fsr_stays_under_q(noise, monkeypatch):
    draws = [overlapping(seed, noise, spread=2.4 if noise == "uniform" else 2) for seed in range(20)]
    fsr, recall = mean_fsr_and_recall(draws, assume="class-noise")
    assert fsr <= Q
    assert recall > 0.6

    monkeypatch.setattr(threshold, "_estimated_wrong", lambda risk, *_: 0 * risk)
    assert mean_fsr_and_recall(draws[:4], assume="class-noise")[0] > Q


def test_mistakes_on_hard_rows_need_the_default_assumption():
    draws = []
    for seed in range(5):
        features, labels, truth = overlapping(seed, "uniform", rows=4000, classes=4, rate=0.1, spread=2.4)
        # The closer the nearest other class, the likelier that it is given as the label.
        rivals = features[:, :4] - 99 * np.eye(4)[truth]
        lead = features[np.arange(4000), truth] - rivals.max(axis=1)
        erring = np.random.default_rng(seed + 99).random(4000) < 0.2 / (1 + np.exp(lead - 1.5))
        draws.append((features, np.where(erring, rivals.argmax(axis=1), labels), truth))
    assert mean_fsr_and_recall(draws)[0] <= Q < mean_fsr_and_recall(draws, assume="class-noise")[0]


@pytest.mark.parametrize(("rows", "dims", "classes"), [(60, 5, 2), (400, 600, 4), (2000, 40, 10)])
def test_features_of_pure_noise_select_nothing(rows, dims, classes):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        with pytest.raises(spr_cli.NothingSelected, match="do not predict"):
            spr_cli.select(rng.standard_normal((rows, dims)), rng.integers(classes, size=rows), q=0.3, jobs=1)


@pytest.mark.parametrize("jitter", [0, 1e-5, 0.15])
def test_copies_do_not_vouch_for_each_other(jitter, monkeypatch):
    draws = []
    for seed in range(4):
        features, labels, truth = (
            np.repeat(a, 5, axis=0) for a in overlapping(seed, "uniform", 400, 200, rate=0.3, spread=9)
        )
        draws.append((features + jitter * np.random.default_rng(seed).standard_normal(features.shape), labels, truth))
    fsr, recall = mean_fsr_and_recall(draws)
    assert fsr <= Q
    assert recall > 0.6

    rng = np.random.default_rng(0)
    monkeypatch.setattr(folds, "find_copies", lambda *_, **__: (rng.integers(1 << 64, size=2000, dtype="u8"), None))
    monkeypatch.setattr(folds, "loose_sets", lambda *_: None)
    assert mean_fsr_and_recall(draws)[0] > 2 * Q


def test_exact_copies_are_found_without_the_search_for_near_ones(monkeypatch):
    monkeypatch.setattr("spr_cli.neighbours.near_copies.RARE", 2)
    draw = [np.tile(a.T, 5).T for a in overlapping(0, "uniform", 400, 200, rate=0.3, spread=9)]
    fsr, recall = mean_fsr_and_recall([draw])
    assert fsr <= Q
    assert recall > 0.6


def test_small_tight_classes_are_not_taken_for_copies():
    features, labels, truth = overlapping(0, "uniform", rows=300, dims=64, classes=10, rate=0.2, spread=200)
    assert np.array_equal(kept(features, labels), np.flatnonzero(labels == truth))


def test_per_class_holds_q_in_a_class_that_the_total_would_hide():
    worst = {False: [], True: []}
    for seed in range(8):
        features, _, truth = overlapping(seed, "uniform", rows=3000, spread=2.4)
        labels = np.where(np.random.default_rng(seed + 50).random(3000) < 0.3, 0, truth)
        for per_class, shares in worst.items():
            rows = kept(features, labels, q=Q, per_class=per_class, assume="class-noise")
            shares.append((truth[rows][labels[rows] == 0] != 0).mean())
    # A class has no margin of its own, so its mean lies at q, give or take the error of 8 runs.
    limit = Q + 2 * np.std(worst[True], ddof=1) / np.sqrt(8)
    assert np.mean(worst[True]) <= limit < np.mean(worst[False])


def many_classes(classes, each, spread):
    rng = np.random.default_rng(0)
    truth = rng.permutation(np.arange(classes * each) % classes)
    features = spread * rng.standard_normal((classes, 64))[truth] + rng.standard_normal((len(truth), 64))
    return features, np.where(rng.random(len(truth)) < 0.3, rng.integers(classes, size=len(truth)), truth), truth


def test_a_label_far_above_chance_is_kept_though_it_seldom_comes_first(monkeypatch):
    draws = [many_classes(400, 30, 0.48)]
    fsr, recall = mean_fsr_and_recall(draws)
    assert fsr <= Q
    assert recall > 0.8

    monkeypatch.setattr(hard_rows, "FAIR_SHARE", 0)
    assert mean_fsr_and_recall(draws)[1] < 0.6


def test_per_class_keeps_classes_too_small_for_a_margin_of_their_own():
    features, labels, truth = many_classes(60, 20, 1)
    rows = kept(features, labels, q=Q, per_class=True)
    sizes = np.bincount(labels[rows], minlength=60)
    assert np.mean(np.bincount(labels[rows], (labels != truth)[rows], 60) / np.maximum(sizes, 1)) <= Q
    assert np.count_nonzero(sizes) == 60
    assert sizes.sum() > 0.8 * (labels == truth).sum()


def test_a_sampled_fit_holds_q_and_keeps_a_rare_class(monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 2000)
    features, labels, truth = overlapping(0, "pair", rows=30_000, dims=40, rate=0.1, spread=4)
    rows = (truth != 3) & (labels != 3) | (np.random.default_rng(1).random(30_000) < 0.02)
    features, labels, truth = features[rows], labels[rows], truth[rows]
    chosen = kept(features, labels, q=Q)
    assert (labels != truth)[chosen].mean() <= Q
    assert ((labels == 3) & (truth == 3))[chosen].sum() > 0.8 * ((labels == 3) & (truth == 3)).sum()


@pytest.mark.parametrize("tiny", [1, 5])
def test_right_labels_of_tiny_classes_in_many_dimensions_are_not_ruled_out(tiny, monkeypatch):
    rng = np.random.default_rng(0)
    truth = np.r_[rng.integers(4, size=3000), np.repeat(4 + np.arange(tiny), 12)]
    features = rng.standard_normal((len(truth), 300)) + 5 * np.eye(300)[truth]
    labels = np.where((rng.random(len(truth)) < 0.2) & (truth < 4), rng.integers(4, size=len(truth)), truth)

    def lower_quartile():
        return np.quantile(spr_cli.select(features, labels).p_clean[truth >= 4], 0.25)

    shrunk = lower_quartile()
    monkeypatch.setattr("spr_cli.ranking.scorers.discriminant._shrinkage", lambda points, *_: np.ones(len(points)))
    assert lower_quartile() < 0.5 < shrunk


def test_the_smallest_q_that_a_refusal_names_selects():
    features, labels, _ = overlapping(0, "uniform", rows=500)
    with pytest.raises(spr_cli.NothingSelected) as refusal:
        spr_cli.select(features, labels, q=0.001)
    assert len(kept(features, labels, q=refusal.value.smallest_q))
    assert not len(kept(features, labels, q=0.9 * refusal.value.smallest_q))


def test_min_confidence_is_a_floor_on_p_clean():
    features, labels, _ = overlapping(0, "uniform")
    for floor in (0.2, 0.5, 0.93):
        found = spr_cli.select(features, labels, q=0.5, min_confidence=floor)
        assert np.array_equal(found.selected, found.p_clean >= np.float32(floor))


def test_classes_too_small_to_judge_are_undecided_and_the_rest_go_on():
    features, labels, truth = overlapping(0, "uniform", spread=4)
    labels = labels * 10
    labels[:3] = 5, 5, 25
    with pytest.warns(spr_cli.SprWarning, match="'5', '25' are undecided"):
        found = spr_cli.select(features, labels)
    assert np.flatnonzero(found.undecided).tolist() == [0, 1, 2]
    assert not found.selected[:3].any()
    assert (found.suggested_label[3:] == 10 * truth[3:]).mean() > 0.95


def test_weak_features_get_a_warning():
    with pytest.warns(spr_cli.SprWarning, match="features are weak"):
        spr_cli.select(*overlapping(0, "uniform", rows=4000, spread=1)[:2], q=0.4)


@pytest.mark.parametrize(
    ("seed", "warning"), [(0, "lose most of their rows: '[06]'"), (1, "for one class.*'0' and '6'")]
)
def test_classes_that_look_alike_get_a_warning(seed, warning):
    features, labels, _ = overlapping(seed, "uniform", rows=4000, rate=0.1, spread=5)
    assert not spr_cli.select(features, labels).warnings
    with pytest.warns(spr_cli.SprWarning, match=warning):
        spr_cli.select(features, np.where((labels == 0) & (np.arange(4000) % 2 == 0), 6, labels), seed=seed)


def test_classes_that_look_alike_get_a_warning_where_no_overlap_is_shown(monkeypatch):
    monkeypatch.setattr(overlaps, "APART", 0.5)
    features, labels, _ = overlapping(1, "uniform", rows=4000, rate=0.1, spread=5)
    with pytest.warns(spr_cli.SprWarning, match="typical rows of '0', '6'"):
        spr_cli.select(features, np.where((labels == 0) & (np.arange(4000) % 2 == 0), 6, labels), seed=1)


def test_fifty_rows_get_a_sound_list():
    features, labels, truth = overlapping(3, "uniform", rows=50, classes=2, rate=0.06, spread=6)
    chosen = kept(features, labels, q=0.2)
    assert len(chosen) >= 40
    assert (labels != truth)[chosen].sum() <= 1


def test_identical_rows_get_a_reason():
    with pytest.raises(spr_cli.NothingSelected, match=f"{MIN_CLASS_ROWS} different rows"):
        spr_cli.select(np.ones((300, 8)), np.arange(300) % 3)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x + np.float32(3000),
        lambda x: x * np.float32(1e-30),
        lambda x: x.astype(np.float64) * 1e200,
        lambda x: x * np.logspace(-6, 6, x.shape[1], dtype=np.float32),
        lambda x: np.c_[x, np.full((len(x), 9), 0.1, np.float32), x[:, :3]],
        lambda x: np.r_[np.full((1, x.shape[1]), 1e30, np.float32), x[1:]],
        lambda x: np.tile(x, 110),
    ],
    ids=["offset", "tiny", "huge", "mixed scales", "dead and repeated", "one extreme row", "wider than the fit"],
)
def test_the_form_of_the_features_hardly_matters(change, monkeypatch):
    monkeypatch.setattr("spr_cli.ranking.scorers.features.MAX_WIDTH", 256)
    features, labels, _ = overlapping(0, "uniform", dims=40, spread=4)
    assert len(np.setxor1d(kept(features, labels), kept(change(features), labels))) < 0.03 * len(labels)


def test_products_part_classes_that_no_plane_does():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=3000)
    features = rng.standard_normal((3000, 6)) * np.where(truth, 4, 1)[:, None]
    labels = truth ^ (rng.random(3000) < 0.2)
    fsr, recall = mean_fsr_and_recall([(features, labels, truth)])
    assert fsr <= Q
    assert recall > 0.8


def named(codes, classes=6):
    return Labels(codes, tuple(map(str, range(classes))))


def assigned_folds(features):
    return folds.assign_folds(
        ArrayRows(features), named(np.arange(len(features)) % 6), np.random.default_rng(0), RUNNER
    )


def judged(model, features, labels, settings=CLASS_NOISE):
    return judge(model, Unread(ArrayRows(features), model.splitter, np.random.default_rng(0)), labels, settings, RUNNER)


def test_q_holds_on_rows_that_the_model_never_saw(monkeypatch):
    def figures(model, seed):
        features, labels, truth = overlapping(seed + 100, "uniform", spread=2.4)
        clean = (labels == truth)[judged(model, features, named(labels)).cut.selected]
        return 1 - clean.mean(), clean.sum() / (labels == truth).sum()

    draws = (overlapping(seed, "uniform", spread=2.4) for seed in range(10))
    models = [fit_model(assigned_folds(features), named(labels), RUNNER) for features, labels, _ in draws]
    fsr, recall = np.mean(list(map(figures, models, range(10))), axis=0)
    assert fsr <= Q
    assert recall > 0.6

    monkeypatch.setattr(threshold, "_estimated_wrong", lambda risk, *_: 0 * risk)
    assert np.mean(list(map(figures, models, range(10))), axis=0)[0] > Q


def test_fitted_rows_and_their_near_copies_keep_their_folds_when_judged_again():
    features, labels, _ = (np.repeat(a, 5, axis=0) for a in overlapping(0, "uniform", 200, 200, rate=0.3, spread=9))
    features = features + 0.15 * np.random.default_rng(0).standard_normal(features.shape)
    assigned = assigned_folds(features)
    assert assigned.distinct == 200
    model = fit_model(assigned, named(labels), RUNNER)
    first = judge(model, Assigned(assigned, assigned.rows), named(labels), CLASS_NOISE, RUNNER)
    assert np.allclose(
        judged(model, features[::-3], named(labels[::-3])).scores.p_clean, first.scores.p_clean[::-3], atol=1e-4
    )


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_other_rows_may_lack_a_class_or_bring_a_new_one():
    features, labels, _ = overlapping(0, "uniform", spread=4)
    model = fit_model(assigned_folds(features), named(labels), RUNNER)
    features, labels, truth = overlapping(1, "uniform", spread=4)
    decision = judged(model, features, named(np.where(labels == 0, 6, labels), 7))
    assert np.array_equal(decision.scores.undecided, labels == 0)
    assert (labels == truth)[decision.cut.selected].mean() > 1 - Q
    assert judged(model, features[:1], named(np.array([6]), 7)).cut.refusal.kind == "no_known_class"
    with pytest.raises(ValueError, match="class codes"):
        judged(model, features, Labels(labels, tuple("abcdef")))


class GivenLogits:
    name = "given"

    def scores(self, block, rows, fold):
        return np.ascontiguousarray(block[rows].T)

    def similar_classes(self):
        return np.empty((6, 0), int)


def test_any_scorer_serves_where_the_features_would_not():
    useless = assigned_folds(np.random.default_rng(99).standard_normal((4000, 40)))
    figures = []
    for seed in range(10):
        logits, labels, truth = overlapping(seed, "uniform", rows=4000, dims=6, spread=2.4)
        assigned = replace(useless, rows=ArrayRows(logits))
        model = fit_model(assigned, named(labels), RUNNER, lambda *_: GivenLogits())
        clean = (labels == truth)[
            judge(model, Assigned(assigned, assigned.rows), named(labels), CLASS_NOISE, RUNNER).cut.selected
        ]
        figures.append((1 - clean.mean(), clean.sum() / (labels == truth).sum(), model.noise.calibration.scale))
    fsr, recall, scale = np.mean(figures, axis=0)
    assert fsr <= Q
    assert recall > 0.6
    assert scale == pytest.approx(2.4, rel=0.15)  # the true log odds are 2.4 times the given ones
    assert fit_model(useless, named(labels), RUNNER).refusal.kind == "no_better_than_chance"
