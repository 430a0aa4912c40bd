"""`audit draw` and `audit certify`: a random sample to check, and the bound that its answers give."""

import zlib
from dataclasses import dataclass

import numpy as np

from spr_cli.answers.certificate import Certificate, certificate
from spr_cli.answers.proof import checked_confidence
from spr_cli.answers.sample import draw_places
from spr_cli.answers.sheets.marking import check_belongs
from spr_cli.answers.sheets.read import check_whole, distinct_lines, read_sheet
from spr_cli.answers.sheets.stamp import Pool
from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.core.text import unguard_cell
from spr_cli.data import StoredLabels
from spr_cli.data.index_lists import read_list
from spr_cli.runs.context import RunContext


@dataclass(frozen=True)
class Draw:
    given: StoredLabels
    rows: Ints  # in the order drawn
    pool: Pool
    seed: int
    answers: dict[int, str]  # those of an earlier sheet that are for these rows


def run_draw(
    given: StoredLabels, size: int, seed: int | None, context: RunContext, *, listed: str | None, answers: str | None
) -> Draw:
    """Without a seed of its own, a draw goes on from the earlier sheet `answers`."""
    index = _pool_rows(given, listed, context)
    known, earlier_seed = ({}, 0) if answers is None else _earlier_answers(answers, given)
    seed = earlier_seed if seed is None else seed
    rows = draw_rows(index, given, size, seed)
    kept = {row: known[row] for row in rows.tolist() if row in known}
    if lost := len(known) - len(kept):
        text = "{rows:,} of the {total:,} earlier answers are for rows outside this sample."
        context.warn(Message("answers_outside_sample", text, rows=lost, total=len(known)))
    return Draw(given, rows, Pool.of("all" if listed is None else "list", index), seed, kept)


def run_certify(
    source: str, confidence: float | None, context: RunContext, *, given: StoredLabels | None, listed: str | None
) -> Certificate:
    sheet = read_sheet(source, given=given)
    context.warn(*check_whole(sheet))
    index = _pool_rows(given, listed, context) if given and listed else None
    result = certificate(sheet, given, index, checked_confidence(confidence))
    context.warn(*result.warnings)
    return result


def draw_rows(index: Ints, given: StoredLabels, size: int, seed: int) -> Ints:
    """A sample of an ascending index, in the order drawn.

    The rows and their labels salt the seed. Otherwise a list or labels that were mended from one sheet's answers
    could be audited on the very rows that were mended.
    """
    salt = zlib.crc32(given.codes[index].astype("<i4").tobytes(), zlib.crc32(index.astype("<i8").tobytes()))
    return index[draw_places(len(index), size, seed, salt)]


def _pool_rows(given: StoredLabels, listed: str | None, context: RunContext) -> Ints:
    """The labelled rows to sample from, ascending."""
    whole = np.arange(len(given.codes)) if listed is None else np.sort(read_list(listed, given, context.warn))
    index: Ints = whole[given.codes[whole] != UNLABELLED]
    if not len(index):
        raise InputError(f"{listed or given.taken} holds no labelled row, so there is nothing to check.")
    if listed and len(index) < len(whole):
        text = "{rows:,} rows of {source} have no label; the audit is of the others."
        context.warn(Message("listed_unlabelled", text, rows=len(whole) - len(index), source=listed))
    return index


def _earlier_answers(source: str, given: StoredLabels) -> tuple[dict[int, str], int]:
    """The answers on a sheet by row, and the seed that it was drawn with."""
    sheet = read_sheet(source, given=given)
    check_belongs(sheet, given)
    answers = {line.row: unguard_cell(line.answer) for line in distinct_lines(sheet)[0] if line.answer}
    return answers, next((line.stamp.seed for line in sheet.lines if line.stamp), 0)
