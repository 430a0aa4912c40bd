"""A random sample to check."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spr_cli.answers.advice import too_few_for_classes
from spr_cli.answers.log import History
from spr_cli.answers.priority import fresh_salt, keys_of, lowest, lowest_in_each
from spr_cli.answers.sample import draw_places
from spr_cli.answers.sheets.drawn import check_same_classes, thinned_by_answers
from spr_cli.answers.sheets.identifiers import unique_ids
from spr_cli.answers.sheets.marking import check_belongs, classes_of
from spr_cli.answers.sheets.read import Line, Sheet, distinct_lines, mention_rows
from spr_cli.answers.sheets.spelling import key
from spr_cli.answers.sheets.stamp import Pool
from spr_cli.core.arrays import Ints
from spr_cli.core.context import RunContext
from spr_cli.core.errors import InputError
from spr_cli.core.labels import NO_CLASS_ANSWER, UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.core.text import shorten, unguard_cell
from spr_cli.data import StoredLabels
from spr_cli.data.index_lists import read_list


@dataclass(frozen=True)
class Draw:
    given: StoredLabels
    rows: Ints  # in the order drawn
    codes: Ints  # their labels, as they were when first asked about
    pool: Pool
    seed: int
    by: str  # as in a stamp
    answers: dict[int, str]  # those of earlier sheets that are for these rows
    per_class: bool = False


def run_draw(
    given: StoredLabels,
    size: int,
    seed: int | None,
    context: RunContext,
    *,
    listed: str | None,
    earlier: Sequence[Sheet],
    per_class: bool = False,
) -> Draw:
    """Without a seed of its own, a draw goes on from the `earlier` sheets."""
    index, codes = pool_rows(given, listed, context), given.codes.copy()
    known = _clear_answers(earlier, given, context)
    drawn = [sheet for sheet in earlier if sheet.pool and not thinned_by_answers(sheet.lines, sheet.gone, given)]
    stamp = next((line.stamp for sheet in drawn for line in sheet.lines if line.stamp), None)
    seed = seed if seed is not None else stamp.seed if stamp else 0
    stamp = stamp if stamp and stamp.seed == seed else None
    pool = Pool.of("list" if listed else "all", index)
    if listed or (stamp and stamp.pool == pool and not per_class):
        rows, by = shuffled(index, given, size, seed), ""
    else:
        ids = given.ids if unique_ids(given) else None
        if stamp and stamp.by == "id" and drawn[0].ids is None:
            text = "{sheet} was drawn by identifier; say where the data's are with {option.ids}."
            raise InputError.of("no_ids", text, sheet=drawn[0].name)
        if stamp and stamp.by:
            ids = drawn[0].ids if stamp.by == "id" else None
            given = given if given.ids is not None else drawn[0].keyed(given)
        keys, by = keys_of(ids, len(codes)), "row" if ids is None else "id"
        pool = Pool(
            "all", len(index), stamp.pool.digest if stamp and stamp.by else fresh_salt(keys, given, index, seed)
        )
        if per_class:
            for sheet in drawn if stamp else ():
                check_same_classes(sheet, given)
            asked = [x.row for sheet in drawn for x in sheet.lines if x.stamp and x.stamp.pool.digest == pool.digest]
            rows = lowest_in_each(keys, pool.digest, index, size, codes, asked)
            counts = (np.bincount(codes[some], minlength=len(given.names)) for some in (index, rows))
            context.warn(too_few_for_classes(*counts))
        else:
            rows = lowest(keys, pool.digest, index, size)
    classes = classes_of(given)
    for line in (line for sheet in drawn for line in sheet.lines if stamp and line.row in known):
        if len(was := classes.read([line.label])[line.label]) == 1:
            codes[line.row] = was[0]
    kept = {row: known[row] for row in rows.tolist() if row in known}
    if lost := len(known) - len(kept):
        text = "{rows:,} of the {total:,} earlier answers are for rows outside this sample, so keep their sheet too."
        context.warn(Message("answers_outside_sample", text, rows=lost, total=len(known)))
    return Draw(given, rows, codes[rows], pool, seed, by, kept, per_class)


def shuffled(index: Ints, given: StoredLabels, size: int, seed: int) -> Ints:
    """A sample of one fixed pool, in the order drawn. The rows and their labels salt the seed."""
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


def _clear_answers(sheets: Sequence[Sheet], given: StoredLabels, context: RunContext) -> dict[int, str]:
    """By row. Those that name no one class are asked again."""
    lines: list[Line] = []
    for sheet in sheets:
        check_belongs(sheet, given)
        lines += History.of(sheet, given).answers() if sheet.is_log else sheet.lines
    whole = Sheet(" and ".join(sheet.name for sheet in sheets), lines)
    answers = {line.row: line.answer for line in distinct_lines(whole)[0] if line.answer}
    meanings = classes_of(given).read(answers.values())
    unclear = {row: text for row, text in answers.items() if len(meanings[text]) != 1 and key(text) != NO_CLASS_ANSWER}
    if unclear:
        text = "Earlier answers such as {answer!r} name no one class, and are left empty to answer again: {rows}."
        example = shorten(min(unclear.values()))
        context.warn(Message("answers_unknown", text, answer=example, rows=mention_rows(unclear)))
    return {row: unguard_cell(text) for row, text in answers.items() if row not in unclear}
