"""The estimates of a selection, made to follow the answers and to agree with each other.

All come from one table: how many unanswered rows of each given label are wrong, in the list and outside it.
"""

from dataclasses import dataclass, replace

import numpy as np

from spr_cli.answers.sample import Answered, Sample
from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import Labels
from spr_cli.ranking.decision import Decision, Scores
from spr_cli.ranking.noise.matrix import NoiseMatrix

BORROWED_ROWS = 1.0  # each class counts so many rows like the whole sample's, so that one answer cannot decide it
TINY = 1e-12


@dataclass(frozen=True)
class Figures:
    """What a decision has no place for."""

    doubt: Floats  # of each row; the estimates are its means over all rows, a class, or the list
    by_label: NoiseMatrix  # turned round: entry (j, l) is the share of the rows labelled j whose true class is l
    interval: tuple[float, float] | None  # on the share of wrong labels; None without a sample
    class_intervals: Floats | None  # likewise: given classes by 2


def follow_answers(
    own: Scores, taught: Decision, labels: Labels, answered: Answered, sample: Sample | None, confidence: float
) -> tuple[Decision, Figures | None]:
    """`own` are the method's scores, which never saw an answer, so the sample shows their errors fairly."""
    scores, cut = taught
    if scores.p_clean is None or scores.undecided.all():
        return taught, None
    is_open = np.ones(len(labels.codes), bool)
    is_open[answered.rows] = False
    doubt, known = _doubt(scores), _sums(labels, answered.rows, ~answered.right)
    doubt[answered.rows] = ~answered.right
    open_rows, listed = labels.count(is_open), labels.count(is_open & cut.selected)
    wrong = modelled = _sums(labels, is_open, doubt[is_open])
    if sample:
        guess = estimated_wrong(_doubt(own), labels, answered, sample) - known
        wrong = shared_out(guess.sum(), guess, 0, open_rows)

    cells = [(is_open, wrong)]
    if cut.estimated_fsr is not None and cut.selected.any():
        kept = labels.count(cut.selected)
        if sample and cut.class_fsr is not None:  # each class was tested, and has its estimate from that
            in_list = np.minimum(np.nan_to_num(cut.class_fsr) * kept, listed)
        else:
            part = _sums(labels, is_open & cut.selected, doubt[is_open & cut.selected])
            part = _moved(part, 0, listed, modelled, wrong, 0, open_rows)
            total = cut.estimated_fsr * kept.sum()
            in_list = shared_out(total, part, np.maximum(wrong - open_rows + listed, 0), np.minimum(wrong, listed))
            in_list = shared_out(total, in_list, 0, listed)  # in case it is more than the classes were thought to have
        wrong = wrong.clip(in_list, in_list + open_rows - listed)
        cells = [(is_open & cut.selected, in_list), (is_open & ~cut.selected, wrong - in_list)]
        cut = replace(cut, class_fsr=in_list / np.where(kept, kept, np.nan))
    for rows, totals in cells:
        codes, old = labels.codes[rows], doubt[rows]
        # The move is linear, so where it takes a doubt of 0 and of 1 in a class settles all its rows.
        at_0, at_1 = _moved(np.array([[0.0], [1.0]]), 0, 1, _sums(labels, rows, old), totals, 0, labels.count(rows))
        doubt[rows] = at_0[codes] + (at_1 - at_0)[codes] * old

    spoken_for = labels.counts if sample else labels.count(~scores.undecided)
    rates = (known + wrong) / np.where(spoken_for, labels.counts, np.nan)
    rate = float((known + wrong).sum() / len(is_open))
    figures = Figures(doubt, _by_label(own, labels, answered, sample, wrong), None, None)
    if sample:
        (low, high), each = noise_intervals(labels, answered, sample, confidence)
        each = np.c_[np.fmin(each[:, 0], rates), np.fmax(each[:, 1], rates)]
        figures = replace(figures, interval=(min(low, rate), max(high, rate)), class_intervals=each)
    return Decision(replace(scores, noise_rate=rate, class_noise_rates=rates), cut), figures


def estimated_wrong(doubt: Floats, labels: Labels, answered: Answered, sample: Sample) -> Floats:
    """Each class's wrong labels, by the difference estimator: the model's count, plus its errors on the sample.

    Trusted rows within the pool add nothing, since the sample stands for them too, and they were not drawn at random.
    """
    drawn, pool = _drawn(answered), _pool(labels, sample)
    sizes, checked = labels.count(pool), _sums(labels, drawn.rows)
    errors = ~drawn.right - doubt[drawn.rows]
    weights = _weights(sizes, checked, sample)[labels.codes[drawn.rows]]
    usual = errors @ weights / max(weights.sum(), TINY)
    mean_error = (_sums(labels, drawn.rows, errors) + BORROWED_ROWS * usual) / (checked + BORROWED_ROWS)
    seen = np.isin(answered.rows, drawn.rows) | ~pool[answered.rows]
    settled = doubt.copy()
    settled[answered.rows[seen]] = ~answered.right[seen]
    return _sums(labels, slice(None), settled) + (sizes - checked) * mean_error


def noise_intervals(
    labels: Labels, answered: Answered, sample: Sample, confidence: float
) -> tuple[tuple[float, float], Floats]:
    """For all rows, and for each class. They rest on the answers alone, and a blank one may be either right or wrong.

    These are Clopper-Pearson intervals. Rows of unequal weight count as Kish's effective number of rows.
    """
    from scipy.special import betaincinv

    tail = (1 - confidence) * sample.risk / 2

    def ends(least: Floats, most: Floats, rows: Floats) -> Floats:
        low = np.where(least > 0, betaincinv(np.maximum(least, TINY), rows - least + 1, tail), 0)
        high = np.where(rows - most > TINY, betaincinv(most + 1, np.maximum(rows - most, TINY), 1 - tail), 1)
        return np.stack([low, high], axis=-1)

    def settled(rows: Mask) -> Floats:
        """The fewest and the most wrong labels that the answers leave possible among these rows of each class."""
        some = answered.part(np.flatnonzero(rows[answered.rows]))
        right, wrong = (_sums(labels, some.rows, said) for said in (some.right, ~some.right))
        return np.column_stack([wrong, labels.count(rows) - right])

    drawn, pool = _drawn(answered), _pool(labels, sample)
    sizes, checked = labels.count(pool), _sums(labels, sample.rows)
    least, most = _sums(labels, drawn.rows, ~drawn.right), checked - _sums(labels, drawn.rows, drawn.right)
    within, outside = settled(pool), settled(~pool)
    each = (sizes[:, None] * ends(least, most, checked)).clip(within[:, :1], within[:, 1:]) + outside

    weights, reached = _weights(sizes, checked, sample), (checked > 0) | (not sample.per_class)
    weights = weights * (weights @ checked) / np.maximum(weights**2 @ checked, TINY)
    whole = sizes[reached].sum() * ends(weights @ least, weights @ most, weights @ checked)
    whole = whole.clip(*within[reached].sum(axis=0)) + within[~reached].sum(axis=0) + outside.sum(axis=0)
    low, high = (whole / len(pool)).tolist()
    return (low, high), each / np.maximum(labels.counts, 1)[:, None]


def shared_out(total: float, guess: Floats, low: Floats | Ints | int, high: Floats | Ints) -> Floats:
    """Values like `guess`, each between its limits, whose sum is as near to `total` as those allow."""
    guess = guess.clip(low, high)
    return _moved(guess, low, high, guess.sum(), total, float(np.sum(low)), high.sum())


def _moved(
    part: Floats,
    low: Floats | Ints | int,
    high: Floats | Ints | int,
    old: Floats | float,
    new: Floats | float,
    lowest: Floats | float,
    highest: Floats | Ints | float,
) -> Floats:
    """A sum has gone from `old` to `new`, part of the way to a limit. Its part goes as far towards its own."""
    down = np.clip((old - new) / np.maximum(old - lowest, TINY), 0, 1)
    up = np.clip((new - old) / np.maximum(highest - old, TINY), 0, 1)
    return np.asarray(part - down * (part - low) + up * (high - part))


def _by_label(own: Scores, labels: Labels, answered: Answered, sample: Sample | None, wrong: Floats) -> NoiseMatrix:
    """Each class's `wrong` unanswered rows go to the true classes, by the difference estimator on the suggestions."""
    codes, classes, counts = labels.codes, labels.classes, np.maximum(labels.counts, 1)
    suggested = codes if own.suggested is None else own.suggested
    guessed = np.flatnonzero((suggested != codes) & (suggested >= 0) & ~own.undecided)
    faults = answered.part(np.flatnonzero(~answered.right))
    # An answer that names none of the classes gets the place after them, and is left out of the matrix.
    truth = np.where((faults.truth >= 0) & (faults.truth < classes), faults.truth, classes)
    rows = np.r_[faults.rows, guessed]
    keys = codes[rows].astype(np.int64) * (classes + 1) + np.r_[truth, suggested[guessed]]
    pairs, place = np.unique(keys, return_inverse=True)
    given, true = np.divmod(pairs, classes + 1)

    is_answer = np.arange(len(rows)) < len(faults.rows)
    weight = 1.0 * ~np.isin(rows, answered.rows)
    if sample:
        drawn = _drawn(answered).rows
        unanswered = labels.counts - _sums(labels, answered.rows)
        stands_for = (unanswered / (_sums(labels, drawn) + BORROWED_ROWS))[codes[rows]]
        weight += np.isin(rows, drawn) * np.where(is_answer, stands_for, -stands_for)
    guess = np.bincount(place, weight, len(pairs)).clip(0)
    # Wrong labels that no pair accounts for are spread over the other classes by their sizes.
    accounted = np.bincount(given, guess, classes)
    guess = guess * (wrong / np.maximum(accounted, wrong + TINY))[given]
    spread = np.maximum(wrong - accounted, 0) / counts / np.maximum(len(codes) - labels.counts, 1)
    shares, named = (np.bincount(place, is_answer, len(pairs)) + guess) / counts[given], true < classes
    right = 1 - (_sums(labels, faults.rows) + wrong) / counts
    sizes = labels.counts.astype(np.float64)
    return NoiseMatrix(sizes / len(codes), right, spread, given[named], true[named], shares[named], sizes)


def _doubt(scores: Scores) -> Floats:
    """The chance that each label is wrong. A row that has none is taken to be like the others."""
    if scores.p_clean is None or scores.undecided.all():
        return np.full(len(scores.undecided), 0.5)
    doubt = 1 - scores.p_clean.astype(np.float64)
    return np.where(scores.undecided, doubt[~scores.undecided].mean(), doubt)


def _drawn(answered: Answered) -> Answered:
    return answered.part(np.flatnonzero(~answered.trusted))


def _pool(labels: Labels, sample: Sample) -> Mask:
    pool = np.ones(len(labels.codes), bool)
    pool[sample.outside] = False
    return pool


def _weights(sizes: Ints, checked: Floats, sample: Sample) -> Floats:
    """Of a sampled row of each class."""
    return sizes / np.maximum(checked, 1) if sample.per_class else np.ones(len(sizes))


def _sums(labels: Labels, rows: Ints | Mask | slice, values: Floats | Mask | None = None) -> Floats:
    """By given class: the number of these rows, or the sum of their values."""
    return np.bincount(labels.codes[rows], values, labels.classes).astype(np.float64)
