"""Guarantees from rows that someone checked. They need a uniform sample, and nothing about the noise."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtr, betaincinv, ndtri

from spr_cli.arrays import Floats, Ints, Mask
from spr_cli.checking.proof import Proof, Rung, percent
from spr_cli.checking.sample import Sample
from spr_cli.checking.step_down import proved_lists
from spr_cli.messages import Message
from spr_cli.methods.decision import Decision

RUNGS = 400
REPORTED_RUNGS = 50
POWER = 0.8  # the chance of success that an advised sample size aims at
BAD_LUCK = 0.05
LEVEL_SHARE = 0.2  # about the part of the risk that each rung is first tested at
ASSUMPTION = (
    "The checked rows are a uniform random sample of all labelled rows, and the answers are right. "
    "Nothing is assumed about how the wrong labels arose."
)


def upper_bound(wrong: int, checked: int, confidence: float) -> float:
    """The one-sided Clopper-Pearson bound on a share."""
    return 1.0 if wrong == checked else float(betaincinv(wrong + 1, checked - wrong, confidence))


def rows_to_certify(wrong: int, checked: int, q: float, confidence: float) -> int | None:
    """About how many checked rows would bring the bound under q. None if the share looks to be over it."""
    share = _likely_share(np.array([wrong]), np.array([checked]), q)
    if share[0] >= q:
        return None
    return _round_up(max(float(_rows_to_pass(share, q, 1 - confidence)[0]), 1.5 * checked))


def _likely_share(wrong: Ints, checked: Ints, q: float) -> Floats:
    """A few answers say little, so their share is pulled toward q / 2."""
    return (wrong + 0.5) / (checked + 1 / q)


def _rows_to_pass(share: Floats, q: float, level: float) -> Floats:
    """The usual power calculation, for a test at `level` that a share is under q."""
    rows: Floats = ((-ndtri(level) * math.sqrt(q) + ndtri(POWER) * np.sqrt(share)) / (q - share)) ** 2
    return rows


def draw_places(pool: int, size: int, seed: int, salt: int) -> Ints:
    """Places in a pool, in the order drawn, so that a larger sample begins with the smaller one.

    The salt keeps the sample apart from the folds, and from samples of other pools, that share the seed.
    """
    return np.random.default_rng([seed, salt]).permutation(pool)[:size]


@dataclass(frozen=True)
class Ladder:
    """Nested lists of the least suspect rows. It is built before any answer is looked at."""

    order: Ints  # the rows that could be judged, least suspect first
    sizes: Ints  # ascending; the last is all of them

    @classmethod
    def of(cls, decision: Decision) -> "Ladder":
        judged = np.flatnonzero(~decision.undecided)
        order = judged[np.argsort(decision.suspicion[judged], kind="stable")]
        if not len(order):
            return cls(order, order)
        suspicion = decision.suspicion[order]
        last = -(-np.arange(1, RUNGS + 1) * len(order) // RUNGS) - 1
        return cls(order, np.unique(np.searchsorted(suspicion, suspicion[last], "right")))  # ties stay together

    def count(self, rows: Ints) -> Ints:
        """How many of these rows each list holds."""
        return np.searchsorted(np.flatnonzero(np.isin(self.order, rows)), self.sizes)


def verify(decision: Decision, sample: Sample, q: float, confidence: float, min_confidence: float = 0) -> Decision:
    """Replace a method's list by the widest of its ranking that the sample proves to hold q."""
    decision = _with_ranking(decision)
    ladder = Ladder.of(decision)
    checked, wrong = ladder.count(sample.rows), ladder.count(sample.rows[~sample.right])
    passed = _passing(ladder.sizes, checked, wrong, q, confidence)
    rungs = [Rung(*counts) for counts in zip(ladder.sizes.tolist(), checked.tolist(), wrong.tolist(), strict=True)]
    floor = (
        len(ladder.order) if decision.p_clean is None else int((decision.p_clean[ladder.order] >= min_confidence).sum())
    )
    usable = np.flatnonzero(passed & (ladder.sizes <= floor))
    proved = rungs[usable[-1]] if len(usable) else None
    proof = Proof(
        confidence=confidence,
        checked=len(sample.rows),
        wrong=int(sample.wrong.sum()),
        unanswered=sample.unanswered,
        proved=proved,
        ladder=tuple(rungs[:: -max(len(rungs) // REPORTED_RUNGS, 1)][::-1]),
    )
    # The method's estimates rest on its assumption, and those for its own list do not fit this one.
    nothing = replace(
        decision,
        selected=np.zeros_like(decision.selected),
        assumption=ASSUMPTION,
        threshold=None,
        estimated_fsr=None,
        estimated_noise_rate=proof.wrong / max(proof.checked - proof.unanswered, 1),
        class_estimated_fsr=None,
        refusal=None,
        smallest_q=None,
    )
    if proved:
        return _with_list(nothing, ladder.order[: proved.kept], sample, proof, proved)
    if passed.any():
        text = "Every list that the answers prove has rows under {option.min_confidence:{least:g}}; lower it."
        refusal = Message("under_min_confidence", text, least=min_confidence)
        return _with_proof(replace(nothing, refusal=refusal), proof)
    proof = replace(proof, rows_needed=_rows_needed(ladder, sample, q, confidence))
    smallest_q = _smallest_q(ladder.sizes, checked, wrong, q, confidence)
    refusal = _refusal(proof, len(decision.selected), q, smallest_q)
    return _with_proof(replace(nothing, refusal=refusal, smallest_q=smallest_q), proof)


def _with_ranking(decision: Decision) -> Decision:
    """Where the method could rank no row, all rows together can still be tested."""
    if not decision.undecided.all():
        return decision
    text = "The rows could not be ranked, so they pass or fail as one. {reason}"
    return replace(
        decision,
        undecided=~decision.undecided,
        suspicion=np.zeros_like(decision.suspicion),
        p_clean=None,
        warnings=(*decision.warnings, Message("not_ranked", text, reason=decision.refusal)),
    )


def _with_list(decision: Decision, listed: Ints, sample: Sample, proof: Proof, proved: Rung) -> Decision:
    """Only now are the checked rows put where their answers say, which can only lower the share of wrong labels."""
    selected = np.zeros_like(decision.selected)
    selected[listed] = True
    removed = sample.rows[sample.wrong & selected[sample.rows]]
    added = sample.rows[sample.right & ~(selected | decision.undecided)[sample.rows]]
    selected[removed], selected[added] = False, True
    still_wrong = proved.kept * proved.wrong / proved.checked - len(removed)
    chosen = replace(
        decision,
        selected=selected,
        threshold=None if decision.p_clean is None else float(decision.p_clean[listed].min()),
        estimated_fsr=still_wrong / int(selected.sum()),
    )
    return _with_proof(chosen, replace(proof, removed=len(removed), added=len(added)))


def _with_proof(decision: Decision, proof: Proof) -> Decision:
    return replace(decision, details={**decision.details, "verified": proof})


def _passing(sizes: Ints, checked: Ints, wrong: Ints, q: float, confidence: float) -> Mask:
    if not checked.any():
        return np.zeros(len(sizes), bool)
    return proved_lists(sizes, checked, wrong, q, 1 - confidence)


def _smallest_q(sizes: Ints, checked: Ints, wrong: Ints, q: float, confidence: float) -> float | None:
    """The lowest level, in hundredths, at which the same answers prove a list."""
    levels = [step / 100 for step in range(1, 100) if step / 100 > q]
    place = bisect_left(levels, True, key=lambda level: bool(_passing(sizes, checked, wrong, level, confidence).any()))
    return levels[place] if place < len(levels) else None


def _rows_needed(ladder: Ladder, sample: Sample, q: float, confidence: float) -> int | None:
    """A power calculation at the most promising list, from the answered rows. None if no list looks under q."""
    checked, wrong = ladder.count(sample.rows[sample.right | sample.wrong]), ladder.count(sample.rows[sample.wrong])
    if checked[-1] == len(ladder.order):
        return None
    rows, answered = len(ladder.order), int(checked[-1])
    share, part = _likely_share(wrong, checked, q), ladder.sizes / rows
    # Some list with very few checked rows nearly always looks clean by luck.
    telling = checked >= min(answered / 4, 2 / q)
    promising = telling & (share < q)
    possible = telling & (bdtr(checked - wrong, checked, 1 - q / 2) > BAD_LUCK)
    if promising.any():
        share, part = share[promising], part[promising]
    elif answered < 5 / q and possible.any():  # too few answers to rule out a good list
        share, part = np.array([q / 2]), part[possible][-1:]
    else:
        return None
    needed = float((_rows_to_pass(share, q, LEVEL_SHARE * (1 - confidence)) / part).min())
    needed /= 1 + needed / rows  # rows are drawn without replacement
    return min(_round_up(max(needed, 1.5 * answered)), rows)


def _round_up(count: float) -> int:
    unit = 10 ** max(int(math.log10(count)) - 1, 1)
    return int(math.ceil(count / unit) * unit)


def _refusal(proof: Proof, rows: int, q: float, smallest_q: float | None) -> Message:
    parts = [
        f"The {proof.checked:,} checked rows prove no list at q = {q:g} with {percent(proof.confidence)} confidence."
    ]
    if proof.unanswered:
        parts.append(f"{proof.unanswered:,} of them are unanswered and count as wrong: answer those first.")
    if proof.rows_needed is None:
        parts.append("Even the least suspect rows are wrong too often, so a larger sample is unlikely to help.")
    elif proof.rows_needed <= proof.checked:
        parts.append(f"About {proof.rows_needed:,} answered rows would do.")
    else:
        parts.append(
            f"About {proof.rows_needed:,} rows of the {rows:,} would probably do; "
            f"to keep your answers, run spr audit draw with --answers SHEET --size {proof.rows_needed}."
        )
    if smallest_q is not None:
        parts.append(f"The smallest q that these answers prove is {smallest_q:g}.")
    return Message("not_proved", "{text}", text=" ".join(parts), rows_needed=proof.rows_needed, smallest_q=smallest_q)
