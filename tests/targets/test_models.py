"""The models of tags and numbers: their mathematics, their folds, their estimates, and input that defeats them."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.linear_model import Ridge

import spr_cli
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.core.tags import TagSets
from spr_cli.ranking import numbers, out_of_fold, tags
from spr_cli.ranking.threshold import cut_by_chances

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::spr_cli.SprWarning")
Q, TOLERANCE, RUNNER = 0.1, 0.5, Runner(jobs=1)


@pytest.fixture(autouse=True)
def few_landmarks(monkeypatch):
    """They take most of the time of a small input."""
    monkeypatch.setattr(out_of_fold, "LANDMARKS", (64, 64))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def score(features, labels, tolerance=TOLERANCE):
    rows, how = ArrayRows(features.astype(np.float32)), (np.random.default_rng(0), RUNNER)
    if labels.ndim == 1:
        return numbers.score_numbers(rows, labels, tolerance, *how)
    table, codes = np.unique(labels, axis=0, return_inverse=True)
    return tags.score_tags(rows, TagSets.of_table(table, tuple(map(str, range(labels.shape[1])))), codes.ravel(), *how)


def tagged(rng, count=6, share=0.3, signal=4.0, rows=1500, columns=40):
    """Features, and the given and true tags. A quarter of the rows have one switched."""
    truth, features = rng.random((rows, count)) < share, rng.standard_normal((rows, columns))
    features[:, :count] += signal * truth
    given, wrong = truth.copy(), np.flatnonzero(rng.random(rows) < 0.25)
    given[wrong, rng.integers(count, size=len(wrong))] ^= True
    return features, given, truth


def numbered(rng, bend=np.asarray, spread=0.1, rows=1000, columns=40):
    """Likewise, with another row's number."""
    features = rng.standard_normal((rows, columns))
    truth = bend(features[:, :4].sum(axis=1) / 2 + spread * rng.standard_normal(rows))
    return features, np.where(rng.random(rows) < 0.25, rng.permutation(truth), truth), truth


def listed(scores, wrong):
    """The FSR and the recall of the unchecked list."""
    kept = cut_by_chances(scores.p_clean, Q, 0.5).selected
    return wrong[kept].sum() / max(kept.sum(), 1), kept[~wrong].mean()


class TestMathematics:
    def test_each_folds_fit_is_ridge_regression_on_the_others(self, rng, monkeypatch):
        monkeypatch.setattr(out_of_fold, "WIDEST", 0)
        features, values, _ = numbered(rng, rows=200)
        sample = out_of_fold.Sample.draw(ArrayRows(features * 3 + 1), np.zeros(200, int), rng, RUNNER, None)
        design, block, values = out_of_fold.Design(sample, RUNNER), sample.rows.read(0, 200), values[sample.index]
        rests = [sample.folds != fold for fold in range(len(design.sizes))]
        products = np.array([block[rest].T @ values[rest, None] for rest in rests])
        linear = design.solver(2.0)(products, np.array([[values[rest].sum()] for rest in rests]))
        found, scaled = linear(block, sample.folds)[:, 0], block / block.std(axis=0) / 40**0.5
        for rest in rests:
            expected = Ridge(2.0).fit(scaled[rest], values[rest]).predict(scaled[~rest])
            assert found[~rest] == pytest.approx(expected, abs=1e-4)

    def test_the_rates_of_each_tag_are_recovered(self, rng):
        slope, bias, missed, added = np.array([[3, 2], [-1, -2], [0.3, 0.05], [0.02, 0.1]])[:, :, None]
        scores, rows = np.tile(np.linspace(-3, 4, 40), (2, 1)), np.full((2, 40), 20_000)
        p = special.expit(slope * scores + bias)
        noise = tags.TagNoise.fit(scores, rows, rng.binomial(rows, p * (1 - missed) + (1 - p) * added))
        assert np.c_[noise.missed, noise.added] == pytest.approx(np.c_[missed, added], abs=0.005)
        assert np.c_[noise.slope, noise.bias] == pytest.approx(np.c_[slope, bias], abs=0.1)

    def test_a_sets_chance_is_bayes_rule_over_all_sets(self):
        noise = tags.TagNoise(*np.array([[1, 2, 3], [0, -1, 1], [0.3, 0.1, 0.2], [0.05, 0.1, 0.01], [1, 1, 1]]))
        sets, scores = (np.arange(8)[:, None] >> np.arange(3) & 1).astype(bool), np.array([0.5, -1, 0.2])
        judge = tags._Judge(
            lambda *_: np.tile(scores, (8, 1)), noise, np.ones(13), TagSets.of_table(sets, ("a", "b", "c")), 0.0
        )
        found = judge(sets, None, np.arange(8))[0]
        prior = stats.bernoulli.pmf(sets, special.expit(noise.slope * scores + noise.bias)).prod(axis=1)
        joint = prior * stats.bernoulli.pmf(sets[:, None], np.where(sets, 1 - noise.missed, noise.added)).prod(axis=2)
        posterior = joint / joint.sum(axis=1, keepdims=True)  # given sets by true ones
        faults = (posterior[:, :, None] * (sets[:, None] != sets)).sum(axis=1)
        assert found["p_clean"] == pytest.approx(posterior.diagonal())
        assert found["tags"].tolist() == np.argsort(-faults).tolist()
        assert found["chances"] == pytest.approx(-np.sort(-faults), rel=1e-5)

    def test_the_law_of_numbers_is_recovered(self, rng):
        fit = rng.standard_normal(8000)
        truth = 1.4 * fit + 0.1 * np.exp(0.3 * fit) * rng.logistic(size=8000)
        values = np.where(rng.random(8000) < 0.3, rng.permutation(truth), truth)
        mixture = numbers.Mixture.fit(numbers.Scale(0), values, np.c_[fit, 0 * fit])
        centre, width = mixture.law(np.c_[at := np.array([-1.5, 0, 1.5]), 0 * at])
        assert centre == pytest.approx(1.4 * at, abs=0.03)
        assert width == pytest.approx(0.1 * np.exp(0.3 * at), rel=0.12)
        assert mixture.shares[0] == pytest.approx(0.7, abs=0.02)

    def test_the_chance_within_limits(self):
        low, high = np.array([[-1, 2, -80, 60], [1, 5, 80, 61.0]])
        logistic, cauchy = (law.sf(low) - law.sf(high) for law in (stats.logistic, stats.cauchy))
        assert numbers.within(low, high) == pytest.approx(logistic + numbers.UNFORESEEN * (cauchy - logistic))

    def test_the_list_is_the_longest_whose_estimate_holds(self, rng):
        p_clean = rng.beta(5, 1, 300).round(2)
        holding = [t for t in p_clean if 1 + (1 - p_clean[p_clean >= t]).sum() <= Q * (p_clean >= t).sum()]
        assert cut_by_chances(p_clean, Q, 0.5).selected.tolist() == (p_clean >= min(holding)).tolist()
        assert cut_by_chances(np.ones(9), Q, 0.5).refusal.kind == "q_too_low"


@pytest.mark.parametrize("leaking", [False, True])
class TestOutOfFold:
    """With so many columns, a fit that has seen a row's error repeats much of it."""

    @pytest.fixture(autouse=True)
    def leak(self, leaking, monkeypatch):
        if leaking:
            call = out_of_fold.Linear.__call__
            monkeypatch.setattr(out_of_fold.Linear, "__call__", lambda it, block, folds: call(it, block, folds ^ 1))

    def test_numbers(self, rng, leaking):
        features, _, truth = numbered(rng, rows=400, columns=150)
        error = 0.5 * rng.standard_normal(400)
        assert (np.corrcoef(score(features, truth + error).expected - truth, error)[0, 1] > 0.15) == leaking

    def test_a_random_tag_is_not_vouched_for(self, rng, leaking):
        features, given, _ = tagged(rng, count=3, signal=8, rows=400, columns=150)
        given[:, 0] = rng.random(400) < 0.5
        assert any("'0'" in str(warning) for warning in score(features, given).warnings) != leaking


def test_trees_are_out_of_fold(rng):
    block, folds, target = rng.standard_normal((200, 3)), np.arange(200) % 10, rng.standard_normal(200)
    forest, moved = out_of_fold.Forest(np.arange(200), block, folds, None), target + 5 * (folds == 7)
    before, after = (forest.grow(each, None, RUNNER, max_iter=2)(block, folds) for each in (target, moved))
    assert (before == after)[folds == 7].all()
    assert (before != after)[folds == 6].all()


class TestUncheckedUnderGeneratedNoise:
    @pytest.mark.parametrize(
        ("count", "share", "signal", "least"),
        [(1, 0.3, 4, 0.9), (6, 0.3, 4, 0.9), (6, 0.9, 4, 0.85), (30, 0.01, 6, 0.9), (15, 0.3, 3, 0.6), (6, 0.3, 1, 0)],
    )
    def test_tags(self, rng, count, share, signal, least):
        features, given, truth = tagged(rng, count, share, signal)
        fsr, recall = listed(score(features, given), (given != truth).any(axis=1))
        assert fsr <= Q
        assert recall >= least

    def test_tags_that_are_only_ever_missed(self, rng):
        features, _, truth = tagged(rng)
        given = truth & (rng.random(truth.shape) > 0.4)
        fsr, recall = listed(scores := score(features, given), (given != truth).any(axis=1))
        assert fsr <= Q < 0.7 < recall
        assert (scores.missing > 5 * scores.extra).all()

    @pytest.mark.parametrize(
        ("bend", "spread", "least"),
        [
            pytest.param(np.asarray, 0.1, 0.95, id="plain"),
            pytest.param(np.asarray, 1.5, 0, id="weak features"),
            pytest.param(lambda v: np.exp(2 * v), 0.05, 0.6, id="heavy tail"),
            pytest.param(lambda v: np.round(2 * v).clip(-3, 3), 0.05, 0.5, id="ratings"),
            pytest.param(lambda v: 5 * np.maximum(v - 0.5, 0), 0.05, 0.65, id="mostly zero"),
        ],
    )
    def test_numbers(self, rng, bend, spread, least):
        features, given, truth = numbered(rng, bend, spread)
        scores, wrong = score(features, given), abs(given - truth) > TOLERANCE
        fsr, recall = listed(scores, wrong)
        assert fsr <= Q
        assert recall >= least
        assert wrong[scores.p_clean > 0.98].sum() <= 3 + 0.02 * (scores.p_clean > 0.98).sum()

    @pytest.mark.parametrize("filler", [0, -999])
    def test_a_filler_in_the_place_of_numbers(self, rng, filler):
        features, _, truth = numbered(rng)
        given = np.where(rng.random(len(truth)) < 0.3, filler, truth)
        fsr, recall = listed(score(features, given), abs(given - truth) > TOLERANCE)
        assert fsr < 0.03 < 0.95 < recall


@pytest.mark.parametrize("unit", [1e-30, 1e15])
def test_the_unit_of_numbers_changes_nothing(rng, unit):
    features, given, _ = numbered(rng, rows=300)
    found = score(features, given * unit, TOLERANCE * unit).p_clean
    assert found == pytest.approx(score(features, given).p_clean, abs=1e-3)


def test_trees_serve_a_table_with_many_categories(rng):
    town, size = rng.integers(40, size=1500), rng.uniform(1, 3, 1500)
    truth = 4 * (town % 2) * (size > 2) + town % 3 + 0.05 * rng.standard_normal(1500)
    given = np.where(rng.random(1500) < 0.2, rng.permutation(truth), truth)
    frame = pd.DataFrame({"town": [f"town {k}" for k in town], "size": size, "price": given})
    kept, wrong = spr_cli.select(frame, "price", tolerance=TOLERANCE, jobs=1).selected, abs(given - truth) > TOLERANCE
    assert wrong[kept].mean() <= Q < 0.85 < kept[~wrong].mean()


@pytest.mark.parametrize("make", [tagged, numbered])
@pytest.mark.parametrize(
    ("spoil", "kind"),
    [
        (lambda features, labels: (features[:20], labels[:20]), "too_few_rows"),
        (lambda features, labels: (0 * features, labels), "too_few_rows"),
        (lambda features, labels: (features, np.zeros_like(labels)), "one_label"),
        (lambda features, labels: (features, np.ones_like(labels)), "one_label"),
        (lambda features, labels: (features[::-1], labels), "no_better_than_chance"),
    ],
)
def test_what_cannot_be_judged_is_refused(rng, make, spoil, kind):
    scores = score(*spoil(*make(rng, rows=300)[:2]))
    assert scores.refusal.kind == kind
    assert np.isnan(scores.p_clean).all()


def test_many_tags_take_no_more_reads_and_no_whole_table(rng):
    features, given, _ = tagged(rng, count=8, rows=12_000)
    sizes = []

    class Counted:
        shape, grain = features.shape, 1

        def read(self, start, stop):
            sizes[-1] += len(block := features[start:stop].astype(np.float32))
            return block

    for count in (8, 1000):
        table, codes = np.unique(given, axis=0, return_inverse=True)
        sets = TagSets.of_table(np.pad(table, ((0, 0), (0, count - 8))), ("",) * count)
        sizes.append(0)
        tracemalloc.start()
        assert not tags.score_tags(Counted(), sets, codes.ravel(), rng, Runner(jobs=1, memory=64 << 20)).refusal
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert sizes[1] <= sizes[0]
    assert peak < 4 * 1000 * len(features)


def test_class_noise_is_for_classes(rng):
    with pytest.raises(spr_cli.InputError, match="assume"):
        spr_cli.select(*numbered(rng)[:2], tolerance=TOLERANCE, assume="class-noise")
