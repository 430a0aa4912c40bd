"""Tags and numbers in `select`: their scores, and what those say of a row beyond whether it is right."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.context import RunContext
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.data import Dataset
from spr_cli.neighbours.groups import Groups
from spr_cli.ranking import WeightedSettings
from spr_cli.ranking.decision import Decision, Scores
from spr_cli.ranking.numbers import NumberScores, score_numbers
from spr_cli.ranking.tags import TagScores, score_tags
from spr_cli.ranking.threshold import cut_by_chances, unjudged
from spr_cli.targets.numbers import Numbers
from spr_cli.targets.tags import Tags

FEWEST_ROWS = 10  # of a tag, for its loss to be more than chance


@dataclass(frozen=True)
class TagFigures:
    tag: str
    rows: int  # that were given it
    selected: int  # of those
    estimated_missing: float | None  # rows that should have it, by the features alone
    estimated_extra: float | None  # rows that should not


@dataclass(frozen=True)
class Hints:
    """Its methods take rows as they are stored."""

    dataset: Dataset  # as it was scored

    def likeliest(self, rows: Ints) -> Ints:
        """The best guess at each one's true label, should its own be wrong."""
        raise NotImplementedError

    def columns(self, rows: Ints) -> dict[str, NDArray[Any]]:
        """For a table. They are empty for a row that was not judged."""
        raise NotImplementedError

    def _at(self, values: NDArray[Any], rows: Ints, otherwise: float = np.nan) -> NDArray[Any]:
        index = self.dataset.index
        places = index.searchsorted(rows.astype(index.dtype)).clip(max=len(index) - 1)
        return np.where(index[places] == rows, values[places].T, otherwise).T


@dataclass(frozen=True)
class NumberHints(Hints):
    target: Numbers
    scores: NumberScores

    def expected(self, rows: Ints) -> Floats:
        return self.target.rounded(self._at(self.scores.expected, rows))

    def likeliest(self, rows: Ints) -> Ints:
        return self.target.codes_of(self.expected(rows))

    def columns(self, rows: Ints) -> dict[str, NDArray[Any]]:
        return {"expected_value": self.expected(rows)}


@dataclass(frozen=True)
class TagHints(Hints):
    target: Tags
    scores: TagScores

    def likeliest(self, rows: Ints) -> Ints:
        faulty = self._at(self.scores.fault_chances, rows) > 0.5
        faulty[:, 0] = True
        tags = self._at(self.scores.fault_tags, rows, 0)[faulty]
        return self.target.toggled(self.dataset.stored_labels[rows], np.nonzero(faulty)[0], tags)

    def columns(self, rows: Ints) -> dict[str, NDArray[Any]]:
        chance, tag = self._at(self.scores.fault_chances[:, 0], rows), self._at(self.scores.fault_tags[:, 0], rows, 0)
        places, held = self.target.sets.entries(self.dataset.stored_labels[rows].clip(0))
        extra, known = np.bincount(places[held == tag[places]], minlength=len(rows)), ~np.isnan(chance)
        return {
            "suspect_tag": np.where(known, np.array(self.target.sets.names, object)[tag], np.array(None)),
            "fault": np.where(known, np.array(["missing", "extra"], object)[extra], np.array(None)),
            "p_fault": chance.astype(np.float64).round(4),
        }

    def figures(self, labelled: Ints, selected: Ints) -> list[TagFigures]:
        counts = (self.target.counts(self.dataset.stored_labels[rows]).tolist() for rows in (labelled, selected))
        faults = ([None if x != x else x for x in each.tolist()] for each in (self.scores.missing, self.scores.extra))
        return list(map(TagFigures, self.target.sets.names, *counts, *faults))


def lost_tags(tags: Sequence[TagFigures], share_kept: float) -> Message | None:
    """The easiest rows to vouch for have few tags, so a list can hold q and yet be of little use."""
    lost = [each for each in tags if each.rows >= FEWEST_ROWS and each.selected < each.rows * share_kept / 2]
    if not lost:
        return None
    lost.sort(key=lambda each: each.selected / each.rows)
    text = (
        "These tags lose most of their rows: {tags}. {worst!r} keeps {kept:,} of {rows:,}, so a model trained on the "
        "list may neglect it. Correct the rows with spr fix, or try features that show these tags."
    )
    named = Labels(np.empty(0, np.int32), [each.tag for each in lost]).mention(range(len(lost)))
    return Message("lost_tags", text, tags=named, worst=lost[0].tag, kept=lost[0].selected, rows=lost[0].rows)


def judge_target(
    dataset: Dataset, settings: WeightedSettings, context: RunContext, groups: Groups | None
) -> tuple[Decision, TagHints | NumberHints]:
    target, codes = dataset.target, dataset.stored_labels[dataset.index]
    how = context.rng(), context.runner, groups
    hints: TagHints | NumberHints
    if isinstance(target, Tags):
        hints = TagHints(dataset, target, score_tags(dataset.rows, target.sets, codes, *how))
    else:
        assert isinstance(target, Numbers)
        hints = NumberHints(dataset, target, score_numbers(dataset.rows, target.values[codes], target.tolerance, *how))
    found = hints.scores
    if found.refusal:
        return unjudged(len(codes), found.refusal, settings), hints
    p_clean, undecided = found.p_clean, np.zeros(len(codes), bool)
    noise = float(1 - p_clean.mean(dtype=np.float64))
    scores = Scores(
        "weighted", -p_clean, undecided, p_clean, noise_rate=noise, warnings=found.warnings, details=found.details
    )
    return Decision(scores, cut_by_chances(p_clean, settings.q, settings.min_confidence)), hints
