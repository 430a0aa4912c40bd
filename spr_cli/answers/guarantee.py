"""The widest list of a ranking that a uniform sample shows to hold q. Nothing is assumed about the noise.

A list is the unanswered rows down to some place in the ranking, and every row that an answer confirms. For each number
of the sample's wrong rows above that place, only the widest such list matters.
"""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from spr_cli.answers.advice import refusal, rows_needed
from spr_cli.answers.bounds import expected_wrong, most_wrong
from spr_cli.answers.proof import Guarantee, Proof, Rung
from spr_cli.answers.sample import Sample
from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.messages import Message
from spr_cli.ranking.decision import Cut

REPORTED_RUNGS = 50


@dataclass(frozen=True)
class _Lists:
    """By the number of the sample's wrong rows that rank within the list."""

    ends: Ints  # places in the ranking
    sizes: Ints
    tested: Mask  # whether it has an unanswered row, or there are none to have

    @classmethod
    def of(cls, order: Ints, faults: Mask, eligible: Mask, confirmed: int, stops: Mask | None = None) -> "_Lists":
        ends = np.append(np.flatnonzero(faults[order]), len(order))
        starts = np.append(0, ends[:-1] + 1)
        if stops is not None:
            allowed = np.append(0, np.flatnonzero(stops[order]) + 1)
            ends = allowed[np.searchsorted(allowed, ends, "right") - 1]
        unanswered = np.searchsorted(np.flatnonzero(eligible[order]), ends)
        return cls(ends, unanswered + confirmed, (unanswered > 0) & (ends >= starts))

    def widest(self, wrong: Floats, q: float) -> int | None:
        """The nudge keeps 0.29 × 100 from falling under 29."""
        passing = np.flatnonzero(self.tested & (wrong[: len(self.sizes)] <= q * self.sizes + 1e-9))
        return int(passing[-1]) if len(passing) else None


def cut_ranking(
    order: Ints,
    sample: Sample,
    guarantee: Guarantee,
    confirmed: Mask,
    eligible: Mask,
    stops: Mask | None = None,
    allowed: Mask | None = None,
    *,
    advise: bool = True,
) -> tuple[Cut, Proof]:
    """`order` lists the rows that could be judged, least suspect first, and `eligible` marks those with no answer.

    Rows leave from the end until the list passes and its last row is among the `stops`. That is a stopping time if
    they know no more than the order does. `allowed` may have seen every answer, so only the confident bound, which
    survives leaving out any rows, is narrowed by it.
    """
    rows, checked, q = len(confirmed), len(sample.rows), guarantee.q
    pool, confidence = rows - len(sample.outside), 1 - (1 - guarantee.confidence) * sample.risk
    faults, in_sample = np.zeros((2, rows), bool)
    faults[sample.rows[~sample.right]] = in_sample[sample.rows] = True
    unfloored = lists = _Lists.of(order, faults, eligible, int(confirmed.sum()))
    if settled := not eligible.any():  # every row has its answer, so nothing is left to chance
        unfloored = lists = replace(lists, tested=lists.sizes > 0)
    else:
        eligible = eligible & allowed if allowed is not None and guarantee.kind == "confident" else eligible
        lists = _Lists.of(order, faults, eligible, int(confirmed.sum()), stops)
    expected = expected_wrong(pool, checked) * (not settled)

    def limits(level: float) -> Floats:
        if guarantee.kind == "expected" or settled:
            return expected
        return most_wrong(pool, checked, confidence, level * rows / pool)

    hits = np.searchsorted(np.flatnonzero(in_sample[order]), lists.ends)
    shares = np.minimum(expected[: len(hits)] / np.maximum(lists.sizes, 1), 1)
    rungs = [Rung(int(end), int(hits[k]), k, int(lists.sizes[k]), float(shares[k])) for k, end in enumerate(lists.ends)]
    plotted = [rung for rung, tested in zip(rungs, lists.tested, strict=True) if tested] or rungs[:1]
    ladder = tuple(plotted[:: -max(len(plotted) // REPORTED_RUNGS, 1)][::-1])
    proof = Proof(
        guarantee.kind, guarantee.confidence, checked, int(sample.wrong.sum()), sample.unanswered, None, ladder
    )
    bounds = limits(q)
    if (found := lists.widest(bounds, q)) is not None:
        found = 0 if settled else found  # the lists are then all the same, and none passes over a wrong row
        within = np.zeros(rows, bool)
        within[order[: lists.ends[found]]] = True
        if guarantee.kind == "expected" and not settled:
            bounds = most_wrong(
                pool, checked, confidence, q * rows / pool, int(np.count_nonzero(expected <= q * rows + 1e-9))
            )
        unanswered = int(lists.sizes[found] - confirmed.sum())
        bound = min(float(bounds[found]), unanswered) / int(lists.sizes[found])
        removed, added = int((within & faults).sum()), int((confirmed & ~within).sum())
        proof = replace(proof, proved=rungs[found], upper_bound=bound, removed=removed, added=added)
        return Cut(within & eligible | confirmed, estimated_fsr=rungs[found].estimated_fsr), proof

    nothing = np.zeros(rows, bool)
    if not advise:  # working out what would pass takes far longer than the test
        return Cut(nothing, refusal=Message("not_proved", "No list is proved.")), proof
    if unfloored.widest(bounds, q) is not None:
        text = (
            "Every list that the answers prove has rows under {option.min_confidence:{least:g}}. "
            "Answer more rows, or lower it."
        )
        return Cut(nothing, refusal=Message("under_min_confidence", text, least=guarantee.min_confidence)), proof
    levels = [step / 100 for step in range(1, 100) if step / 100 > q]
    place = bisect_left(levels, True, key=lambda level: lists.widest(limits(level), level) is not None)
    smallest_q = levels[place] if place < len(levels) else None
    proof = replace(proof, rows_needed=rows_needed(order, sample, rows, guarantee))
    would_pass = lists.widest(expected, q) is not None
    return Cut(nothing, refusal=refusal(proof, rows, q, smallest_q, would_pass), smallest_q=smallest_q), proof
