"""Both guarantees, for both targets, where the features hide half of the errors."""

import numpy as np
import pytest
from target_tools import Noisy, as_lists, noisy_numbers, tag_tables

import spr_cli
from spr_cli.selection import targets
from spr_cli.targets.numbers import Numbers
from spr_cli.targets.tags import Tags

pytestmark = pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")
Q, ROWS, SAMPLES = 0.1, 1200, 20


def misled_tags():
    """In one region the annotator always overlooks a tag, which the features then seem to confirm."""
    features, given, truth = tag_tables(rows=ROWS, noise=0.1)
    truth[:, 5] |= truth[:, 0] & (truth[:, 1] | truth[:, 2]) | truth[:, 2] & truth[:, 3]
    return Noisy(features, as_lists(given), as_lists(truth), (given != truth).any(axis=1), {"target": "tags"})


def misled_numbers():
    """Likewise a sensor that reads too high in one region."""
    data = noisy_numbers(rows=ROWS, noise=0.1)
    truth = data.truth - 3 * (data.features[:, 10] > 1)
    return Noisy(data.features, data.labels, truth, abs(data.labels - truth) > 1 + 1e-9, data.options)


@pytest.fixture(autouse=True)
def scored_once(monkeypatch):
    """The scores see no answer, so those of the first sample serve for all."""
    found = []
    for name in ("score_tags", "score_numbers"):

        def score(*given, work=getattr(targets, name)):  # noqa: B008 (it binds this round's)
            found.extend([] if found else [work(*given)])
            return found[0]

        monkeypatch.setattr(targets, name, score)


def shares_wrong(data, guarantee, samples=SAMPLES):
    rng, found = np.random.default_rng(1), []
    for seed in range(samples):
        answers = {row: data.truth[row] for row in rng.choice(ROWS, 300, replace=False).tolist()}
        how = {"verified": answers, "guarantee": guarantee, "seed": seed, "jobs": 1}
        kept = spr_cli.select(data.features, data.labels, Q, **how, **data.options).selected
        found.append((data.wrong[kept].mean(), kept[~data.wrong].mean()))
    return np.array(found).T


@pytest.mark.parametrize("make", [misled_tags, misled_numbers])
class TestWhereTheEstimateFails:
    def test_the_unchecked_list_is_over_q(self, make):
        data = make()
        assert data.wrong[spr_cli.select(data.features, data.labels, Q, **data.options).selected].mean() > 1.3 * Q

    def test_expected_holds_on_average(self, make):
        fsr, recall = shares_wrong(make(), "expected")
        assert fsr.mean() <= Q + 2 * fsr.std() / SAMPLES**0.5
        assert recall.mean() > 0.7

    def test_confident_holds_nearly_always(self, make):
        fsr, recall = shares_wrong(make(), "confident")
        assert (fsr > Q).sum() <= 2
        assert recall.mean() > 0.6

    def test_both_fail_if_every_answer_confirms(self, make, monkeypatch):
        for target in (Tags, Numbers):
            monkeypatch.setattr(target, "confirms", lambda _, labels, answers: (labels >= 0) & (answers >= 0))
        assert all(shares_wrong(make(), kind, 2)[0].min() > 1.3 * Q for kind in ("expected", "confident"))
