"""Krippendorff's alpha."""

import numpy as np
import pytest

from spr_cli.data.votes.ballots import Votes
from spr_cli.ranking.consensus import quality


def alpha_of(*annotators):
    table = np.array([[-1 if vote == "." else int(vote) for vote in line] for line in annotators]).T
    rows, who = np.nonzero(table >= 0)
    return quality.krippendorff_alpha(Votes(np.r_[0, (table >= 0).sum(axis=1).cumsum()], who, table[rows, who]), 6)


@pytest.mark.parametrize("block_rows", [5, 100])
def test_the_worked_examples_of_krippendorff_2011(block_rows, monkeypatch):
    """From "Computing Krippendorff's Alpha-Reliability": two observers, then four with missing data."""
    monkeypatch.setattr(quality, "BLOCK_ROWS", block_rows)
    assert alpha_of("0100000010", "1110010000") == pytest.approx(0.095, abs=5e-4)
    assert alpha_of("123321412...", "1233224125.3", ".3332342251.", "12332441251.") == pytest.approx(0.743, abs=5e-4)


def test_it_needs_two_votes_on_a_row_and_two_classes():
    assert alpha_of("01..", "..10") is None
    assert alpha_of("110", "11.") is None
    assert alpha_of("10", "10") == 1
