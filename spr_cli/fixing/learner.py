"""What learns from the answers, for any kind of label. Rows are numbered as they are stored."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spr_cli.answers.teaching.kernel import standardising
from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.context import RunContext
from spr_cli.core.linear.scaling import Scaling
from spr_cli.core.rows import Rows, subset
from spr_cli.data import Dataset
from spr_cli.ranking.decision import Scores

POOL_ROWS = 2000, 12_000  # the questions come from so many rows, whatever the size of the data
POOL_VALUES = 1 << 24
MOST_LESSONS = 2000
FEWEST_LESSONS = 20  # fewer cannot show whether the method's guesses beat the labels


@dataclass
class Learner(ABC):
    dataset: Dataset
    scores: Scores
    context: RunContext

    @abstractmethod
    def questions(self, answers: Mapping[int, int], asked: Collection[int], count: int) -> list[tuple[int, int, float]]:
        """The rows to ask about next, each with its likeliest label and the chance that its own is right."""

    @abstractmethod
    def _correct(self, answers: Mapping[int, int], taught: Ints) -> tuple[Ints, Ints, Floats]:
        """Some places, each with its best label and the chance of that."""

    @property
    @abstractmethod
    def _outcomes(self) -> int:
        """How many numbers the model gives for a row."""

    @cached_property
    def judged(self) -> Mask:
        """The usable rows that the model speaks for. If the method ranked none, answers alone teach it."""
        return ~self.scores.undecided | (self.scores.p_clean is None)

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
    def _features(self) -> Floats:
        """Of the pool."""
        return self._gather(self.dataset.rows, self._places)

    @cached_property
    def _scaling(self) -> Scaling:
        return standardising(self._features)

    def _of_taught(self, rows: Rows, pooled: Floats, taught: Ints) -> Floats:
        """The rows at these places. Only those outside the pool are read."""
        inside = np.isin(taught, self._places)
        found = pooled[self._places.searchsorted(taught[inside])]
        return found if inside.all() else np.concatenate([found, self._gather(rows, taught[~inside])])

    def _gather(self, rows: Rows, places: Ints) -> Floats:
        return self.context.runner.gather("Reading rows", subset(rows, places), np.asarray)

    def _taught(self, answers: Mapping[int, int]) -> Ints:
        """The places of the answers that teach, with those in the pool first."""
        rows, index = np.array(sorted(answers), np.int64), self.dataset.index
        places = (near := np.searchsorted(index[:-1], rows))[index[near] == rows]
        places = np.sort(np.random.default_rng(0).permutation(places[self.judged[places]])[:MOST_LESSONS])
        return places[np.argsort(~np.isin(places, self._places), kind="stable")]

    def labels(self, answers: Mapping[int, int]) -> tuple[Ints, Floats]:
        """Each stored row's best label and its chance, which is NaN where the model cannot tell."""
        dataset = self.dataset
        codes, chance = dataset.stored_labels.astype(np.int32), np.full(dataset.stored_rows, np.nan, np.float32)
        chance[dataset.index] = 0.5 if self.scores.p_clean is None else self.scores.p_clean
        if len(taught := self._taught(answers)) >= FEWEST_LESSONS:
            places, *found = self._correct(answers, taught)
            codes[dataset.index[places]], chance[dataset.index[places]] = found
        return codes, chance
