"""What `fix` claims holds over hundreds of runs. Broken variants show that these tests can fail."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import stats

from spr_cli.answers import log
from spr_cli.answers.proof import Guarantee
from spr_cli.answers.sheets.read import Sheet
from spr_cli.core.context import RunContext
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import dataset_from_arrays
from spr_cli.fixing.class_learner import ClassLearner
from spr_cli.fixing.result import conclude
from spr_cli.fixing.sitting import Sitting
from spr_cli.ranking.decision import Cut, Scores

ROWS, Q = 600, 0.15


@pytest.fixture(scope="module")
def world():
    """A fifth of the labels are wrong, with no sign of it, and in so many columns that a model can memorise them."""
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=ROWS)
    labels = np.where(rng.random(ROWS) < 0.2, 1 - truth, truth)
    dataset = dataset_from_arrays(rng.standard_normal((ROWS, 60), np.float32), labels)
    chances = ArrayRows(np.full((ROWS, 2), 0.5, np.float32))
    return dataset, Scores("test", np.zeros(ROWS), np.zeros(ROWS, bool), np.full(ROWS, 0.8), chances=chances), truth


@pytest.fixture(autouse=True)
def few_candidates(monkeypatch):
    monkeypatch.setattr("spr_cli.fixing.questions.CANDIDATES", 25)


@dataclass
class Oracle:
    sitting: Sitting
    truth: np.ndarray
    ahead: int = 0

    def ask(self, questions, total):
        self.sitting.record((each.row, self.truth[each.row]) for each in questions)

    def wait(self, unanswered):
        return True


class User:
    def __init__(self, world, seed):
        self.dataset, scores, self.truth = world
        self.learner = ClassLearner(self.dataset, scores, RunContext(Runner(1), seed))
        self.history = log.History.of(Sheet("log", [], is_log=True), self.dataset.given)

    def sit(self, budget):
        sitting = Sitting(self.history, lambda lines: None, lambda rows: [])
        sitting.run(self.learner, Oracle(sitting, self.truth), budget, self.learner.context.seed)
        self.history = sitting.history
        return self

    def outcome(self, kind="confident", confidence=0.7, lines=None):
        """The true and the claimed share of wrong labels, among all rows and then among the selected ones."""
        history = replace(self.history, sheet=replace(self.history.sheet, lines=self.history.sheet.lines[:lines]))
        run = conclude(self.learner, history, Guarantee(kind, Q, confidence), Cut(np.zeros(ROWS, bool)))
        wrong = run.codes != self.truth
        return wrong.mean(), run.everything, wrong[run.selected].mean(), run.listed


def broken(outcome):
    """Whether the bound for all labels is false, and whether that for the list is."""
    wrong, everything, fsr, listed = outcome
    return wrong > everything.bound, fsr > min(listed.bound, Q)


def too_many(failures, risk):
    return np.sum(failures, axis=0) > stats.binom.ppf(0.995, len(failures), risk)


def test_one_sitting_keeps_both_guarantees_and_its_estimate_is_unbiased(world):
    users = [User(world, seed).sit(60) for seed in range(200)]
    confident, expected = ([user.outcome(kind) for user in users] for kind in ("confident", "expected"))
    failures = [broken(each) for each in confident]
    assert np.any(failures, axis=0).all()
    assert not too_many(failures, 0.3 / 2).any()
    assert Q / 3 < np.mean([fsr for _, _, fsr, _ in expected]) <= Q
    assert stats.ttest_1samp([wrong - claim.estimate for wrong, claim, _, _ in expected], 0).pvalue > 0.01


@pytest.fixture
def untaught(monkeypatch):
    """The sharing of the risk does not depend on what the answers teach, and runs are far quicker without that."""

    def questions(self, answers, asked, count):
        return [(row, 0, 0.5) for row in range(ROWS) if row not in asked][:count]

    monkeypatch.setattr(ClassLearner, "questions", questions)
    monkeypatch.setattr("spr_cli.fixing.learner.FEWEST_LESSONS", ROWS)


def goes_on_until_misled(world, seed):
    """No rule for stopping does more harm than this one. Small sittings extend a sample, and larger ones start anew."""
    user = User(world, seed)
    return np.any([broken(user.sit(budget).outcome()) for budget in (15, 6, 18, 24, 45, 70)], axis=0)


def test_the_bounds_hold_for_a_user_who_goes_on_until_the_result_pleases(world, untaught):
    failures = [goes_on_until_misled(world, seed) for seed in range(200)]
    assert np.any(failures)
    assert not too_many(failures, 0.3).any()


def test_they_fail_if_each_look_spends_all_of_the_risk(world, untaught, monkeypatch):
    monkeypatch.setattr(log.Look, "risk", 1.0)
    assert too_many([goes_on_until_misled(world, seed) for seed in range(100)], 0.3)[0]


def test_the_bounds_hold_wherever_a_sample_is_cut_short(world, untaught):
    failures = []
    for seed in range(100):
        user = User(world, seed).sit(30)
        failures.append(np.any([broken(user.outcome(lines=lines)) for lines in range(21, 31, 3)], axis=0))
    assert not too_many(failures, 0.3 / 2).any()


def test_every_claim_fails_when_the_proving_answers_teach(world, monkeypatch):
    honest = ClassLearner.labels
    users = [User(world, seed).sit(60) for seed in range(30)]
    confident, expected = [], []
    for user in users:
        leaked = {line.row: int(line.answer) for line in user.history.sheet.lines}
        monkeypatch.setattr(ClassLearner, "labels", lambda self, answers, leaked=leaked: honest(self, leaked))
        confident.append(broken(user.outcome()))
        expected.append(user.outcome("expected")[2])
    assert too_many(confident, 0.3).all()
    assert stats.ttest_1samp(expected, Q, alternative="greater").pvalue < 0.001


def test_the_shares_of_the_risk_add_up_to_no_more_than_all_of_it():
    def risk(look, place):
        return log.Look(log.Entry(0, look, place=place, size=7), [], [], None, None, False, [], None).risk

    assert 0.95 < sum(risk(look, place) for look in range(1, 500) for place in range(1, 8)) <= 1
