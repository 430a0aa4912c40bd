"""The chance that a row's number is within the tolerance of the true one.

The true value is logistic about an expected one, with a spread that varies by row. The given value is the true one,
or that of any other row, or wild. docs/method.md has the reasons.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.errors import NothingSelected
from spr_cli.core.linear.thin import thin_product
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.groups import Groups
from spr_cli.ranking.constants import ALPHA, MOST_WRONG, UNFORESEEN, WEAK_NUMBERS, WILD
from spr_cli.ranking.out_of_fold import STRATA, Design, Linear, Sample

MIXTURE_ROWS, ROUNDS = 1 << 13, 30
REFITS = 3  # at each of two penalties
QUANTILES = 256
DEVIATION = np.pi / np.sqrt(3)  # of the standard logistic law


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

    centre: float
    unit: float
    knee: float = 0  # if positive, they are logarithms beyond this size, and linear within it

    @classmethod
    def fit(cls, values: Floats, knee: float = 0) -> "Scale":
        bent = cls(0, 1, knee)(values)
        sizes = np.abs(bent - (centre := float(np.median(bent))))
        return cls(centre, 1.5 * float(np.median(sizes[sizes > 0])), knee)

    def __call__(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scaled = ((np.arcsinh(values / self.knee) if self.knee else values) - self.centre) / self.unit
        return np.clip(scaled, -1e12, 1e12)

    def back(self, scaled: Floats) -> Floats:
        bent = scaled * self.unit + self.centre
        return self.knee * np.sinh(bent.clip(-600, 600)) if self.knee else bent

    def log_slope(self, values: Floats) -> float:
        """Its mean makes likelihoods on different scales comparable."""
        return -float(np.log(self.unit) + (np.log(np.hypot(values, self.knee)).mean() if self.knee else 0))


@dataclass(frozen=True)
class Mixture:
    """The law of a scaled value, given a row's fits: one of the value, and one of the size of its residual."""

    line: Floats  # the expected value is a line in the first fit, which wrong values flatten
    widths: Floats  # the log of the spread is linear in `_terms`
    limits: Floats  # the least and the most of each fit that counts for the spread
    least: float  # spread
    shares: Floats  # of values that are true, another row's, and wild
    reach: float  # of the wild ones, which are Cauchy about the expected value
    grid: Floats
    density: Floats  # of all values, on the grid
    likelihood: float = -np.inf  # the mean of its log

    def _terms(self, fits: Floats) -> Floats:
        value, size = np.moveaxis((fits.clip(*self.limits) - self.limits.mean(0)) / np.ptp(self.limits, axis=0), -1, 0)
        return np.stack([np.ones_like(value), value, value**2, size], axis=-1)

    def law(self, fits: Floats) -> tuple[Floats, Floats]:
        """The true value's centre and scale."""
        return self.line[0] + self.line[1] * fits[..., 0], np.maximum(
            np.exp(self._terms(fits) @ self.widths), self.least
        )

    def parts(self, values: Floats, centre: Floats, scale: Floats, usual: Floats) -> Floats:
        """Each source's share times its density."""
        tail = np.exp(-np.minimum(np.abs(values - centre) / scale, 600))
        wild = 1 / (np.pi * self.reach * (1 + ((values - centre) / self.reach) ** 2))
        return np.stack(
            [self.shares[0] * tail / (scale * (1 + tail) ** 2), self.shares[1] * usual, self.shares[2] * wild]
        )

    def usual(self, values: Floats) -> Floats:
        return np.interp(values, self.grid, self.density, 0, 0)

    def trust(self, values: Floats, centre: Floats, scale: Floats) -> Floats:
        """The chance that a value is the true one."""
        parts = self.parts(values, centre, scale, np.broadcast_to(self.usual(values), centre.shape))
        return np.asarray(parts[0] / parts.sum(axis=0))

    @classmethod
    def fit(cls, values: Floats, fits: Floats) -> "Mixture":
        """By EM, with one step of Fisher scoring in each round."""
        distinct, limits = np.unique(values), np.quantile(fits, [0.01, 0.99], axis=0) + np.array([[-1e-3], [1e-3]])
        # Ratings, or a value that half the rows have, must not draw the spread to 0.
        least = max(float(np.median(np.diff(distinct))) / 4 if len(distinct) > 1 else 0, 1e-3)
        start = max(float(np.median(np.abs(values - fits[:, 0]))), least)
        points, width = np.quantile(values, (np.arange(QUANTILES) + 0.5) / QUANTILES), max(start / 2, least)
        grid = np.unique(np.r_[points, points - 3 * width, points + 3 * width, points - 9 * width, points + 9 * width])
        tails = np.exp(-np.minimum(np.abs(grid[:, None] - points) / width, 600))
        density = (tails / (1 + tails) ** 2).mean(axis=1) / width
        widths, shares = np.array([np.log(start), 0, 0, 0]), np.array([0.85, 0.1, 0.05])
        model = cls(np.array([0.0, 1]), widths, limits, least, shares, WILD * start, grid, density)
        terms, usual, lines = model._terms(fits), model.usual(values), np.c_[np.ones(len(values)), fits[:, 0]]
        for _ in range(ROUNDS):
            centre, scale = model.law(fits)
            parts = model.parts(values, centre, scale, usual)
            true, _, wild = chances = parts / (total := parts.sum(axis=0))
            pull = np.tanh((off := (values - centre) / scale) / 2)
            line = model.line + _step(lines / scale[:, None], true / 3, true * pull, np.array([0, 1]) - model.line, 4)
            free = true * (off * pull - 1) * ((scale > least) | (off * pull > 1))
            widths = model.widths + _step(terms, 1.43 * true, free, -model.widths * [0, 1, 1, 1], 2).clip(-1, 1)
            shares = (chances.sum(axis=1) + 1) / (len(values) + 3)
            shares[1:] *= min(1, MOST_WRONG / shares[1:].sum())
            shares[0] = 1 - shares[1:].sum()
            squares = (values - centre) ** 2
            reach = model.reach * np.sqrt((wild @ (2 * squares / (model.reach**2 + squares)) + 1) / (wild.sum() + 1))
            reach, likelihood = max(float(reach), WILD * float(np.median(scale))), float(np.log(total).mean())
            model = replace(model, line=line, widths=widths, shares=shares, reach=reach, likelihood=likelihood)
        return model


def _step(terms: Floats, weights: Floats, slopes: Floats, to_prior: Floats, precision: float) -> Floats:
    curvature = (terms.T * weights) @ terms + precision * np.eye(terms.shape[1])
    return np.linalg.solve(curvature, slopes @ terms + precision * to_prior)


def _products(block: Floats, targets: Floats) -> Floats:
    return (targets.reshape(len(block), -1).astype(np.float32).T @ block).astype(np.float64)


@dataclass(frozen=True)
class _Fitting:
    """Fits are rows by folds by targets, since each fold's model must weigh the rows without its own fold's values."""

    sample: Sample
    design: Design
    runner: Runner

    def solver(self, target: Floats) -> Callable[[Floats, Floats], Linear]:
        products = self.runner.total("Fitting", self.design.rows, _products, target := target - target.mean())
        return self.design.solver(self.design.penalty(products.T, float(target @ target)))

    def ridge(self, solve: Callable[[Floats, Floats], Linear], targets: Floats) -> tuple[Linear, Floats]:
        design, count = self.design, len(self.design.sizes)
        targets = targets * (self.sample.folds[:, None] != np.arange(count))[:, :, None]
        products = self.runner.total("Fitting", design.rows, _products, targets).reshape(count, targets.shape[2], -1)
        linear = solve(products.transpose(0, 2, 1), targets.sum(axis=0))
        work = partial(thin_product, matrix=np.concatenate(list(linear.weights), axis=1))
        return linear, self.runner.gather("Fitting", design.rows, work).reshape(targets.shape) + linear.bias

    def own(self, fits: Floats) -> Floats:
        return fits[np.arange(len(fits)), self.sample.folds]

    def mixture(self, values: Floats, fits: Floats) -> Mixture:
        some = self.sample.some(MIXTURE_ROWS)
        return Mixture.fit(values[some], self.own(fits)[some].astype(np.float64))

    def robust(self, values: Floats, solve: Callable[[Floats, Floats], Linear], fits: Floats) -> tuple[Linear, Mixture]:
        """Each refit moves the fit by the residuals that it trusts, so the sums of squares serve them all."""
        for refit in range(2 * REFITS):
            mixture = self.mixture(values, fits)
            centre, scale = mixture.law(fits)
            off, trust = values[:, None] - centre, mixture.trust(values[:, None], centre, scale)
            sizes = np.sqrt(np.abs(off) + mixture.least)
            usual = (trust * sizes).sum(axis=0) / trust.sum(axis=0)
            targets = np.stack([centre + trust * off / max(mixture.shares[0], 0.7), trust * (sizes - usual)], axis=-1)
            solve = self.solver(self.own(targets)[:, 0]) if refit == REFITS else solve
            linear, fits = self.ridge(solve, targets)
        return linear, self.mixture(values, fits)


def _fit(sample: Sample, values: Floats, runner: Runner) -> tuple[Linear, Scale, Mixture]:
    if np.ptp(values) == 0:
        sample.require_agreement(np.zeros(1))
    fitting, scales = _Fitting(sample, Design(sample, runner), runner), [Scale.fit(values)]
    if np.mean(values >= 0) > 0.9 and (values > 0).any():
        scales.append(Scale.fit(values, float(np.quantile(values[values > 0], 0.05))))
    scaled = np.stack([scale(values) for scale in scales], axis=1)
    clipped = scaled.clip(-3, 3)
    fits = fitting.ridge(solve := fitting.solver(clipped[:, 0]), clipped[:, None])[1]
    starts = [np.stack([fits[..., k], 0 * fits[..., k]], axis=-1) for k in range(len(scales))]
    some = values[sample.some(MIXTURE_ROWS)]
    best = max(
        range(len(scales)),
        key=lambda k: fitting.mixture(scaled[:, k], starts[k]).likelihood + scales[k].log_slope(some),
    )
    first = fitting.own(fits)[:, best]
    sample.require_agreement((first - first.mean()) * (clipped[:, best] - clipped[:, best].mean()))
    linear, mixture = fitting.robust(scaled[:, best], solve, starts[best])
    return linear, scales[best], mixture


def within(low: Floats, high: Floats) -> Floats:
    """The chance of a standard logistic value between these. A trace of Cauchy tails keeps it off 0 and 1."""
    far = (np.arctan2(high - low, 1 + high * low)) / np.pi
    return np.asarray((1 - UNFORESEEN) * (np.tanh(high / 2) - np.tanh(low / 2)) / 2 + UNFORESEEN * far)


@dataclass(frozen=True)
class _Judge:
    predict: Callable[[Floats, Ints], Floats]
    scale: Scale
    mixture: Mixture
    tolerance: float
    alpha: float

    def __call__(self, block: Floats, folds: Ints, values: Floats) -> NDArray[Any]:
        centre, width = self.mixture.law(self.predict(block, folds).astype(np.float64))
        low, high = ((self.scale(values + step) - centre) / width for step in (-self.tolerance, self.tolerance))
        sure = self.mixture.trust(self.scale(values), centre, width) * (1 - self.alpha)
        spread = (self.scale.back(centre + DEVIATION * width) - self.scale.back(centre - DEVIATION * width)) / 2
        return np.stack([sure + (1 - sure) * within(low, high), self.scale.back(centre), spread], axis=1)


def score_numbers(
    rows: Rows,
    values: Floats,
    tolerance: float,
    rng: np.random.Generator,
    runner: Runner,
    groups: Groups | None = None,
    alpha: float = ALPHA,
) -> NumberScores:
    """The values are finite. `alpha` is 0 where a program made the errors, so that hard rows have no more."""
    values = np.asarray(values, np.float64)
    edges = np.quantile(values[:: len(values) // MIXTURE_ROWS + 1], np.arange(1, STRATA) / STRATA, method="lower")
    try:
        sample = Sample.draw(rows, np.searchsorted(edges, values), rng, runner, groups)
        predict, scale, mixture = _fit(sample, values[sample.index], runner)
    except NothingSelected as error:
        blank = np.full(len(values), np.nan)
        return NumberScores(blank, blank, blank, error.message)
    placed, some = sample.placed(_Judge(predict, scale, mixture, tolerance, alpha)), sample.index
    del sample  # the pass needs its memory
    p_clean, expected, spread = runner.gather("Judging", *placed, values).T
    usual = float(np.median(spread[some]))
    text = (
        "The features are weak: they predict a value to about ±{spread:.3g}, so an error of {tolerance:g} does not "
        "stand out. The estimates are rough and good rows are lost; try better features, or check with spr audit."
    )
    warnings = (Message("weak_features", text, spread=usual, tolerance=tolerance),) * bool(
        usual > WEAK_NUMBERS * tolerance
    )
    details = {"sample_rows": len(some), "alpha": alpha, "logarithms": bool(scale.knee), "usual_spread": usual}
    return NumberScores(p_clean, expected, spread, None, warnings, details)
