"""The model of the true tags or numbers, on one data set."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.rows import subset
from spr_cli.fixing.learner import FEWEST_LESSONS, Learner
from spr_cli.fixing.open_model import Notes, Proposer, Space
from spr_cli.fixing.spaces import NumberSpace, TagSpace, notes_of
from spr_cli.selection.targets import NumberHints, TagHints

LEAST_DOUBT = 0.1  # so that some questions go to rows that look right, where unforeseen errors lie


@dataclass
class OpenLearner(Learner):
    hints: TagHints | NumberHints

    @cached_property
    def _notes(self) -> Notes:
        index = self.dataset.index
        notes = notes_of(self.hints.scores)[self.hints.dataset.index[:-1].searchsorted(index)]  # it lacks any outliers
        notes["code"] = self.dataset.stored_labels[index]
        return notes

    @cached_property
    def _space(self) -> Space:
        hints = self.hints
        return (
            TagSpace(hints.target) if isinstance(hints, TagHints) else NumberSpace.of(hints.target, self._notes["code"])
        )

    @property
    def _outcomes(self) -> int:
        return len(self.hints.target.values) if isinstance(self.hints, TagHints) else 1

    def _taught(self, answers: Mapping[int, int]) -> Ints:
        """That a row has no number says nothing of what another's is."""
        return super()._taught({row: code for row, code in answers.items() if code >= 0})

    def _fit(self, answers: Mapping[int, int], taught: Ints) -> Proposer:
        features = self._of_taught(self.dataset.rows, self._features, taught)
        codes = np.array([answers[row] for row in self.dataset.index[taught]])
        return Proposer.fit(self._space, self._scaling, features, self._notes[taught], codes)

    def questions(self, answers: Mapping[int, int], asked: Collection[int], count: int) -> list[tuple[int, int, float]]:
        """Drawn by their doubt, and not picked, since they must also show whether changes help."""
        left = np.flatnonzero(~np.isin(self.pool, list(asked)))
        rows, notes = self.pool[left], self._notes[self._places[left]]
        chance, found = notes["p_clean"], None
        if len(left) and len(taught := self._taught(answers)) >= FEWEST_LESSONS:
            chance = (found := self._fit(answers, taught)(self._features[left], notes))["before"]
        rng = np.random.default_rng([self.context.seed, len(asked), *b"ask"])
        chosen = np.argsort(rng.exponential(size=len(left)) / (1 + LEAST_DOUBT - chance))[:count]
        rows, notes, chance = rows[chosen], notes[chosen], chance[chosen]
        guesses = self.hints.likeliest(rows) if found is None else self._space.edited(notes, found["edit"][chosen])
        guesses = np.where((chance < 0.5) & (guesses >= 0), guesses, notes["code"])
        return list(zip(rows.tolist(), guesses.tolist(), chance.tolist(), strict=True))

    def _correct(self, answers: Mapping[int, int], taught: Ints) -> tuple[Ints, Ints, Floats]:
        places, model = np.flatnonzero(self.judged), self._fit(answers, taught)
        notes, width = self._notes[places], 6 * len(taught) + 16 * self._outcomes
        found = self.context.runner.gather("Correcting", subset(self.dataset.rows, places), model, notes, width=width)
        codes, helps = notes["code"].copy(), found["helps"]
        codes[helps] = self._space.edited(notes[helps], found["edit"][helps])
        return places, codes, np.where(codes != notes["code"], found["after"], found["before"])
