"""Answers that belong to other rows than they name, as on a sheet that counts from 1.

A line that repeats its row's label has shown where it belongs. Lines with only a number are judged by their agreement.
"""

import numpy as np
from scipy.special import bdtr

from spr_cli.core.arrays import Ints, Mask
from spr_cli.core.errors import InputError
from spr_cli.data import StoredLabels

FALSE_ALARM = 0.001
BELOW_CHANCE = 0.01
PAIRS = 200_000  # of any label and any answer, to see how often they agree by chance
COUNTED_FROM = (1, 2)  # a spreadsheet's own line numbers count the header too


def check_aligned(
    name: str, rows: Ints, answers: Ints, given: StoredLabels, kept: Mask, *, may_be_wrong: bool = False
) -> None:
    """Refuse answers whose agreement with the labels of the `kept` rows is nearer to chance than to all.

    A sheet of corrections agrees less often than chance, and stands unless a shift explains it. So does any sheet
    whose labels `may_be_wrong`, as when a sample is to say whether they are.
    """
    rows, answers, codes = rows[answers >= 0], answers[answers >= 0], given.codes

    def agreement(shift: int) -> Mask:
        moved = rows - shift
        inside = (moved >= 0) & kept[moved.clip(0)]
        return given.target.confirms(codes[moved[inside]], answers[inside])

    agree = agreement(0)
    if not len(agree):
        return
    rng = np.random.default_rng(0)
    chance = given.target.confirms(rng.choice(codes[kept], PAIRS), rng.choice(answers, PAIRS)).mean()
    if bdtr(agree.sum(), len(agree), (1 + chance) / 2) > FALSE_ALARM:
        return
    wrong = np.count_nonzero(~agree)
    text = "{sheet} contradicts {wrong:,} of the {rows:,} labels that it has among the rows to keep. "
    for start in COUNTED_FROM:
        if np.count_nonzero(~agreement(start)) < wrong / 2:
            text += "Its rows seem to count from {start}; they must count from 0, so subtract {start}."
            raise InputError.of("answers_misaligned", text, sheet=name, wrong=wrong, rows=len(agree), start=start)
    if agree.any() and bdtr(agree.sum(), len(agree), chance) > BELOW_CHANCE and not may_be_wrong:
        text += (
            "It seems to belong to other data, or to another order of the rows. If it is right, add a column named "
            "label with the label that each row has in the data."
        )
        raise InputError.of("answers_misaligned", text, sheet=name, wrong=wrong, rows=len(agree))
