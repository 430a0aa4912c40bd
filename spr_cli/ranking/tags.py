"""The chance that a row's whole set of tags is right.

A row truly has tag k with the chance p = σ(a s + b), where s is its score out of fold. The labeller misses a true tag
at one rate, and adds a false one at another. docs/method.md has the reasons.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.errors import NothingSelected
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, take
from spr_cli.core.runtime.passes import Runner
from spr_cli.core.tags import TagSets
from spr_cli.neighbours.groups import Groups
from spr_cli.ranking.constants import ALPHA, EXTRA_PULL, MISSING_PULL, SLOPE_SPREAD, WEAK_TAGS
from spr_cli.ranking.out_of_fold import STRATA, Design, Linear, Sample

FAULTS = 3  # kept for each row
BINS, REACH = 96, 4.8  # of asinh(score), where a score's variance is 1
ROUNDS = 60
SIZES = 12  # larger sets count as this size
SIZED_VALUES = 1 << 21
SUREST = 30.0  # log-odds


@dataclass(frozen=True)
class TagScores:
    """With a refusal, every chance and estimate is NaN."""

    p_clean: Floats
    fault_tags: Ints  # rows by FAULTS (or all tags), likeliest first: extra if the row has the tag, else missing
    fault_chances: Floats
    tag_rows: Ints  # for each tag, the rows that were given it
    missing: Floats  # the estimated number of rows that lack it, and should have it
    extra: Floats  # and that have it, and should not
    refusal: Message | None = None
    warnings: tuple[Message, ...] = ()
    details: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class TagNoise:
    """For each tag: a and b, and the chances that it is missed where true, and added where false."""

    slope: Floats
    bias: Floats
    missed: Floats
    added: Floats

    @classmethod
    def fit(cls, scores: Floats, rows: Floats, given: Floats) -> tuple["TagNoise", float]:
        """By EM, from tags by bins: the mean score, the rows, and those with the tag. Also the log-loss explained."""
        total, tagged = rows.sum(axis=1), given.sum(axis=1)
        share = (tagged + 0.5) / (total + 1)
        slope, bias = np.zeros(len(rows)), np.log(share / (1 - share))
        missed, added, usual = np.full(len(rows), 0.1), 0.1 * share, 1.0
        parts = np.array([share, np.full(len(rows), share.mean())]) / 20  # extra tags by popularity, and at random
        for _ in range(ROUNDS):
            p = _sigmoid(slope[:, None] * scores + bias[:, None])
            seen = added[:, None] + (1 - missed - added)[:, None] * p
            kept, lost = given * p * (1 - missed[:, None]) / seen, (rows - given) * p * missed[:, None] / (1 - seen)
            true, lost, extra = (kept + lost).sum(axis=1), lost.sum(axis=1), tagged - kept.sum(axis=1)
            # Fisher scoring with the true tags summed out, which takes far fewer rounds than EM.
            change = (1 - missed - added)[:, None] * p * (1 - p)
            excess, weight = (change / (seen * (1 - seen)) * each for each in (given - rows * seen, rows * change))
            aa, ab, bb = ((weight * scores**power).sum(axis=1) for power in (2, 1, 0))
            aa, bb = aa + SLOPE_SPREAD**-2, bb + 0.25
            da, db = (excess * scores).sum(axis=1) + (usual - slope) / SLOPE_SPREAD**2, excess.sum(axis=1)
            steps = np.array([bb * da - ab * db, aa * db - ab * da]) / (aa * bb - ab**2)
            steps /= np.maximum(np.abs(steps).max(axis=0), 1)
            slope, bias = np.maximum(slope + steps[0], 0), np.clip(bias + steps[1], -SUREST, SUREST)
            usual = float(np.average(slope, weights=1 - SLOPE_SPREAD**-2 / aa + 1e-9))
            missed = (lost + MISSING_PULL * (lost.sum() + 1) / (true.sum() + 10)) / (true + MISSING_PULL)
            untrue = np.maximum(total - true, 1)
            parts *= ((parts / parts.sum(axis=0)) @ extra + 0.5)[:, None] / (parts @ untrue)[:, None]
            added = (extra + EXTRA_PULL) / (untrue + EXTRA_PULL / parts.sum(axis=0))
            missed, added = np.minimum(missed, 0.5), np.minimum(added, 0.4)
        loss = given * np.log(seen) + (rows - given) * np.log1p(-seen)
        blind = tagged * np.log(share) + (total - tagged) * np.log1p(-share)
        return cls(*np.float32([slope, bias, missed, added])), float(1 - loss.sum() / blind.sum())


def _sigmoid(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-logits.clip(-SUREST, SUREST)))


def _products(sets: TagSets, count: int, block: Floats, folds: Ints, codes: Ints) -> Floats:
    """Folds by columns by tags, with a last column for the tags' counts."""
    table, sums = sets.table(codes), np.zeros((count, block.shape[1] + 1, len(sets.names)), np.float32)
    for fold in range(count):
        own = table[rows := np.flatnonzero(folds == fold)].astype(np.float32)
        sums[fold, :-1], sums[fold, -1] = block[rows].T @ own, own.sum(axis=0)
    return sums


def _fit_scores(sample: Sample, sets: TagSets, codes: Ints, runner: Runner) -> Linear:
    """Ridge scores of all tags at once, each with a mean of 0 and a variance near 1."""
    design, tags = Design(sample, runner), len(sets.names)
    work = partial(_products, sets, len(design.sizes))
    sums = runner.with_table(4096).total("Fitting", design.rows, work, sample.folds, codes, width=2 * tags)
    whole = sums.sum(axis=0, dtype=np.float64)
    counts = whole[-1]
    penalty = design.penalty(whole[:-1] - np.outer(design.mean, counts), float(counts @ (1 - counts / len(codes))))
    weights = design.solver(penalty)(whole[:-1] - sums[:, :-1], counts - sums[:, -1]).weights
    scaled = weights.mean(axis=0) / np.where(design.scale, design.scale, 1)[:, None]
    weights /= np.sqrt(np.vecdot(scaled.T, scaled.T @ design.gram).clip(0) / len(codes)) + 1e-12
    # With no intercept, since a rare tag's would show which folds hold it.
    return Linear(design.landmarks, weights, (-design.mean @ weights).astype(np.float32))


def _binned(scorer: Linear, sets: TagSets, shares: Floats, block: Floats, folds: Ints, codes: Ints) -> tuple[Any, ...]:
    """Each bin's sum of scores, rows, and rows with the tag; and how well each row's tags agree with its scores."""
    scores, own = scorer(block, folds), sets.entries(codes)
    bins = ((np.arcsinh(scores) + REACH) * (BINS / (2 * REACH))).clip(0, BINS - 1).astype(np.intp)
    bins += BINS * np.arange(len(shares))
    count = partial(np.bincount, minlength=BINS * len(shares))
    sums = np.array([count(bins.ravel(), scores.ravel()), count(bins.ravel()), count(bins[own])])
    return sums, np.bincount(own[0], scores[own], len(block)) - scores @ shares


def _size_odds(p: Floats, noise: TagNoise, sizes: Ints) -> Floats:
    """The log of how much commoner sets of each size are than independent tags would make them."""
    rng, seen = np.random.default_rng(0), noise.added + (1 - noise.missed - noise.added) * p
    drawn = np.concatenate([(rng.random(p.shape, np.float32) < seen).sum(axis=1) for _ in range(4)])
    found, expected = (np.bincount(np.minimum(each, SIZES), minlength=SIZES + 1) for each in (sizes, drawn))
    return np.log((found + 5) / (expected / 4 + 5))


@dataclass(frozen=True)
class _Judge:
    scorer: Linear
    noise: TagNoise
    size_odds: Floats
    sets: TagSets
    alpha: float

    def logits(self, block: Floats, folds: Ints) -> Floats:
        logits = self.scorer(block, folds)
        logits *= self.noise.slope
        logits += self.noise.bias
        return logits.clip(-SUREST, SUREST, out=logits)

    def __call__(self, block: Floats, folds: Ints, codes: Ints) -> tuple[NDArray[Any], Floats]:
        """A record for each row, and each tag's sum of missing and of extra chances."""
        noise, own = self.noise, self.sets.entries(codes)
        # The odds against each tag's being as it was given: by the features alone, and then knowing the labeller.
        against = np.exp(self.logits(block, folds))
        against[own] = 1 / against[own]
        wrong = against * (noise.missed / (1 - noise.added))
        wrong[own] = against[own] * (noise.added / (1 - noise.missed))[own[1]]
        drawn = np.log1p(against).sum(axis=1, dtype=np.float64)
        sizes = np.minimum(np.bincount(own[0], minlength=len(block)), SIZES)
        drawn = np.log1p(np.expm1(np.minimum(drawn, 600)) * np.exp(-self.size_odds[sizes]))
        found = np.empty(len(block), _record(len(noise.slope)))
        found["p_clean"] = np.exp(
            -(1 - self.alpha) * np.log1p(wrong).sum(axis=1, dtype=np.float64) - self.alpha * drawn
        )
        faults = -np.expm1(-(1 - self.alpha) * np.log1p(wrong) - self.alpha * np.log1p(against))
        extra = np.bincount(own[1], faults[own], len(noise.slope))
        sums, every = np.array([faults.sum(axis=0) - extra, extra]), np.arange(len(block))
        for place in range(found["tags"].shape[1]):
            found["tags"][:, place] = best = faults.argmax(axis=1)
            found["chances"][:, place], faults[every, best] = faults[every, best], -1
        return found, sums


def _record(tags: int) -> np.dtype[Any]:
    width = (min(FAULTS, tags),)
    return np.dtype([("p_clean", "f8"), ("tags", "i4", width), ("chances", "f4", width)])


def score_tags(
    rows: Rows,
    sets: TagSets,
    codes: Ints,
    rng: np.random.Generator,
    runner: Runner,
    groups: Groups | None = None,
    alpha: float = ALPHA,
) -> TagScores:
    """`codes` has each row's set. `alpha` is 0 where a program made the errors, so that hard rows have no more."""
    tags = len(sets.names)
    places, members = sets.entries(np.arange(len(sets)))
    tag_rows = np.bincount(members, np.bincount(codes, minlength=len(sets))[places], tags).astype(np.int64)
    found, sums = np.zeros(len(codes), _record(tags)), np.zeros((2, tags))
    scores = TagScores(found["p_clean"], found["tags"], found["chances"], tag_rows, sums[0], sums[1])
    try:
        strata = (np.bincount(places, members + 1, len(sets)) % STRATA).astype(np.int8)
        sample = Sample.draw(rows, strata[codes], rng, runner, groups)
        judge, explained = _fit(sample, sets, codes[sample.index], runner, alpha)
    except NothingSelected as error:
        found["p_clean"] = found["chances"] = sums[:] = np.nan
        return replace(scores, refusal=error.message)
    placed, start, details = sample.placed(judge), 0, {"sample_rows": len(sample.index), "alpha": alpha}
    del sample  # the pass needs its memory
    for part, more in runner.scan("Judging", *placed, codes, width=4 * tags):
        found[start : (start := start + len(part))] = part
        sums += more
    text = (
        "The features are weak: they explain about {share:.0%} of what there is to know about the tags. The estimates "
        "are rough and good rows are lost; try better features, or check with spr audit."
    )
    warnings = (Message("weak_features", text, share=max(explained, 0)),) * (explained < WEAK_TAGS)
    return replace(scores, warnings=warnings, details=details | {"explained": explained})


def _fit(sample: Sample, sets: TagSets, codes: Ints, runner: Runner, alpha: float) -> tuple[_Judge, float]:
    tags = len(sets.names)
    if not len(members := sets.entries(codes)[1]):
        sample.require_agreement(np.zeros(1))
    scorer, sums, terms = _fit_scores(sample, sets, codes, runner), np.zeros((3, tags * BINS)), []
    work = partial(_binned, scorer, sets, (np.bincount(members, minlength=tags) / len(codes)).astype(np.float32))
    for more, agreement in runner.scan("Fitting", sample.rows, work, sample.folds, codes, width=4 * tags):
        sums += more
        terms.append(agreement)
    sample.require_agreement(np.concatenate(terms))
    totals, rows, given = sums.reshape(3, tags, BINS)
    noise, explained = TagNoise.fit(totals / np.maximum(rows, 1), rows, given)
    judge = _Judge(scorer, noise, np.zeros(SIZES + 1), sets, alpha)
    some = sample.some(SIZED_VALUES // max(tags, sample.rows.shape[1]))
    p = _sigmoid(judge.logits(take(sample.rows, some), sample.folds[some]))
    return replace(judge, size_odds=_size_odds(p, noise, np.diff(sets.starts)[codes[some]])), explained
