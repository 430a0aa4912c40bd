"""Finding rows that are far closer to each other than rows usually are, such as two crops of one image.

This compares every pair, so it is for small inputs. That is where it matters most: the fewer the rows, the
more each one moves the fit.
"""

from functools import partial

import numpy as np

from spr_cli.arrays import Floats, Ints
from spr_cli.rows import Rows
from spr_cli.runtime.passes import Runner

MOST_ROWS = 20_000
DIRECTIONS = 48  # with fewer features than this, distinct rows lie close by chance
NEAR = 1 / 3  # of the usual distance to the nearest of a few random rows
FEW_ROWS = 64
LARGEST_SET = 50  # more rows than this at one point are a tight class, not copies
APART = 3  # within this many times a copy's distance there are no more than that either
LEAST_SHARE = 0.1  # any data has some close pairs, and a smaller share than this hardly moves the FSR
STEP = 256


def first_near_copies(rows: Rows, fewest: int, rng: np.random.Generator, runner: Runner) -> Ints | None:
    """For each row, the first of its near copies. None if they are rare, or would leave under `fewest` rows."""
    total, width = rows.shape
    if not fewest < total <= MOST_ROWS or width < DIRECTIONS:
        return None
    directions = np.linalg.qr(rng.standard_normal((width, DIRECTIONS)))[0].astype(np.float32)
    points = runner.gather("Finding copies", rows, partial(_project, directions))
    few = points[rng.permutation(total)[:FEW_ROWS]]
    apart = np.sort(np.linalg.norm(few[:, None] - few, axis=2), axis=1)[:, 1]
    radius = NEAR * float(np.sort(apart)[len(apart) // 2])
    halves = np.vecdot(points, points) / 2
    first = np.concatenate(list(runner.map(partial(_first_near, points, halves, radius), range(0, total, STEP))))
    while not np.array_equal(first, first[first]):
        first = first[first]
    first = np.where(np.bincount(first)[first] > LARGEST_SET, np.arange(total), first)
    left = np.count_nonzero(first == np.arange(total))
    return first if fewest <= left <= (1 - LEAST_SHARE) * total else None


def _project(directions: Floats, block: Floats) -> Floats:
    return block @ directions


def _first_near(points: Floats, halves: Floats, radius: float, start: int) -> Ints:
    """For each of `STEP` rows, the first row that it is a near copy of, or else itself."""
    stop = start + STEP
    nearness = points[start:stop] @ points[:stop].T
    nearness -= halves[:stop]
    near = nearness >= (halves[start:stop] - radius**2 / 2)[:, None]
    np.fill_diagonal(near[:, start:], True)
    first: Ints = near.argmax(axis=1)
    # Features that a network learnt lie close all over. Copies stand apart from the rows around them.
    rows = start + np.flatnonzero(first != np.arange(start, start + len(first)))
    reach = APART * np.linalg.norm(points[rows] - points[first[rows - start]], axis=1)
    around = np.count_nonzero(points[rows] @ points.T - halves >= (halves[rows] - reach**2 / 2)[:, None], axis=1)
    first[rows[around > LARGEST_SET] - start] = rows[around > LARGEST_SET]
    return first
