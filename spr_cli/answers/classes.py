"""The guarantee in each class: the test of guarantee.py, within each (Mondrian conformal selection).

Given how many of its rows each class has, a sample is uniform within each, whether it was drawn from all rows or class
by class. One order serves them all, so answers teach across classes. docs/method.md has the argument.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spr_cli.answers.advice import DRAW_MORE, rows_needed, unproved_classes
from spr_cli.answers.guarantee import cut_ranking
from spr_cli.answers.proof import Guarantee, Proof, Rung
from spr_cli.answers.sample import Sample
from spr_cli.core.arrays import Ints, Mask
from spr_cli.core.labels import Labels
from spr_cli.ranking.decision import Cut


def cut_classes(
    labels: Labels,
    order: Ints,
    sample: Sample,
    guarantee: Guarantee,
    confirmed: Mask,
    eligible: Mask,
    *more: Mask,
    way_out: str = DRAW_MORE,
) -> tuple[Cut, Proof]:
    """As `cut_ranking`, whose other masks are the `more`. A class that is not proved keeps its confirmed rows."""
    members, orders = (_by_class(labels, rows) for rows in (np.arange(len(confirmed)), order))
    checked = labels.count(np.isin(np.arange(len(confirmed)), sample.rows))
    # All the bounds hold at once. A class with no sample runs no risk, nor does one that is all sample.
    shared = replace(sample, risk=sample.risk / max(int(((checked > 0) & (checked < labels.counts)).sum()), 1))
    alone = replace(guarantee, confidence=1 - (1 - guarantee.confidence) * shared.risk)
    selected, class_fsr = confirmed.copy(), np.where(labels.count(confirmed), 0, np.nan)
    passed, needed = list[Proof](), dict[int, int | None]()
    for code in np.flatnonzero(labels.count(eligible)).tolist():
        index = members[code]
        own = np.searchsorted(index, orders[code]), shared.within(index)
        cut, proof = cut_ranking(*own, guarantee, *(mask[index] for mask in (confirmed, eligible, *more)), advise=False)
        if proof.proved:
            selected[index], class_fsr[code] = cut.selected, proof.proved.estimated_fsr
            passed.append(proof)
        else:
            needed[code] = rows_needed(*own, len(index), alone)
    counts = len(sample.rows), int(sample.wrong.sum()), sample.unanswered
    whole = Proof(guarantee.kind, guarantee.confidence, *counts, None, (), per_class=True)
    if passed or not needed:
        whole = _together(whole, passed, int(selected.sum()))
    advice = unproved_classes(labels, checked, needed, whole, guarantee.q, way_out)
    if not whole.proved:
        return Cut(np.zeros_like(selected), refusal=advice), whole
    warnings = (advice,) if needed else ()
    return Cut(selected, estimated_fsr=whole.proved.estimated_fsr, class_fsr=class_fsr, warnings=warnings), whole


def _by_class(labels: Labels, rows: Ints) -> list[Ints]:
    codes = labels.codes[rows]
    return np.split(rows[np.argsort(codes, kind="stable")], np.bincount(codes, minlength=labels.classes).cumsum()[:-1])


def _together(whole: Proof, passed: Sequence[Proof], size: int) -> Proof:
    """The figures of the whole list. Its wrong rows are all in the classes that passed."""
    rungs = [proof.proved for proof in passed if proof.proved]
    shares = np.array([rung.size for rung in rungs]) / max(size, 1)
    kept, checked, wrong = (sum(getattr(rung, name) for rung in rungs) for name in ("kept", "checked", "wrong"))
    rung = Rung(kept, checked, wrong, size, float(shares @ [rung.estimated_fsr for rung in rungs]))
    bound, removed = float(shares @ [proof.upper_bound or 0 for proof in passed]), sum(x.removed for x in passed)
    added = size - sum(rung.size for rung in rungs) + sum(x.added for x in passed)
    return replace(whole, proved=rung, ladder=(rung,), upper_bound=bound, removed=removed, added=added)
