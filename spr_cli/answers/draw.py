"""A random sample to check."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spr_cli.answers.sample import draw_places
from spr_cli.answers.sheets.marking import check_belongs, classes_of
from spr_cli.answers.sheets.read import Sheet, distinct_lines, mention_rows, read_sheet
from spr_cli.answers.sheets.spelling import NO_CLASS_ANSWER, key
from spr_cli.answers.sheets.stamp import Pool
from spr_cli.core.arrays import Answers, Ints
from spr_cli.core.context import RunContext
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.core.text import shorten, unguard_cell
from spr_cli.data import StoredLabels
from spr_cli.data.index_lists import read_list


@dataclass(frozen=True)
class Draw:
    given: StoredLabels
    rows: Ints  # in the order drawn
    pool: Pool
    seed: int
    answers: dict[int, str]  # those of an earlier sheet that are for these rows


def run_draw(
    given: StoredLabels,
    size: int,
    seed: int | None,
    context: RunContext,
    *,
    listed: str | None,
    answers: Sequence[Answers],
) -> Draw:
    """Without a seed of its own, a draw goes on from the earlier sheet `answers`."""
    index = pool_rows(given, listed, context)
    known, earlier_seed = _earlier_answers(answers, given, context)
    seed = earlier_seed if seed is None else seed
    rows = draw_rows(index, given, size, seed)
    kept = {row: known[row] for row in rows.tolist() if row in known}
    if lost := len(known) - len(kept):
        text = "{rows:,} of the {total:,} earlier answers are for rows outside this sample."
        context.warn(Message("answers_outside_sample", text, rows=lost, total=len(known)))
    return Draw(given, rows, Pool.of("all" if listed is None else "list", index), seed, kept)


def draw_rows(index: Ints, given: StoredLabels, size: int, seed: int) -> Ints:
    """A sample of an ascending index, in the order drawn.

    The rows and their labels salt the seed. Otherwise a list or labels that were mended from one sheet's answers
    could be audited on the very rows that were mended.
    """
    salt = zlib.crc32(given.codes[index].astype("<i4").tobytes(), zlib.crc32(index.astype("<i8").tobytes()))
    return index[draw_places(len(index), size, seed, salt)]


def pool_rows(given: StoredLabels, listed: str | None, context: RunContext) -> Ints:
    """The labelled rows to sample from, ascending."""
    whole = np.arange(len(given.codes)) if listed is None else np.sort(read_list(listed, given, context.warn))
    index: Ints = whole[given.codes[whole] != UNLABELLED]
    if not len(index):
        raise InputError(f"{listed or given.taken} holds no labelled row, so there is nothing to check.")
    if listed and len(index) < len(whole):
        text = "{rows:,} rows of {source} have no label; the audit is of the others."
        context.warn(Message("listed_unlabelled", text, rows=len(whole) - len(index), source=listed))
    return index


def _earlier_answers(
    sources: Sequence[Answers], given: StoredLabels, context: RunContext
) -> tuple[dict[int, str], int]:
    """The answers on some sheets by row, and the seed that they were drawn with. Unclear ones are asked again."""
    sheets = [read_sheet(source, "answers", given) for source in sources]
    for sheet in sheets:
        check_belongs(sheet, given)
    whole = Sheet(" and ".join(sheet.name for sheet in sheets), [line for sheet in sheets for line in sheet.lines])
    answers = {line.row: line.answer for line in distinct_lines(whole)[0] if line.answer}
    meanings = classes_of(given).read(answers.values())
    if unclear := {
        row: text for row, text in answers.items() if len(meanings[text]) != 1 and key(text) != NO_CLASS_ANSWER
    }:
        text = "Earlier answers such as {answer!r} name no one class, and are left empty to answer again: {rows}."
        context.warn(
            Message("answers_unknown", text, answer=shorten(min(unclear.values())), rows=mention_rows(unclear))
        )
    kept = {row: unguard_cell(text) for row, text in answers.items() if row not in unclear}
    return kept, next((line.stamp.seed for line in whole.lines if line.stamp), 0)
