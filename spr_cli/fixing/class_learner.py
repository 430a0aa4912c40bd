"""The model of the true classes, on one data set."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spr_cli.answers.teaching.model import SLIGHT
from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import NO_CLASS
from spr_cli.core.rows import Rows, subset, take
from spr_cli.fixing.learner import Learner
from spr_cli.fixing.model import Cases, Corrector, Prior
from spr_cli.fixing.questions import choose
from spr_cli.ranking.chances import Chances

POOL_BLOCK = 500  # rows, whose tables stay in the cache


class ClassLearner(Learner):
    @cached_property
    def _outcomes(self) -> int:
        return self.dataset.labels.classes + len(self.dataset.given.absent) + 1

    @cached_property
    def _pool(self) -> Cases:
        labels, own = self.dataset.labels, self.scores.chances
        chances = self._gather(own, self._places) if own else _shares(labels.counts, len(self._places))
        return Cases(self._features, labels.codes[self._places], chances)

    def fit(self, answers: Mapping[int, int]) -> Corrector:
        """From the true class of some rows, or NO_CLASS."""
        places, labels, own = self._taught(answers), self.dataset.labels, self.scores.chances
        chances = self._of_taught(own, self._pool.chances, places) if own else _shares(labels.counts, len(places))
        taught = Cases(self._of_taught(self.dataset.rows, self._features, places), labels.codes[places], chances)
        codes = np.array([answers[row] for row in self.dataset.index[places]], np.int64)
        prior = Prior(self._scaling, self.scores.noise, self._outcomes)
        return Corrector.fit(prior, taught, np.where(codes == NO_CLASS, self._outcomes - 1, codes))

    def questions(self, answers: Mapping[int, int], asked: Collection[int], count: int) -> list[tuple[int, int, float]]:
        if not len(left := np.flatnonzero(~np.isin(self.pool, list(asked)))):
            return []
        model, cases = self.fit(answers), self._pool.part(left)
        chances, rng = self._on_pool(model)[left], np.random.default_rng([self.context.seed, len(asked), *b"ask"])
        return [
            (int(self.pool[left[k]]), int(chances[k, :-1].argmax()), float(chances[k, cases.labels[k]]))
            for k in choose(model, cases, chances, count, rng)
        ]

    def _on_pool(self, model: Corrector) -> Floats:
        parts = [self._pool.part(slice(start, start + POOL_BLOCK)) for start in range(0, len(self.pool), POOL_BLOCK)]
        return np.concatenate(list(self.context.runner.map(model, parts)))

    def _in_doubt(self, model: Corrector, taught: Ints) -> Ints:
        """The places to correct: all but those surer than every pooled or taught row that the model marks down."""
        if (p_clean := self.scores.p_clean) is None:
            return np.flatnonzero(self.judged)
        places, chances = np.r_[self._places, taught], np.r_[self._on_pool(model), model(model.taught)]
        marked_down = chances[np.arange(len(places)), self.dataset.labels.codes[places]] < p_clean[places] - SLIGHT
        return np.flatnonzero(self.judged & ~(p_clean > p_clean[places[marked_down]].max(initial=1 - SLIGHT)))

    def _correct(self, answers: Mapping[int, int], taught: Ints) -> tuple[Ints, Ints, Floats]:
        if not len(places := self._in_doubt(model := self.fit(answers), taught)):
            return places, places, np.empty(0)
        work = _Labeller(model, self.dataset.rows, self.scores.chances, self.dataset.labels.counts)
        columns, width = (self.dataset.labels.codes[places], places), 5 * len(taught) + 6 * self._outcomes
        found = self.context.runner.gather("Correcting", subset(self.dataset.rows, places), work, *columns, width=width)
        return places, found["code"], found["chance"]


def _shares(counts: Ints, rows: int) -> Floats:
    return np.tile((counts / counts.sum()).astype(np.float32), (rows, 1))


@dataclass(frozen=True)
class _Labeller:
    model: Corrector
    rows: Rows
    chances: Rows | None
    counts: Ints

    def __call__(self, block: Floats, labels: Ints, places: Ints) -> np.ndarray:
        if isinstance(self.chances, Chances):
            own = self.chances.beside(self.rows, block, places)
        else:
            own = take(self.chances, places) if self.chances else _shares(self.counts, len(block))
        chances = self.model(Cases(block, labels, own))[:, :-1]  # only an answer takes a label away
        found = np.empty(len(block), [("code", "i4"), ("chance", "f4")])
        found["code"], found["chance"] = chances.argmax(axis=1), chances.max(axis=1)
        return found
