"""What to say when the answers prove nothing: about how many would, and what these do prove."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import bdtr, ndtri

from spr_cli.answers.proof import Guarantee, Proof
from spr_cli.answers.sample import Sample
from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message

POWER = 0.8  # the chance of success that an advised sample size aims at
BAD_LUCK = 0.05
LEVEL_SHARE = 0.2  # about the part of the risk that one list gets, when all are bounded at once
LISTS = 100
USUAL = Guarantee("confident", 0.1, 0.95)
NAMED_NEEDS = 5
DRAW_MORE = "To keep those that you have, run spr audit draw with --per-class --size {size} --answers SHEET."
SIT_AGAIN = "Run this again with {option.budget:{budget}}, over half of which goes to a new sample."


def rows_to_certify(wrong: int, checked: int, q: float, confidence: float) -> int | None:
    """About how many checked rows would bring the bound under q. None if the share looks to be over it."""
    share = _likely_share(np.array([wrong]), np.array([checked]), q)
    if share[0] >= q:
        return None
    return _round_up(max(float(_rows_to_pass(share, q, 1 - confidence)[0]), 1.5 * checked))


def rows_needed(order: Ints, sample: Sample, rows: int, guarantee: Guarantee) -> int | None:
    """A power calculation at the most promising list, from the answered rows. None if no list could be under q."""
    q, answered = guarantee.q, len(sample.rows) - sample.unanswered
    if answered == rows or not len(order):
        return None
    sizes = np.arange(1, LISTS + 1) * len(order) // LISTS
    wrong = np.searchsorted(np.flatnonzero(np.isin(order, sample.rows[sample.wrong])), sizes)
    # The right answers taught the ranking and crowd its top, so a list's share of the sample is taken from its size.
    part = sizes / rows
    checked = np.maximum(np.rint(part * answered).astype(np.int64), wrong)
    share = _likely_share(wrong, checked, q)
    # Some list with very few checked rows nearly always looks clean by luck.
    telling = (checked >= min(answered / 4, 2 / q)) & (sizes > 0)
    promising = telling & (share < q)
    possible = telling & (bdtr(checked - wrong, checked, 1 - q / 2) > BAD_LUCK)
    if promising.any():
        share, part = share[promising], part[promising]
    elif possible.any():  # too few answers to rule out a good list
        share, part = np.array([q / 2]), part[possible][-1:]
    else:
        return None
    level = None if guarantee.kind == "expected" else LEVEL_SHARE * (1 - guarantee.confidence)
    needed = float((_rows_to_pass(share, q, level) / part).min())
    needed /= 1 + needed / rows  # rows are drawn without replacement
    return min(_round_up(max(needed, 1.5 * answered)), rows)


def refusal(proof: Proof, rows: int, q: float, smallest_q: float | None, holds_on_average: bool) -> Message:
    parts = ["The {checked:,} checked rows prove no list at q = {q:g} {how}."]
    if proof.unanswered:
        parts.append("{unanswered:,} of them are unanswered and count as wrong: answer those first.")
    if proof.rows_needed is None:
        parts.append("Even the least suspect rows are wrong too often, so a larger sample is unlikely to help.")
    elif proof.rows_needed <= proof.checked:
        parts.append("About {needed:,} answered rows would do.")
    else:
        parts.append(
            "About {needed:,} rows of the {rows:,} would probably do, which is {more:,} more; "
            "to keep your answers, run spr audit draw with --size {needed} --answers SHEET."
        )
    if smallest_q is not None:
        parts.append("The smallest q that these answers prove is {smallest_q:g}.")
    if holds_on_average:
        parts.append("{option.guarantee:expected} holds q on average, and these answers are enough for that.")
    counts = {"checked": proof.checked, "unanswered": proof.unanswered, "rows": rows, "needed": proof.rows_needed}
    more = proof.rows_needed and proof.rows_needed - proof.checked
    return Message("not_proved", " ".join(parts), **counts, more=more, q=q, how=proof.how, smallest_q=smallest_q)


def unproved_classes(
    labels: Labels, checked: Ints, needed: Mapping[int, int | None], proof: Proof, q: float, way_out: str
) -> Message:
    """`checked` has the sample's rows in each class, and `needed` is `rows_needed` of those that did not pass."""
    others_pass = proof.proved is not None
    parts = ["These classes are not proved at q = {q:g} {how}, and keep only their confirmed rows: {classes}."]
    parts = parts if others_pass else ["The {checked:,} checked rows prove no class at q = {q:g} {how}."]
    if proof.unanswered:
        parts.append("{unanswered:,} rows of the sample are unanswered and count as wrong: answer those first.")
    if hopeless := [code for code, count in needed.items() if count is None]:
        parts.append("In {hopeless}, even the least suspect rows are wrong too often for more answers to help.")
    if wanted := {code: count for code, count in needed.items() if count}:
        parts += ["About this many answers would probably do: {needs}.", way_out]
    if proof.guarantee == "confident":
        parts.append("{option.guarantee:expected} needs fewer.")
    size = int(np.maximum(checked, np.minimum(labels.counts, max(wanted.values(), default=0))).sum())
    most = sorted(wanted, key=lambda code: -wanted[code])[:NAMED_NEEDS]
    return Message(
        "classes_not_proved" if others_pass else "not_proved",
        " ".join(parts),
        q=q,
        how=proof.how,
        checked=proof.checked,
        unanswered=proof.unanswered,
        classes=labels.mention(needed),
        hopeless=labels.mention(hopeless),
        needs=", ".join(f"{wanted[code]:,} for {labels.mention([code])} (it has {checked[code]:,})" for code in most),
        size=size,
        budget=min(_round_up(2 * size + 1), len(labels.codes)),
    )


def too_few_for_classes(counts: Ints, drawn: Ints) -> Message | None:
    """For a sample that cannot prove every class even if it finds no wrong label. Both arrays go by class."""
    q, classes = USUAL.q, np.count_nonzero(counts)
    fewest, sure = round(1 / q - 1), math.ceil(math.log((1 - USUAL.confidence) / classes, 1 - q))
    if not (short := np.count_nonzero(drawn < np.minimum(counts, fewest))):
        return None
    text = (
        "The sample is too small for {short:,} of the {classes:,} classes. To pass at q = {q:g}, a class needs at "
        "least {fewest} answers with no wrong label, which takes {option.size:{size}}. For "
        "{option.guarantee:confident} it needs at least {sure}, which takes {option.size:{sure_size}}."
    )
    size, sure_size = (int(np.maximum(drawn, np.minimum(counts, each)).sum()) for each in (fewest, sure))
    fields = {"short": short, "classes": classes, "fewest": fewest, "sure": sure, "size": size, "sure_size": sure_size}
    return Message("too_few_for_classes", text, q=q, **fields)


def _likely_share(wrong: Ints, checked: Ints, q: float) -> Floats:
    """A few answers say little, so their share is pulled toward q / 2."""
    return (wrong + 0.5) / (checked + 1 / q)


def _rows_to_pass(share: Floats, q: float, level: float | None) -> Floats:
    """The usual power calculation, for a test at `level` that a share is under q. None is for the conformal rule."""
    allowance = np.sqrt(q - share) if level is None else -ndtri(level) * math.sqrt(q)
    rows: Floats = ((allowance + ndtri(POWER) * np.sqrt(share)) / (q - share)) ** 2
    return rows


def _round_up(count: float) -> int:
    unit = 10 ** max(int(math.log10(count)) - 1, 1)
    return int(math.ceil(count / unit) * unit)
