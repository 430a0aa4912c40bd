"""What the tests of the γ path share: the explicit n-by-n problem, built without the package."""

import numpy as np

from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.published.path.settings import PathSettings
from spr_cli.published.path.solve import gamma_path


def as_labels(codes):
    return Labels(codes, tuple(map(str, range(codes.max() + 1))))


def follow(features, codes, runner=None, traced=None, **options):
    rng = np.random.default_rng(0)
    settings = PathSettings(**options)
    return gamma_path(ArrayRows(features), as_labels(codes), settings, rng, runner or Runner(1), traced=traced)


def projection(features, ridge=0, dims=None, intercept=True):
    """The lasso's design: the square root of I - H, which is I - H itself without a ridge."""
    x = features.astype(np.float64)
    total, spread = len(x), x.std(axis=0)
    x = (x - intercept * x.mean(axis=0)) / np.where(spread > 1e-12, spread, np.abs(x[0]) + (x[0] == 0))
    left, sizes, _ = np.linalg.svd(x, full_matrices=False)
    left, sizes = left[:, sizes > 1e-9][:, :dims], sizes[sizes > 1e-9][:dims]
    shrink = 1 - np.sqrt(ridge * total / (sizes**2 + ridge * total))
    return np.eye(total) - intercept / total - left * shrink @ left.T
