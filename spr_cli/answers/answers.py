"""A method's decision, remade with the user's answers: they teach the ranking, are final, and may prove the list."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import bdtrc, expit

from spr_cli.answers.classes import cut_classes
from spr_cli.answers.guarantee import cut_ranking
from spr_cli.answers.proof import Guarantee, Proof
from spr_cli.answers.sample import Answered, Sample
from spr_cli.answers.teaching.rounds import Taught, order_by, teach
from spr_cli.answers.trusted import Trusted
from spr_cli.core.arrays import Mask
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED, Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import Dataset
from spr_cli.ranking.decision import Cut, Decision, Scores

ASSUMPTION = (
    "The checked rows are a uniform random sample of {}, and the answers are right. "
    "Nothing is assumed about how the wrong labels arose."
)
TRUSTED_ASSUMPTION = "The trusted rows were not sought out for being like the sample's wrong ones."
PER_CLASS_IMPLIED = Message(
    "per_class_implied",
    "The sample was drawn class by class, so q is held in each class, as with {option.per_class:True}.",
)
FALSE_ALARM = 0.001
LOOSE_BOUND = 3  # times q


def gather_answers(sample: Sample | None, trusted: Trusted | None, dataset: Dataset) -> Answered:
    """Those for the usable rows, numbered by their place among them.

    A row on both sheets counts as the sample's. Otherwise, copying the sample's errors among the fixes would hide them.
    """
    found: dict[int, tuple[int, bool]] = {}
    index, labels, confirms = dataset.index, dataset.stored_labels, dataset.target.confirms
    if trusted:
        inside = np.isin(trusted.rows, index)
        places = np.searchsorted(index, trusted.rows[inside]).tolist()
        found = {row: (code, True) for row, code in zip(places, trusted.codes[inside].tolist(), strict=True)}
    if sample:
        given = sample.right | sample.wrong
        for row, code in zip(sample.rows[given].tolist(), sample.truth[given].tolist(), strict=True):
            other = found.get(row, (code,))[0]
            if other != code and confirms(labels[index[[row]]], np.array([other, code])).sum() == 1:
                text = "{option.verified} and {option.trusted} differ on whether row {row} is right; settle on one."
                raise InputError.of("answers_conflict", text, row=int(index[row]))
            found[row] = other, False
        found |= {row: (found[row][0], False) for row in sample.rows[~given].tolist() if row in found}
    rows = np.array(sorted(found), np.int64)
    truth, kinds = np.array([found[row] for row in rows.tolist()], np.int32).reshape(-1, 2).T
    return Answered(rows, truth, confirms(labels[index[rows]], truth), kinds.astype(bool))


def with_guarantee(
    rows: Rows,
    labels: Labels,
    ranked: Decision,
    answered: Answered,
    sample: Sample,
    guarantee: Guarantee,
    rng: np.random.Generator,
    runner: Runner,
    late: Sequence[int] = (),
) -> tuple[Decision, Proof]:
    """Replace the method's list by the widest of the taught ranking that the sample proves.

    The answers for the `late` rows may have followed the sample's, so they only settle their own rows, after the cut.
    """
    scores, own = ranked
    everything, answered = answered, answered.part(np.flatnonzero(~(answered.trusted & np.isin(answered.rows, late))))
    if scores.undecided.all():
        text = "The method could not rank the rows, so only the answers do. {reason}"
        warnings = (*scores.warnings, Message("not_ranked", text, reason=own.refusal))
        tied = np.zeros_like(scores.suspicion)
        scores = replace(scores, undecided=~scores.undecided, suspicion=tied, p_clean=None, warnings=warnings)
    taught = teach(rows, labels, scores, answered, rng, runner)
    p_clean = np.where(scores.undecided, np.nan, expit(taught.log_odds))
    confirmed, eligible = np.zeros(len(p_clean), bool), ~scores.undecided
    confirmed[answered.rows[answered.right]] = True
    eligible[answered.rows] = eligible[sample.rows] = eligible[sample.outside] = False
    order = taught.order()
    stops, allowed = (chance >= guarantee.min_confidence for chance in (expit(taught.score), p_clean))
    stops[answered.rows[answered.right | answered.trusted]] = False
    test = partial(cut_classes, labels) if guarantee.per_class or sample.per_class else cut_ranking
    cut, proof = test(order[~scores.undecided[order]], sample, guarantee, confirmed, eligible, stops, allowed)
    answered = everything
    cut.selected[answered.rows] = answered.right & (cut.refusal is None)

    # The suspects keep the order that was tested. Ranked by p_clean, they would lead a review to the rows most like
    # the sample's hidden errors, and its fixes would then give those away.
    suspicion = np.empty(len(p_clean))
    suspicion[order] = np.linspace(0, 1, len(p_clean), endpoint=False)
    suspicion[cut.selected] -= 1
    scores = replace(scores, suspicion=suspicion, p_clean=p_clean)
    assumption = ASSUMPTION.format("each class" if proof.per_class else "all labelled rows")
    implied = [PER_CLASS_IMPLIED] * (proof.per_class and not guarantee.per_class)
    cut = replace(
        cut,
        assumption=f"{assumption} {TRUSTED_ASSUMPTION}" if answered.trusted.any() else assumption,
        curve=own.curve,
        warnings=(*implied, *cut.warnings, *_loosely_bounded(proof, guarantee.q)),
        details={name: value for name, value in own.details.items() if not name.startswith(("level", "threshold"))},
    )
    return Decision(_finished(scores, cut.selected, labels, answered, taught), cut), proof


def _loosely_bounded(proof: Proof, q: float) -> Iterator[Message]:
    """Where most samples would be refused, the rare list that passes can be far over q."""
    if (proof.upper_bound or 0) > min(LOOSE_BOUND * q, (1 + q) / 2):
        text = (
            "q holds on average, but the sample says little about this list: {bound}. More answers would tighten that."
        )
        yield Message("loose_bound", text, bound=proof.bound)


def with_trusted(
    rows: Rows,
    labels: Labels,
    ranked: Decision,
    answered: Answered,
    per_class: bool,
    rng: np.random.Generator,
    runner: Runner,
) -> Decision:
    """Rows that were not drawn at random say which labels are wrong, but not how many.

    So the unanswered rows trade places: each takes the p_clean and the verdict of its new rank.
    """
    scores, cut = ranked
    if not len(answered.rows) or scores.undecided.all():
        return ranked
    taught = teach(rows, labels, scores, answered, rng, runner)
    others = np.setdiff1d(np.flatnonzero(~scores.undecided), answered.rows, assume_unique=True)
    group = [labels.codes[others]] if per_class else []
    source = np.arange(len(labels.codes))
    source[others[order_by(*group, -taught.log_odds[others])]] = others[
        order_by(*group, ~cut.selected[others], scores.suspicion[others])
    ]
    selected = cut.selected[source]
    selected[answered.rows] = answered.right & (cut.refusal is None)
    traded = None if scores.p_clean is None else scores.p_clean[source]
    after = _finished(
        replace(scores, suspicion=scores.suspicion[source], p_clean=traded), selected, labels, answered, taught
    )
    listed = replace(cut, selected=selected, warnings=(*cut.warnings, *_contradicted(cut, answered)))
    if scores.p_clean is None or after.p_clean is None:
        return Decision(after, listed)
    # The estimate loses the doubt about the answered rows.
    doubt, fsr = 1 - np.nan_to_num(scores.p_clean[answered.rows], nan=1), None
    if cut.estimated_fsr is not None and selected.any():
        wrong = cut.estimated_fsr * cut.selected.sum() - doubt @ cut.selected[answered.rows]
        fsr = max(float(wrong), 0) / int(selected.sum())
    return Decision(after, replace(listed, estimated_fsr=fsr, class_fsr=None))


def _contradicted(cut: Cut, answered: Answered) -> Iterator[Message]:
    kept = cut.selected[answered.rows]
    total, wrong = int(kept.sum()), int((kept & ~answered.right).sum())
    if cut.estimated_fsr is not None and wrong and bdtrc(wrong - 1, total, cut.estimated_fsr) < FALSE_ALARM:
        text = (
            "{wrong:,} of the {total:,} trusted rows that the method would have kept are wrong. If they are typical, "
            "the list is worse than estimated; only a random sample, given as {option.verified}, can tell."
        )
        yield Message("trusted_contradict", text, wrong=wrong, total=total)


def _finished(scores: Scores, selected: Mask, labels: Labels, answered: Answered, taught: Taught) -> Scores:
    """Add the taught suggestions, and put the answers in place of every guess about their rows."""
    chance = expit(taught.log_odds) if scores.p_clean is None else scores.p_clean
    doubted = ~selected if scores.p_clean is None else chance < 0.5
    # A class that only the answers suggest must be likelier than the label, going by how often such guesses were right.
    doubted &= (taught.other_class == scores.suggested) | ((1 - chance) * taught.hit_rate > chance)
    suggested = np.where(doubted & (taught.other_class != UNLABELLED), taught.other_class, labels.codes)
    suggested[answered.rows] = answered.truth
    suggested[(suggested < 0) | (suggested >= labels.classes)] = UNLABELLED
    undecided, suspicion = scores.undecided.copy(), scores.suspicion.astype(np.float64)
    undecided[answered.rows] = False
    suspicion[answered.rows] = np.where(answered.right, suspicion.min() - 1, suspicion.max() + 1)
    scores = replace(scores, suggested=suggested, undecided=undecided, suspicion=suspicion)
    if answered.trusted.any():
        counts = {"rows": int(answered.trusted.sum()), "wrong": int((answered.trusted & ~answered.right).sum())}
        scores = replace(scores, details={**scores.details, "trusted": counts})
    if scores.p_clean is not None:
        scores.p_clean[answered.rows] = answered.right
    return scores
