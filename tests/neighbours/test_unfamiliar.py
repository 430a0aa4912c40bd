"""The ceiling that spares most rows the search for their neighbours."""

import numpy as np
import pytest

from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.copies import find_copies
from spr_cli.neighbours.unfamiliar import Familiarity


@pytest.mark.parametrize(
    ("width", "scale", "offset", "most_unsure"),
    [(64, 1, 0, 0.1), (3, [1e-3, 1, 1e4], 0, 0.5), (8, 1, 1e4, 1), (8, 1e-30, 0, 1), (8, 1e30, 0, 1)],
)
def test_the_ceiling_is_never_under_the_reach_and_clears_most_rows(width, scale, offset, most_unsure):
    rng, runner = np.random.default_rng(0), Runner(1)
    rows = 3 * rng.standard_normal((5, width))[rng.integers(5, size=600)] + rng.standard_normal((600, width))
    rows[500:] *= rng.uniform(0.5, 2, (100, 1))
    rows = (rows * scale + offset).astype(np.float32)
    reference = ArrayRows(rows[:300])
    maker = find_copies(reference, rng, runner)[1]
    familiarity = Familiarity.of(reference, np.zeros(300, int), maker, rng, runner)

    scaled = familiarity.sample.space(rows).astype(np.float64)
    squares = ((scaled[:, None] - scaled[:300]) ** 2).sum(axis=2)
    np.fill_diagonal(squares, np.inf)
    reach = np.sqrt(np.sort(squares, axis=1)[:, :10].mean(axis=1))
    ceiling = familiarity.ceiling(rows, maker(rows))[0]
    assert not (ceiling < reach).any()
    assert np.mean(~(ceiling[300:500] < familiarity.fence)) <= most_unsure
    lengths = np.linalg.norm(rows.astype(np.float64), axis=1)
    unlike = (reach > familiarity.fence) | (lengths < familiarity.shortest) | (lengths > familiarity.longest)
    assert np.array_equal(familiarity.unfamiliar(rows), unlike)
