"""The rows whose answers would teach most.

An answer narrows f on all the rows like it. Each question is the one that takes most variance off the rows in doubt,
given the questions before it, in the normal approximation to the posterior (Cohn, Ghahramani and Jordan 1996).
"""

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.fixing.model import Cases, Corrector, Covariance

CANDIDATES = 600
LEAST_CURVATURE = 0.03  # an answer that came as no surprise has still taught something


def _curvature(chances: Floats) -> Floats:
    """How much one answer tells: the variance of whether the likeliest class is right."""
    best = chances.max(axis=1).astype(np.float64)
    return np.asarray(best * (1 - best) + 1e-9)


def choose(model: Corrector, cases: Cases, chances: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Places among the cases, whose chances by the model are given."""
    doubt = 1 - chances.max(axis=1).astype(np.float64)
    stakes = doubt * (2 - doubt) / 3 + 1e-9  # the curvature at even odds, and growing beyond them
    # A sample by the stakes stands in for all rows.
    drawn = np.argsort(rng.exponential(size=len(stakes)) / stakes)[:CANDIDATES]
    own, candidates = stakes[drawn].astype(np.float32), cases.part(drawn)
    weight = own / np.minimum(1, CANDIDATES * own / float(stakes.sum()))
    covariance = Covariance.around(model.prior, candidates)(candidates)
    if len(model.weights):
        across, noise = model.covariance(candidates), 1 / (_curvature(model(model.taught)) + LEAST_CURVATURE)
        covariance -= across @ np.linalg.solve(model.covariance(model.taught) + np.diag(noise), across.T)
    chosen: list[int] = []
    for _ in range(min(count, len(drawn))):
        variance = covariance.diagonal() + 1 / own
        gain = (weight @ covariance**2 - (weight - own) * covariance.diagonal() ** 2) / variance
        gain[chosen] = -np.inf
        chosen.append(best := int(gain.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / variance[best])
    return drawn[chosen]
