"""Whole numbers that measure something, such as prices, and would pass for hundreds of classes."""

import numpy as np

from spr_cli.core.linear.scaling import Scaling
from spr_cli.core.rows import take
from spr_cli.data.dataset import Dataset
from spr_cli.data.labels.values import needs_tolerance
from spr_cli.targets.target import WANTED

FEWEST_VALUES = 50
SPARE_NUMBERS = 1.1  # classes are numbered from 0 or 1, and few are missing
TRIALS, LEAST_LEAD = 1000, 0.1


def not_measurements(dataset: Dataset) -> Dataset:
    """Rows of one class are more alike than rows of two. Rows of one price are no more alike than those of the next."""
    given, labels = dataset.given, dataset.labels
    if WANTED.get().kind or labels.classes < FEWEST_VALUES or given.names != tuple(map(str, given.values)):
        return dataset
    values = np.array([value if isinstance(value, int) and abs(value) < 2**53 else np.nan for value in given.values])
    if np.isnan(values).any() or (values.min() >= 0 and values.max() <= SPARE_NUMBERS * len(values)):
        return dataset
    rng = np.random.default_rng(0)
    drawn = rng.choice(len(labels.codes), min(len(labels.codes), 200 * TRIALS), replace=False)
    drawn = drawn[np.argsort(labels.codes[drawn], kind="stable")]
    # The last two rows of each value, and the first of the next.
    turns = np.flatnonzero(np.diff(codes := labels.codes[drawn]))
    turns = rng.permutation(turns[(turns > 0) & (codes[turns - 1] == codes[turns])])[:TRIALS]
    lead = np.empty(0)
    if len(turns):
        index, places = np.unique(dataset.index[drawn[turns + np.array([[0], [-1], [1]])]], return_inverse=True)
        block = np.nan_to_num(take(dataset.stored_features, index))
        row, same, following = Scaling.guess(block)(block)[places.reshape(3, -1)]
        near, far = (np.square(row - other, dtype=np.float64).sum(axis=1) for other in (same, following))
        lead = np.sign(far - near)[near > 0]  # copies prove nothing
    if lead.sum() <= max(2 * np.sqrt(len(lead)), LEAST_LEAD * len(lead)):
        what = f"holds {len(values):,} different whole numbers, which look like measurements"
        raise needs_tolerance(given.taken, what, values[labels.codes], may_be_classes=True)
    return dataset
