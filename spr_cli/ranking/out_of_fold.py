"""Regression out of fold, for tags and numbers: a sample, a ridge fit for each fold, and the pass over all rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.errors import NothingSelected
from spr_cli.core.labels import Labels
from spr_cli.core.linear.sums import Moments
from spr_cli.core.linear.thin import thin_affine
from spr_cli.core.rows import ArrayRows, Rows, Subset, encoding_of, is_mixed, take
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.copies import fold_of
from spr_cli.neighbours.groups import Groups
from spr_cli.ranking.constants import CLIPPED, FEWEST_ROWS, SIGNIFICANT
from spr_cli.ranking.folds import Splitter
from spr_cli.ranking.sample import draw, sample_size
from spr_cli.ranking.scorers.features import MappedRows, mapped_subset
from spr_cli.ranking.scorers.trees import Ordering, one_thread

STRATA = 16  # loose copies are known by sharing a label, so labels are cut into so many classes for that search
LANDMARKS = 64, 768  # fewer are not worth their cost
LANDMARK_TERMS = 2e10  # the multiplications that they may add to a pass
WIDEST = 1024  # with more columns, a linear fit has freedom enough
FEW_COLUMNS = 32  # with more, trees seldom beat a ridge fit, unless the rows are a mixed table
TREE_ROWS, TREE_FOLDS = 1 << 15, 5
PENALTIES = np.geomspace(1e-3, 1e4, 29)  # for columns whose variances add up to about 1


@dataclass(frozen=True)
class Sample:
    """The rows to learn from, one of each set of copies, and the way to the folds of all rows."""

    rows: Rows  # scaled
    index: Ints  # in the input
    folds: Ints
    splitter: Splitter
    whole: Rows
    all_folds: Ints | None  # unless they follow from the rows' keys

    @classmethod
    def draw(
        cls, rows: Rows, strata: Ints, rng: np.random.Generator, runner: Runner, groups: Groups | None
    ) -> "Sample":
        """Raises `NothingSelected` where the rows are too few."""
        present = np.bincount(strata) > 0
        labels = Labels((present.cumsum() - 1).astype(np.int8)[strata], ("",) * int(present.sum()))
        assigned = (drawn := draw(rows, labels, rng, runner, groups)).assigned
        if (distinct := int(assigned.distinct / assigned.splitter.views)) < FEWEST_ROWS:
            text = "There are {rows} different rows, and it takes {least} to judge them: bring more rows."
            raise NothingSelected.of("too_few_rows", text, rows=distinct, least=FEWEST_ROWS)
        share = sample_size(assigned.rows.shape[1], 1) / assigned.distinct if drawn.is_whole else 1
        places = np.flatnonzero(assigned.is_representative & (assigned.sample_priority < share))
        some = mapped_subset(assigned.rows, places)
        some = some if isinstance(some.whole if isinstance(some, Subset) else some, ArrayRows) else runner.hold(some)
        index, all_folds = (places, assigned.folds) if drawn.index is None else (drawn.index[places], None)
        return cls(some, index, assigned.folds[places], assigned.splitter, rows, all_folds)

    def some(self, size: int) -> Ints:
        """Places of at most so many rows, from all through the sample."""
        return np.sort(np.random.default_rng(0).permutation(len(self.index))[:size])

    def for_trees(self) -> "Forest | None":
        """If boosted trees are worth a trial."""
        mixed = is_mixed(self.whole) and self.whole.shape[1] == self.rows.shape[1]
        if self.rows.shape[1] > FEW_COLUMNS and not mixed:
            return None
        some = self.some(TREE_ROWS)
        return Forest(some, take(self.rows, some), self.folds[some], encoding_of(self.whole) if mixed else None)

    def require_agreement(self, terms: Floats) -> None:
        """Each row's term has a mean of 0 or less if the features say nothing of the labels."""
        if not terms.sum() > SIGNIFICANT * np.sqrt(self.splitter.views * (terms @ terms)):
            text = (
                "The features do not predict the labels better than chance: check that rows and labels are in the "
                "same order, or bring better features or more rows."
            )
            raise NothingSelected.of("no_better_than_chance", text)

    def placed(self, work: Callable[..., Any]) -> tuple[Rows, Callable[..., Any], Ints]:
        """The rows, the work and the first column of a pass that calls `work(scaled block, folds, *columns)`."""
        folds = np.zeros(self.whole.shape[0], np.uint8) if self.all_folds is None else self.all_folds
        return self.whole, partial(_in_folds, self.splitter, self.all_folds is None, work), folds


def require_variety(labels: NDArray[Any]) -> None:
    if (labels == labels[0]).all():
        text = "All or nearly all rows have the same label, so the features cannot tell a wrong one: check the column."
        raise NothingSelected.of("one_label", text)


def _in_folds(
    splitter: Splitter, by_key: bool, work: Callable[..., Any], block: Floats, folds: Ints, *columns: NDArray[Any]
) -> Any:
    folds = fold_of(splitter.key_maker(block), splitter.fold_count) if by_key else folds
    return work(splitter.features(block), folds, *columns)


@dataclass(frozen=True)
class Landmarks:
    """Appends a row's nearness to some rows, so that a ridge fit becomes a kernel one (the Nyström method)."""

    mean: Floats
    factor: Floats
    points: Floats
    root: Floats  # of the inverse of the kernel among them

    @classmethod
    def fit(cls, sample: Sample) -> "Landmarks | None":
        total, width = sample.whole.shape[0], sample.rows.shape[1]
        affordable = int(np.sqrt(width**2 / 4 + LANDMARK_TERMS / total) - width / 2)
        count = min(affordable, len(sample.index) // 2, LANDMARKS[1])
        if count < LANDMARKS[0] or width > WIDEST:
            return None
        some = take(sample.rows, sample.some(count))
        spread = some.std(axis=0)
        if not (varies := spread > 1e-6).any():
            return None
        # A column that is seldom set would otherwise put its rows far from all others.
        factor = varies / (np.maximum(spread, np.median(spread[varies]) / 4) * np.sqrt(varies.sum()))
        points = ((some - (mean := some.mean(axis=0))) * factor).astype(np.float32)
        values, vectors = np.linalg.eigh(_nearness(points, points).astype(np.float64))
        kept = values > 1e-3
        return cls(mean, factor.astype(np.float32), points, (vectors[:, kept] / np.sqrt(values[kept])).astype("f4"))

    @property
    def width(self) -> int:
        return len(self.mean) + int(self.root.shape[1])

    def __call__(self, block: Floats) -> Floats:
        return np.concatenate([block, _nearness((block - self.mean) * self.factor, self.points) @ self.root], axis=1)


def _nearness(ours: Floats, theirs: Floats) -> Floats:
    table: Floats = ours @ theirs.T - np.vecdot(theirs, theirs) / 2
    table -= np.vecdot(ours, ours)[:, None] / 2
    return np.exp(table.clip(-30, 0, out=table), out=table)


@dataclass(frozen=True)
class Linear:
    """A linear map for each fold."""

    landmarks: Landmarks | None
    weights: Floats  # folds by columns by targets
    bias: Floats  # folds by targets

    def __call__(self, block: Floats, folds: Ints) -> Floats:
        """Rows by targets, each by its own fold's map."""
        block = self.landmarks(block) if self.landmarks else block
        found = np.empty((len(block), self.bias.shape[1]), np.float32)
        for fold, (weights, bias) in enumerate(zip(self.weights, self.bias, strict=True)):
            if len(rows := np.flatnonzero(folds == fold)):
                found[rows] = thin_affine(block, weights, bias, rows)
        return found


class Design:
    """All of a ridge fit that no label has a say in. It serves any number of targets and refits."""

    def __init__(self, sample: Sample, runner: Runner) -> None:
        self.landmarks, self.runner = Landmarks.fit(sample), runner
        self.rows = runner.hold(MappedRows(sample.rows, self.landmarks)) if self.landmarks else sample.rows
        width, count = self.rows.shape[1], sample.splitter.fold_count
        self.sizes = np.bincount(sample.folds, minlength=count)
        grams, totals = np.zeros((count, width, width), np.float32), np.zeros((count, width))
        gram = np.zeros((width, width))
        for fold in np.flatnonzero(self.sizes).tolist():
            own = mapped_subset(self.rows, np.flatnonzero(sample.folds == fold))
            moments = runner.total("Fitting", own, Moments.of).completed()
            grams[fold], totals[fold] = moments.gram, moments.total
            gram += moments.gram
        self.mean = totals.sum(axis=0) / len(sample.folds)
        variance = gram.diagonal() / len(sample.folds) - self.mean**2
        varies, linear = variance > 1e-5 * gram.diagonal() / len(sample.folds), sample.rows.shape[1]
        self.scale = varies / np.sqrt(np.where(varies, variance, 1) * max(np.count_nonzero(varies[:linear]), 1))
        self.scale[linear:] = 3
        self.gram = self._scaled(gram, totals.sum(axis=0), len(sample.folds))
        self.means = (totals.sum(axis=0) - totals) / np.maximum(len(sample.folds) - self.sizes, 1)[:, None]
        for fold, size in enumerate(len(sample.folds) - self.sizes):
            grams[fold] = self._scaled(gram - grams[fold], self.means[fold] * size, size)
        self.grams, (self.values, self.vectors) = grams, np.linalg.eigh(self.gram)

    def _scaled(self, gram: Floats, total: Floats, rows: int) -> Floats:
        scaled: Floats = (gram - np.outer(total, total) / max(rows, 1)) * np.outer(self.scale, self.scale)
        return scaled

    def penalty(self, products: Floats, squares: float) -> float:
        """The best by generalised cross-validation, from the rows' products with centred targets, and their squares."""
        values = self.values.clip(0)
        along = np.square(self.vectors.T @ (products * self.scale[:, None])).sum(axis=1)
        # The least penalty must outweigh the rounding in the sums.
        ridged = values + (penalties := np.maximum(PENALTIES, 1e-6 * values[-1]))[:, None]
        left = squares - ((2 - values / ridged) / ridged) @ along
        freedom = np.maximum(self.sizes.sum() - 1 - 1.2 * (values / ridged).sum(axis=1), 1e-9)
        return float(penalties[np.argmin(np.maximum(left, 1e-6 * squares) / freedom**2)])

    def solver(self, penalty: float) -> Callable[[Floats, Floats], Linear]:
        """From each fold's sums over the rows of the other folds: of row times target, and of the targets."""
        ridge = penalty * np.eye(len(self.scale))
        inverses = np.stack([*self.runner.map(lambda gram: np.linalg.inv(gram + ridge).astype("f4"), self.grams)])

        def solve(products: Floats, totals: Floats) -> Linear:
            centred = (products - self.means[:, :, None] * totals[:, None]) * self.scale[:, None]
            weights = (inverses @ centred.astype(np.float32)) * self.scale[:, None].astype(np.float32)
            bias = totals / np.maximum(self.sizes.sum() - self.sizes, 1)[:, None]
            bias -= np.einsum("fd,fdt->ft", self.means, weights)
            return Linear(self.landmarks, weights, bias.astype(np.float32))

        return solve


@dataclass(frozen=True)
class Trees:
    """Boosted trees for one target. They are slow to grow, so folds share them in pairs where there are ten."""

    models: tuple[tuple[Callable[[Floats], Floats], Any], ...]  # each with the map to its columns

    def by_model(self, block: Floats, model: int) -> Floats:
        columns, trees = self.models[model]
        with one_thread():
            return np.asarray(trees.predict(columns(block)))

    def __call__(self, block: Floats, folds: Ints) -> Floats:
        found, models = np.empty(len(block), np.float32), folds % len(self.models)
        for model in np.unique(models):
            found[models == model] = self.by_model(block[models == model], model)
        return found


@dataclass(frozen=True)
class Forest:
    """The rows on which trees grow."""

    places: Ints  # in the sample
    block: Floats
    folds: Ints
    encoding: Any  # of a mixed table

    def grow(self, target: Floats, weights: Floats | None, runner: Runner, **settings: Any) -> Trees:
        """The weights are rows by models."""
        from sklearn.ensemble import HistGradientBoostingRegressor

        count = min(int(self.folds.max()) + 1, TREE_FOLDS)

        def grown(fold: int) -> tuple[Callable[[Floats], Floats], Any]:
            block, own = self.block[rest := self.folds % count != fold], target[rest]
            bounded = own.clip(-CLIPPED, CLIPPED)[:, None]
            columns = Ordering.fit(block, bounded, self.encoding) if self.encoding else np.asarray
            model = HistGradientBoostingRegressor(early_stopping=False, **settings)
            with one_thread():
                return columns, model.fit(columns(block), own, None if weights is None else weights[rest, fold])

        return Trees(tuple(runner.map(grown, range(count))))


@dataclass(frozen=True)
class Blend:
    """The linear maps, with a share of trees for some targets."""

    linear: Linear
    trees: tuple[tuple[int, float, Trees], ...] = ()  # the target, and their share of it

    @property
    def width(self) -> int:
        """The columns that the landmarks add to a row."""
        return len(self.linear.landmarks.points) if self.linear.landmarks else 0

    def __call__(self, block: Floats, folds: Ints) -> Floats:
        found = self.linear(block, folds)
        for target, share, trees in self.trees:
            found[:, target] += share * (trees(block, folds) - found[:, target])
        return found
