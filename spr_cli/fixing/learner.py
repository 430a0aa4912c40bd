"""The model of the true classes, on one data set. Rows are numbered as they are stored."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spr_cli.answers.teaching.kernel import standardising
from spr_cli.answers.teaching.model import SLIGHT
from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.context import RunContext
from spr_cli.core.labels import NO_CLASS
from spr_cli.core.rows import Rows, subset, take
from spr_cli.data import Dataset
from spr_cli.fixing.model import Cases, Corrector, Prior
from spr_cli.fixing.questions import choose
from spr_cli.ranking.decision import Scores

POOL_ROWS = 2000, 12_000  # the questions come from so many rows, whatever the size of the data
POOL_VALUES = 1 << 24
POOL_BLOCK = 500  # rows, whose tables stay in the cache
MOST_LESSONS = 2000
FEWEST_LESSONS = 20  # fewer cannot show whether the method's guesses beat the labels


@dataclass
class Learner:
    dataset: Dataset
    scores: Scores
    context: RunContext

    @cached_property
    def judged(self) -> Mask:
        """The usable rows that the model speaks for. If the method ranked none, answers alone teach it."""
        return ~self.scores.undecided if self.scores.chances else np.ones(len(self.dataset.index), bool)

    @cached_property
    def _outcomes(self) -> int:
        return self.dataset.labels.classes + len(self.dataset.given.absent) + 1

    @cached_property
    def _places(self) -> Ints:
        size = np.clip(POOL_VALUES // (self.dataset.rows.shape[1] + 4 * self._outcomes), *POOL_ROWS)
        rng, places = np.random.default_rng([self.context.seed, *b"pool"]), np.flatnonzero(self.judged)
        return np.sort(rng.choice(places, min(size, len(places)), replace=False))

    @property
    def pool(self) -> Ints:
        """The rows that may be asked about, to teach."""
        return self.dataset.index[self._places]

    @cached_property
    def _pool(self) -> Cases:
        return self._read(self._places)

    @cached_property
    def _prior(self) -> Prior:
        return Prior(standardising(self._pool.features), self.scores.noise, self._outcomes)

    def _read(self, places: Ints) -> Cases:
        def gather(rows: Rows) -> Floats:
            return self.context.runner.gather("Reading rows", subset(rows, places), np.asarray)

        labels = self.dataset.labels
        chances = gather(self.scores.chances) if self.scores.chances else _shares(labels.counts, len(places))
        return Cases(gather(self.dataset.rows), labels.codes[places], chances)

    def _taught(self, answers: Mapping[int, int]) -> Ints:
        """The places of the answers that teach, with those in the pool first."""
        rows, index = np.array(sorted(answers), np.int64), self.dataset.index
        places = (near := np.searchsorted(index[:-1], rows))[index[near] == rows]
        places = np.sort(np.random.default_rng(0).permutation(places[self.judged[places]])[:MOST_LESSONS])
        return places[np.argsort(~np.isin(places, self._places), kind="stable")]

    def fit(self, answers: Mapping[int, int]) -> Corrector:
        """From the true class of some rows, or NO_CLASS."""
        pooled = np.isin(places := self._taught(answers), self._places)
        parts = [self._pool.part(np.searchsorted(self._places, places[pooled]))]
        parts += [self._read(places[~pooled])] if not pooled.all() else []
        taught = Cases(*(np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])))
        codes = np.array([answers[row] for row in self.dataset.index[places]], np.int64)
        return Corrector.fit(self._prior, taught, np.where(codes == NO_CLASS, self._outcomes - 1, codes))

    def questions(self, answers: Mapping[int, int], asked: Collection[int], count: int) -> list[tuple[int, int, float]]:
        """The rows to ask about next, each with its likeliest class and the chance that its label is right."""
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

    def labels(self, answers: Mapping[int, int]) -> tuple[Ints, Floats]:
        """Each stored row's likeliest class and its chance, which is NaN where the model cannot tell."""
        dataset = self.dataset
        codes, chance = dataset.stored_labels.astype(np.int32), np.full(dataset.stored_rows, np.nan, np.float32)
        chance[dataset.index] = 0.5 if self.scores.p_clean is None else self.scores.p_clean
        if len(taught := self._taught(answers)) < FEWEST_LESSONS:
            return codes, chance
        if len(places := self._in_doubt(model := self.fit(answers), taught)):
            work = _Labeller(model, self.scores.chances, dataset.labels.counts)
            columns, width = (dataset.labels.codes[places], places), 5 * len(taught) + 6 * self._outcomes
            found = self.context.runner.gather("Correcting", subset(dataset.rows, places), work, *columns, width=width)
            codes[dataset.index[places]], chance[dataset.index[places]] = found["code"], found["chance"]
        return codes, chance


def _shares(counts: Ints, rows: int) -> Floats:
    return np.tile((counts / counts.sum()).astype(np.float32), (rows, 1))


@dataclass(frozen=True)
class _Labeller:
    model: Corrector
    chances: Rows | None
    counts: Ints

    def __call__(self, block: Floats, labels: Ints, places: Ints) -> np.ndarray:
        own = take(self.chances, places) if self.chances else _shares(self.counts, len(block))
        chances = self.model(Cases(block, labels, own))[:, :-1]  # only an answer takes a label away
        found = np.empty(len(block), [("code", "i4"), ("chance", "f4")])
        found["code"], found["chance"] = chances.argmax(axis=1), chances.max(axis=1)
        return found
