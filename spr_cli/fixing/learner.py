"""The model of the true classes, on one data set. Rows are numbered as they are stored."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spr_cli.answers.teaching.kernel import standardising
from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.context import RunContext
from spr_cli.core.labels import NO_CLASS
from spr_cli.core.rows import Rows, subset
from spr_cli.data import Dataset
from spr_cli.fixing.model import Cases, Corrector, Prior
from spr_cli.fixing.questions import choose
from spr_cli.ranking.decision import Scores

POOL_ROWS = 2000, 12_000  # the questions come from so many rows, whatever the size of the data
POOL_VALUES = 1 << 24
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

    def fit(self, answers: Mapping[int, int]) -> Corrector:
        """From the true class of some rows, or NO_CLASS."""
        rows = np.array(sorted(answers), np.int64)
        places = np.searchsorted(self.dataset.index, rows[np.isin(rows, self.dataset.index)])
        places = np.sort(np.random.default_rng(0).permutation(places[self.judged[places]])[:MOST_LESSONS])
        pooled = np.isin(places, self._places)
        parts = [self._pool.part(np.searchsorted(self._places, places[pooled]))]
        parts += [self._read(places[~pooled])] if not pooled.all() else []
        taught = Cases(*(np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])))
        codes = np.array([answers[row] for row in self.dataset.index[np.r_[places[pooled], places[~pooled]]]], np.int64)
        return Corrector.fit(self._prior, taught, np.where(codes == NO_CLASS, self._outcomes - 1, codes))

    def questions(self, answers: Mapping[int, int], asked: Collection[int], count: int) -> list[tuple[int, int, float]]:
        """The rows to ask about next, each with its likeliest class and the chance that its label is right."""
        if not len(left := np.flatnonzero(~np.isin(self.pool, list(asked)))):
            return []
        model, cases = self.fit(answers), self._pool.part(left)
        chances, rng = model(cases), np.random.default_rng([self.context.seed, len(asked), *b"ask"])
        return [
            (int(self.pool[left[k]]), int(chances[k, :-1].argmax()), float(chances[k, cases.labels[k]]))
            for k in choose(model, cases, chances, count, rng)
        ]

    def labels(self, answers: Mapping[int, int]) -> tuple[Ints, Floats]:
        """Each stored row's likeliest class and its chance, which is NaN where the model cannot tell."""
        dataset, judged = self.dataset, self.judged
        codes, chance = dataset.stored_labels.astype(np.int32), np.full(dataset.stored_rows, np.nan, np.float32)
        if len(answers) < FEWEST_LESSONS or len((model := self.fit(answers)).weights) < FEWEST_LESSONS:
            chance[dataset.index] = 0.5 if self.scores.p_clean is None else self.scores.p_clean
            return codes, chance
        work = _Labeller(model, self.scores.chances, dataset.labels.counts)
        columns = dataset.labels.codes, np.arange(len(judged), dtype=np.int32)
        width = 5 * len(model.weights) + 6 * self._outcomes
        found = self.context.runner.gather("Correcting", dataset.rows, work, *columns, width=width)
        rows = dataset.index[judged]
        codes[rows], chance[rows] = found["code"][judged], found["chance"][judged]
        return codes, chance


def _shares(counts: Ints, rows: int) -> Floats:
    return np.tile((counts / counts.sum()).astype(np.float32), (rows, 1))


@dataclass(frozen=True)
class _Labeller:
    model: Corrector
    chances: Rows | None
    counts: Ints

    def __call__(self, block: Floats, labels: Ints, places: Ints) -> np.ndarray:
        own = (
            self.chances.read(int(places[0]), int(places[-1]) + 1) if self.chances else _shares(self.counts, len(block))
        )
        chances = self.model(Cases(block, labels, own))[:, :-1]  # only an answer takes a label away
        found = np.empty(len(block), [("code", "i4"), ("chance", "f4")])
        found["code"], found["chance"] = chances.argmax(axis=1), chances.max(axis=1)
        return found
