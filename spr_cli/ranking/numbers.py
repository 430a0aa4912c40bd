"""The chance that a row's number is within the tolerance of the true one.

The true value is logistic about an expected one, with a spread that varies by row. The given value is the true one,
or that of any other row, or wild. docs/method.md has the reasons.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.errors import NothingSelected
from spr_cli.core.linear.thin import thin_affine
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.groups import Groups
from spr_cli.ranking.constants import ALPHA, CLIPPED, FINEST, MOST_WRONG, STIFF, UNFORESEEN, WEAK_NUMBERS, WILD
from spr_cli.ranking.out_of_fold import STRATA, Blend, Design, Linear, Sample, require_variety

MIXTURE_ROWS, ROUNDS = 1 << 13, 25
REFITS = 3  # at each of two penalties
QUANTILES = 256
KNOTS = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])  # quantiles of the fit
TREES = {"max_iter": 40, "learning_rate": 0.2}, {"max_iter": 100, "learning_rate": 0.12}  # a trial, and the refit
DEVIATION = np.pi / np.sqrt(3)  # of the standard logistic law
ROUNDING = 1 / np.sqrt(12) / DEVIATION  # the width of the error in rounding to whole numbers


@dataclass(frozen=True)
class NumberScores:
    """With a refusal, all are NaN."""

    p_clean: Floats
    expected: Floats  # the median of the true value, by the features alone
    spread: Floats  # about its standard deviation
    refusal: Message | None = None
    warnings: tuple[Message, ...] = ()
    details: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Scale:
    """The values as the model takes them: about 0, with a spread near 1, and perhaps as logarithms."""

    knee: float  # if positive, they are logarithms beyond this size, and linear within it
    tolerance: float = 0
    gap: float = 0  # between neighbouring values, such as 1 for ratings
    centre: float = 0
    unit: float = 1

    @classmethod
    def fit(cls, values: Floats, knee: float, tolerance: float) -> "Scale":
        bent, gap = np.arcsinh(values / knee) if knee else values, float(np.median(np.diff(np.unique(values))))
        sizes = np.abs(bent - (centre := float(np.median(bent))))
        return cls(knee, tolerance, gap, centre, 1.5 * float(np.median(sizes[sizes > 0])))

    def __call__(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scaled = ((np.arcsinh(values / self.knee) if self.knee else values) - self.centre) / self.unit
        return np.asarray(scaled.clip(-1e12, 1e12))

    def back(self, scaled: Floats) -> Floats:
        bent = scaled * self.unit + self.centre
        return self.knee * np.sinh(bent.clip(-300, 300)) if self.knee else bent

    def step(self, scaled: Floats) -> Floats:
        """What 1 stands for at these places."""
        bent = np.cosh((scaled * self.unit + self.centre).clip(-300, 300)) if self.knee else np.ones_like(scaled)
        return np.asarray((self.knee or 1) * self.unit * bent)

    def least(self, scaled: Floats) -> Floats:
        """Of a width, which ratings, or a value that half the rows have, would otherwise draw to 0."""
        return np.asarray((np.hypot(FINEST * self.tolerance, ROUNDING * self.gap) / self.step(scaled)).clip(1e-4, 1))

    def unrounded(self, centre: Floats, width: Floats) -> Floats:
        """The width without what rounding adds to it (Sheppard's correction)."""
        return np.asarray(np.sqrt(np.maximum(width**2 - (ROUNDING * self.gap / self.step(centre)) ** 2, width**2 / 16)))

    @property
    def reach(self) -> float:
        """How far from a value the unrounded truth may lie, whether or not the truth is rounded as the values are."""
        return min(self.tolerance, ((self.tolerance / self.gap + 1e-6) // 1 + 0.5) * self.gap)


@dataclass(frozen=True)
class Mixture:
    """The law of a scaled value, given a row's two fits: one of the value, and one of the size of its residual."""

    scale: Scale
    knots: Floats  # of the first fit
    centres: Floats  # at the knots, and straight beyond: wrong values flatten the fit, and a floor bends it
    widths: Floats  # their logs at the knots, and then a slope in the second fit
    sizes: Floats  # the least and the most of that
    shares: Floats  # of values that are true, another row's, and wild
    reach: float  # of the wild ones, which are Cauchy about the centre
    grid: Floats
    density: Floats  # of all values, on the grid
    likelihood: float = -np.inf  # the mean of its log, in the values' own unit

    def _size(self, fits: Floats) -> Floats:
        return np.asarray(np.interp(fits[..., 1], self.sizes, [-0.5, 0.5]))

    def law(self, fits: Floats) -> tuple[Floats, Floats]:
        """The centre and the width of the true value's logistic law."""
        centre = _broken_line(fits[..., 0], self.knots, self.centres)
        logs = np.interp(fits[..., 0], self.knots, self.widths[:-1]) + self.widths[-1] * self._size(fits)
        return centre, np.maximum(np.exp(logs), self.scale.least(centre))

    def usual(self, values: Floats) -> Floats:
        return np.asarray(self.shares[1] * np.interp(values, self.grid, self.density, 0, 0))

    def wild(self, off: Floats) -> Floats:
        return np.asarray(self.shares[2] * self.reach / (np.pi * (self.reach**2 + off**2)))

    def trust(self, values: Floats, centre: Floats, width: Floats) -> Floats:
        """The chance that a value is the true one."""
        true = self.shares[0] * _logistic(values - centre, width)
        return np.asarray(true / (true + self.usual(values) + self.wild(values - centre)))

    @classmethod
    def fit(cls, scale: Scale, values: Floats, fits: Floats) -> "Mixture":
        """By EM, with one step of Fisher scoring in each round."""
        knots = np.quantile(fits[:, 0], KNOTS) + 1e-3 * KNOTS
        sizes = np.quantile(fits[:, 1], KNOTS[[0, -1]]) + np.array([-1e-3, 1e-3])
        start = float(np.median(np.maximum(np.abs(values - fits[:, 0]), scale.least(values))))
        points = np.quantile(values, (np.arange(QUANTILES) + 0.5) / QUANTILES, method="lower")
        blur = np.maximum(start / 2, scale.least(points))
        grid = np.unique(points + np.array([[-9], [-3], [0], [3], [9]]) * blur)
        density, shares = _logistic(grid[:, None] - points, blur).mean(axis=1), np.array([0.85, 0.1, 0.05])
        widths, each = np.r_[np.full(len(knots), np.log(start)), 0], np.eye(len(knots))
        model = cls(scale, knots, knots, widths, sizes, shares, WILD * start, grid, density)
        lines = np.stack([_broken_line(fits[:, 0], knots, one) for one in each], axis=1)
        terms = np.stack([*(np.interp(fits[:, 0], knots, one) for one in each), model._size(fits)], axis=1)
        # The priors: a line with a slope near 1, and widths that change slowly.
        slopes, changes = np.diff(each, axis=0) / np.diff(knots)[:, None], np.diff(np.eye(len(widths)), axis=0)
        bends, changes[-1, -2] = np.r_[STIFF * np.diff(slopes, axis=0), slopes], 0
        changes[:-1] *= STIFF
        usual = model.usual(values) / shares[1]
        for _ in range(ROUNDS):
            centre, width = model.law(fits)
            off = values - centre
            parts = np.stack([shares[0] * _logistic(off, width), shares[1] * usual, model.wild(off)])
            true, _, wild = chances = parts / (total := parts.sum(axis=0))
            pull = np.tanh(off / width / 2)
            centres = model.centres + _step(lines / width[:, None], true / 3, true * pull, knots - model.centres, bends)
            wider = off / width * pull - 1
            wider *= (wider > 0) | (width > scale.least(centre))
            widths = model.widths + _step(terms, 1.43 * true, true * wider, -model.widths, changes).clip(-1, 1)
            shares = (chances.sum(axis=1) + 1) / (len(values) + 3)
            shares[1:] *= min(1, MOST_WRONG / shares[1:].sum())
            shares[0] = 1 - shares[1:].sum()
            reach = model.reach * np.sqrt((wild @ (2 * off**2 / (model.reach**2 + off**2)) + 1) / (wild.sum() + 1))
            reach = max(reach, WILD * float(np.median(width)))
            model = replace(model, centres=centres, widths=widths, shares=shares, reach=reach)
        return replace(model, likelihood=float(np.log(total).mean() - np.log(scale.step(values)).mean()))


def _logistic(off: Floats, width: Floats) -> Floats:
    tail = np.exp(-np.minimum(np.abs(off) / width, 600))
    return np.asarray(tail / (width * (1 + tail) ** 2))


def _step(terms: Floats, weights: Floats, slopes: Floats, to_prior: Floats, root: Floats) -> Floats:
    precision = root.T @ root + 1e-3 * np.eye(len(to_prior))
    return np.linalg.solve((terms.T * weights) @ terms + precision, slopes @ terms + precision @ to_prior)


def _broken_line(at: Floats, knots: Floats, heights: Floats) -> Floats:
    first, last = (np.diff(heights) / np.diff(knots))[[0, -1]]
    beyond = at - at.clip(knots[0], knots[-1])
    return np.asarray(np.interp(at, knots, heights) + beyond * np.where(beyond < 0, first, last))


def _products(block: Floats, targets: Floats) -> Floats:
    return np.asarray(targets.reshape(len(block), -1).T @ block, np.float64)


class _Fitting:
    """Fits are rows by folds by targets, since each fold's model must weigh the rows without its own fold's values."""

    def __init__(self, sample: Sample, runner: Runner) -> None:
        self.sample, self.design, self.runner = sample, Design(sample, runner), runner
        self.few = sample.some(MIXTURE_ROWS)

    def choose_penalty(self, target: Floats) -> None:
        target = (target - target.mean()).astype(np.float32)
        products = self.runner.total("Fitting", self.design.rows, _products, target)
        self.solve = self.design.solver(self.design.penalty(products.T, float(target @ target)))

    def ridge(self, targets: Floats) -> tuple[Linear, Floats]:
        design, count = self.design, len(self.design.sizes)
        targets = (targets * (self.sample.folds[:, None] != np.arange(count))[:, :, None]).astype(np.float32)
        products = self.runner.total("Fitting", design.rows, _products, targets).reshape(count, targets.shape[2], -1)
        linear = self.solve(products.transpose(0, 2, 1), targets.sum(axis=0, dtype=np.float64))
        work = partial(thin_affine, matrix=np.concatenate(list(linear.weights), axis=1), bias=linear.bias.ravel())
        return linear, self.runner.gather("Fitting", design.rows, work).reshape(targets.shape)

    def own(self, fits: Floats, rows: Ints) -> Floats:
        return fits[rows, self.sample.folds[rows]].astype(np.float64)

    def start(self, scales: list[Scale], values: Floats) -> tuple[Mixture, Floats]:
        """Least squares on clipped values, on the scale where they are likeliest."""
        scaled = np.stack([scale(values) for scale in scales], axis=1)
        self.choose_penalty(scaled[:, 0].clip(-CLIPPED, CLIPPED))
        both = self.ridge(scaled[:, None].clip(-CLIPPED, CLIPPED))[1]
        starts = []
        for k, scale in enumerate(scales):
            fits = np.stack([both[..., k], 0 * both[..., k]], axis=-1)
            starts.append((Mixture.fit(scale, scaled[self.few, k], self.own(fits, self.few)), fits))
        return max(starts, key=lambda start: start[0].likelihood)

    def robust(self, values: Floats, mixture: Mixture, fits: Floats) -> tuple[Linear, Mixture, Floats]:
        """Each refit moves the fit by the residuals that it trusts, so one table of products serves them all."""
        for refit in range(2 * REFITS):
            centre, width = mixture.law(fits)
            off, trust = values[:, None] - centre, mixture.trust(values[:, None], centre, width)
            sizes = np.sqrt(np.abs(off))
            sizes -= (trust * sizes).sum(axis=0) / trust.sum(axis=0)
            targets = np.stack([centre + trust * off / max(mixture.shares[0], 0.7), trust * sizes], axis=-1)
            if refit == REFITS:
                self.choose_penalty(self.own(targets, np.arange(len(values)))[:, 0])
            linear, fits = self.ridge(targets)
            mixture = Mixture.fit(mixture.scale, values[self.few], self.own(fits, self.few))
        return linear, mixture, fits

    def with_trees(self, values: Floats, linear: Linear, mixture: Mixture, fits: Floats) -> tuple[Blend, Mixture]:
        """Trees fit the clipped values. If that helps, new ones fit the values that the first ones trust."""
        best = Blend(linear), mixture
        if not (forest := self.sample.for_trees()):
            return best
        some, block, folds = forest.places, forest.block, forest.folds
        values, own = values[some], self.own(fits, some)
        few, target, weights = np.searchsorted(some, self.few), values.clip(-CLIPPED, CLIPPED), None
        for settings in TREES:
            trees = forest.grow(target, weights, self.runner, max_leaf_nodes=16, **settings)
            change = np.c_[trees(block, folds) - own[:, 0], np.zeros(len(some))]
            tried = {share: Mixture.fit(mixture.scale, values[few], (own + share * change)[few]) for share in (0.5, 1)}
            if tried[share := max(tried, key=lambda k: tried[k].likelihood)].likelihood <= best[1].likelihood:
                break
            best = Blend(linear, ((0, share, trees),)), tried[share]
            every = np.stack([trees.by_model(block, model) for model in range(len(trees.models))], axis=1)
            law = tried[1].law(np.stack([every, np.zeros_like(every)], axis=-1))
            target, weights = values, tried[1].trust(values[:, None], *law)
        return best


def _fit(sample: Sample, values: Floats, tolerance: float, runner: Runner) -> tuple[Blend, Mixture]:
    require_variety(values)
    fitting, knees = _Fitting(sample, runner), [0.0]
    if np.mean(values >= 0) > 0.9 and (values > 0).any():
        knees.append(max(float(np.quantile(values[values > 0], 0.05)), tolerance))
    mixture, fits = fitting.start([Scale.fit(values, knee, tolerance) for knee in knees], values)
    values = mixture.scale(values)
    predict, mixture = fitting.with_trees(values, *fitting.robust(values, mixture, fits))
    fit = runner.gather("Fitting", sample.rows, predict, sample.folds, width=2 * predict.width)[:, 0]
    fit, values = fit.clip(-CLIPPED, CLIPPED), values.clip(-CLIPPED, CLIPPED)
    sample.require_agreement((fit - fit.mean()) * (values - values.mean()))
    return predict, mixture


def within(low: Floats, high: Floats) -> Floats:
    """The chance of a standard logistic value between these. A trace of Cauchy tails keeps it off 0 and 1."""
    far = (np.arctan2(high - low, 1 + high * low)) / np.pi
    return np.asarray((1 - UNFORESEEN) * (np.tanh(high / 2) - np.tanh(low / 2)) / 2 + UNFORESEEN * far)


def _judge(predict: Blend, mixture: Mixture, block: Floats, folds: Ints, values: Floats) -> Floats:
    """The columns of `NumberScores`."""
    scale, (centre, width) = mixture.scale, mixture.law(predict(block, folds).astype(np.float64))
    sure, narrow = mixture.trust(scale(values), centre, width) * (1 - ALPHA), scale.unrounded(centre, width)
    low, high = ((scale(values + step) - centre) / narrow for step in (-scale.reach, scale.reach))
    spread = (scale.back(centre + DEVIATION * width) - scale.back(centre - DEVIATION * width)) / 2
    return np.stack([sure + (1 - sure) * within(low, high), scale.back(centre), spread], axis=1)


def score_numbers(
    rows: Rows, values: Floats, tolerance: float, rng: np.random.Generator, runner: Runner, groups: Groups | None = None
) -> NumberScores:
    """The values are finite."""
    values = np.asarray(values, np.float64)
    edges = np.quantile(values[:: len(values) // MIXTURE_ROWS + 1], np.arange(1, STRATA) / STRATA, method="lower")
    try:
        sample = Sample.draw(rows, np.searchsorted(edges, values), rng, runner, groups)
        predict, mixture = _fit(sample, values[sample.index], tolerance, runner)
    except NothingSelected as error:
        blank = np.full(len(values), np.nan)
        return NumberScores(blank, blank, blank, error.message)
    placed, some = sample.placed(partial(_judge, predict, mixture)), sample.index
    del sample  # the pass needs its memory
    p_clean, expected, spread = runner.gather("Judging", *placed, values, width=2 * predict.width).T
    is_weak = (usual := float(np.median(spread[some]))) > WEAK_NUMBERS * tolerance
    text = (
        "The features are weak: they predict a value to about ±{spread:.3g}, so an error of {tolerance:g} does not "
        "stand out. The estimates are rough and good rows are lost; try better features, or check with spr audit."
    )
    warnings = (Message("weak_features", text, spread=usual, tolerance=tolerance),) if is_weak else ()
    details = {"sample_rows": len(some), "alpha": ALPHA, "logarithms": bool(mixture.scale.knee), "usual_spread": usual}
    details["share_of_trees"] = sum(share for _, share, _ in predict.trees)
    return NumberScores(p_clean, expected, spread, None, warnings, details)
