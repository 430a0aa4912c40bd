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
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, take
from spr_cli.core.runtime.passes import Runner
from spr_cli.core.tags import TagSets
from spr_cli.neighbours.groups import Groups
from spr_cli.ranking.constants import ALPHA, EXTRA_PULL, FAIR_SHARE, MISSING_PULL, NOTABLE_TAGS, SLOPE_SPREAD, WEAK_TAGS
from spr_cli.ranking.out_of_fold import STRATA, Blend, Design, Linear, Sample, require_variety

FAULTS = 3  # kept for each row
BINS, LOWEST, HIGHEST = 128, -5, 13  # of the scores, whose variance is near 1
ROUNDS = 60
SIZES = 12  # larger sets count as this size
SIZED_VALUES = 1 << 21
SUREST = 25.0  # log-odds
STEEPEST = 6.0  # the most that a slope is pulled toward, since that of a flawless tag would grow for ever
TREE_TAGS, TRIAL_TAGS = 12, 3  # each needs its own trees, so only the commonest get them, if one of the first gains
TREES = {"max_iter": 40, "learning_rate": 0.2, "max_leaf_nodes": 8}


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
    explained: Floats  # the share of its entropy that the scores take away

    @classmethod
    def fit(cls, scores: Floats, rows: Floats, given: Floats) -> "TagNoise":
        """By EM, from tags by bins: the mean score, the rows, and those with the tag."""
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
            usual = min(float(np.average(slope, weights=1 - SLOPE_SPREAD**-2 / aa + 1e-9)), STEEPEST)
            missed = (lost + MISSING_PULL * (lost.sum() + 1) / (true.sum() + 10)) / (true + MISSING_PULL)
            untrue = np.maximum(total - true, 1)
            parts *= ((parts / parts.sum(axis=0)) @ extra + 0.5)[:, None] / (parts @ untrue)[:, None]
            added = (extra + EXTRA_PULL) / (untrue + EXTRA_PULL / parts.sum(axis=0))
            missed, added = np.minimum(missed, 0.5), np.minimum(added, 0.4)
        left, blind = (rows * _entropy(p)).sum(axis=1) / total, _entropy((rows * p).sum(axis=1) / total)
        return cls(*np.array([slope, bias, missed, added, 1 - left / blind], np.float32))


def _entropy(p: Floats) -> Floats:
    return np.asarray(-p * np.log(p) - (1 - p) * np.log1p(-p))


def _sigmoid(logits: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-logits.clip(-SUREST, SUREST))))


def _products(sets: TagSets, count: int, block: Floats, folds: Ints, codes: Ints) -> Floats:
    """Folds by columns by tags, with a last column for the tags' counts."""
    table, sums = sets.table(codes), np.zeros((count, block.shape[1] + 1, len(sets.names)), np.float32)
    for fold in range(count):
        own = table[rows := np.flatnonzero(folds == fold)].astype(np.float32)
        sums[fold, :-1], sums[fold, -1] = block[rows].T @ own, own.sum(axis=0)
    return sums


@dataclass(frozen=True)
class _Scorer:
    """Scores with a mean of 0 and a variance near 1. Their tails are bent in, where log-odds grow slowly."""

    predict: Blend
    mean: Floats
    factor: Floats

    @classmethod
    def fit(cls, sample: Sample, sets: TagSets, codes: Ints, runner: Runner) -> "_Scorer":
        design, tags = Design(sample, runner), len(sets.names)
        work = partial(_products, sets, len(design.sizes))
        sums = runner.with_table(4096).total("Fitting", design.rows, work, sample.folds, codes, width=2 * tags)
        whole = sums.sum(axis=0)
        shares = (counts := whole[-1].astype(np.float64)) / len(codes)
        penalty = design.penalty(whole[:-1] - np.outer(design.mean, counts), float(counts @ (1 - shares)))
        weights = design.solver(penalty)(whole[:-1] - sums[:, :-1], counts - sums[:, -1]).weights
        scaled = weights.mean(axis=0).T / np.where(design.scale, design.scale, 1)
        spread = np.sqrt(np.vecdot(scaled, scaled @ design.gram).clip(0) / len(codes))
        # All folds get one intercept, since a rare tag's own would show which folds hold it.
        linear, blended = Linear(design.landmarks, weights, (shares - design.mean @ weights).astype("f4")), []
        if forest := sample.for_trees():
            some, block, folds = forest.places, forest.block, forest.folds
            (places, members), common = sets.entries(codes[some]), np.argsort(-counts)[:TREE_TAGS]
            fits = replace(linear, weights=weights[:, :, common], bias=linear.bias[:, common])(block, folds)
            for tag, fit in zip(common.tolist(), fits.T, strict=True):
                given = np.bincount(places[members == tag], minlength=len(some)).astype(float)
                change = (trees := forest.grow(given, None, runner, **TREES))(block, folds) - fit
                if (share := min(round(4 * float(change @ (given - fit) / (change @ change + 1e-9))) / 4, 1)) > 0.25:
                    blended.append((tag, share, trees))
                    spread[tag] = (fit + share * change).std()
                if not blended and tag in common[TRIAL_TAGS - 1 :]:
                    break
        return cls(Blend(linear, tuple(blended)), shares.astype("f4"), 1 / (spread + 1e-7).astype("f4"))

    def __call__(self, block: Floats, folds: Ints) -> Floats:
        scores = self.predict(block, folds)
        scores -= self.mean
        scores *= self.factor
        bend = np.square(scores) * 0.25
        bend += 1
        scores /= np.sqrt(np.sqrt(bend, out=bend), out=bend)
        return scores


def _binned(scorer: _Scorer, sets: TagSets, block: Floats, folds: Ints, codes: Ints) -> tuple[Floats, Floats]:
    """Each bin's sum of scores, rows, and rows with the tag; and how well each row's tags agree with its scores."""
    scores, own, tags = scorer(block, folds), sets.entries(codes), len(sets.names)
    bins = ((scores - LOWEST) * (BINS / (HIGHEST - LOWEST))).clip(0, BINS - 1).astype(np.intp)
    bins += BINS * np.arange(tags)
    count = partial(np.bincount, minlength=BINS * tags)
    sums = np.array([count(bins.ravel(), scores.ravel()), count(bins.ravel()), count(bins[own])], float)
    return sums, np.bincount(own[0], scores[own], len(block)) - scores @ scorer.mean


def _size_odds(p: Floats, noise: TagNoise, sizes: Ints) -> Floats:
    """How many times rarer the sets of each size are than independent tags would make them."""
    rng, seen = np.random.default_rng(0), noise.added + (1 - noise.missed - noise.added) * p
    drawn = np.concatenate([(rng.random(p.shape, np.float32) < seen).sum(axis=1) for _ in range(4)])
    found, expected = (np.bincount(np.minimum(each, SIZES), minlength=SIZES + 1) for each in (sizes, drawn))
    return ((expected / 4 + 5) / (found + 5)).clip(0.25, 4).astype(np.float32)


@dataclass(frozen=True)
class _Judge:
    scorer: _Scorer
    noise: TagNoise
    size_odds: Floats
    sets: TagSets
    allowance: float  # for errors on hard rows, which no rate can show

    def logits(self, block: Floats, folds: Ints) -> Floats:
        logits = self.scorer(block, folds)
        logits *= self.noise.slope
        logits += self.noise.bias
        return logits.clip(-SUREST, SUREST, out=logits)

    def __call__(self, block: Floats, folds: Ints, codes: Ints) -> tuple[NDArray[Any], Floats]:
        """A record for each row, and each tag's sum of missing and of extra chances."""
        noise, own = self.noise, self.sets.entries(codes)
        logits, sizes = self.logits(block, folds), np.minimum(np.bincount(own[0], minlength=len(block)), SIZES)
        odds = np.exp(logits) * (noise.missed / (1 - noise.added) + self.allowance)  # of each tag's being wrong
        odds[own] = np.exp(-logits[own]) * (noise.added / (1 - noise.missed) + self.allowance)[own[1]]
        odds *= self.size_odds[sizes][:, None]
        found, total = np.empty(len(block), _record(len(noise.slope))), odds.sum(axis=1, dtype=np.float64)
        faults = np.divide(odds, ones := odds + 1, out=odds)
        # Adding 1 rounds tiny odds away, and `log1p` is ten times slower.
        found["p_clean"] = np.exp(-np.where(total < 1e-3, total, np.log(ones, out=ones).sum(axis=1)))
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
    rows: Rows, sets: TagSets, codes: Ints, rng: np.random.Generator, runner: Runner, groups: Groups | None = None
) -> TagScores:
    """`codes` has each row's set."""
    tags = len(sets.names)
    places, members = sets.entries(np.arange(len(sets)))
    tag_rows = np.bincount(members, np.bincount(codes, minlength=len(sets))[places], tags).astype(np.int64)
    found, sums = np.zeros(len(codes), _record(tags)), np.zeros((2, tags))
    scores = TagScores(found["p_clean"], found["tags"], found["chances"], tag_rows, sums[0], sums[1])
    try:
        strata = (np.bincount(places, members + 1, len(sets)) % STRATA).astype(np.int8)
        sample = Sample.draw(rows, strata[codes], rng, runner, groups)
        judge = _fit(sample, sets, codes[sample.index], runner)
    except NothingSelected as error:
        found["p_clean"] = found["chances"] = sums[:] = np.nan
        return replace(scores, refusal=error.message)
    placed, start, details = sample.placed(judge), 0, {"sample_rows": len(sample.index), "alpha": ALPHA}
    del sample  # the pass needs its memory
    for part, more in runner.scan("Judging", *placed, codes, width=4 * tags + 2 * judge.scorer.predict.width):
        found[start : (start := start + len(part))] = part
        sums += more
    return replace(scores, warnings=_weak(judge.noise, tag_rows, sets), details=details)


def _weak(noise: TagNoise, tag_rows: Ints, sets: TagSets) -> tuple[Message, ...]:
    """One such tag is enough: its errors cannot be seen, and each makes a whole row wrong."""
    weak = np.flatnonzero((noise.explained < WEAK_TAGS) & (tag_rows > 0))
    if tag_rows[weak].sum() < NOTABLE_TAGS * tag_rows.sum():
        return ()
    text = (
        "The features say little about these tags: {tags}. Their errors may go unseen, and good rows are lost; try "
        "better features, or check with spr audit."
    )
    named = Labels(tag_rows[:0], sets.names).mention(weak[np.argsort(-tag_rows[weak], kind="stable")].tolist())
    return (Message("weak_features", text, tags=named),)


def _fit(sample: Sample, sets: TagSets, codes: Ints, runner: Runner) -> _Judge:
    tags = len(sets.names)
    require_variety(codes)
    scorer, sums, terms = _Scorer.fit(sample, sets, codes, runner), np.zeros((3, tags * BINS)), []
    work = partial(_binned, scorer, sets)
    width = 6 * tags + 2 * scorer.predict.width
    for more, agreement in runner.scan("Fitting", sample.rows, work, sample.folds, codes, width=width):
        sums += more
        terms.append(agreement)
    sample.require_agreement(np.concatenate(terms))
    totals, rows, given = sums.reshape(3, tags, BINS)
    noise = TagNoise.fit(totals / np.maximum(rows, 1), rows, given)
    # As with classes, a label counts by how far it stands above chance: that of two rows' having the same set.
    chance = (float((counts := np.bincount(codes)) @ (counts - 1)) + 1) / len(codes) ** 2
    # Where sets seldom repeat, a hard row still has one tag in doubt.
    allowance = ALPHA * float(np.clip(chance / (1 - chance) * (1 - FAIR_SHARE) / FAIR_SHARE, 1 / tags, 1))
    judge = _Judge(scorer, noise, np.ones(SIZES + 1), sets, allowance)
    some = sample.some(SIZED_VALUES // max(tags, sample.rows.shape[1]))
    p = _sigmoid(judge.logits(take(sample.rows, some), sample.folds[some]))
    return replace(judge, size_odds=_size_odds(p, noise, np.diff(sets.starts)[codes[some]]))
