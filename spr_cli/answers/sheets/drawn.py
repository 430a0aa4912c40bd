"""Whether a drawn sheet is still a uniform sample: of what it was drawn from, and of the data as it is now."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
from scipy.special import bdtrc

from spr_cli.answers.priority import keys_of, unasked
from spr_cli.answers.sheets.marking import classes_of, relabelled
from spr_cli.answers.sheets.read import Line, Sheet, mention_rows
from spr_cli.answers.sheets.spelling import key
from spr_cli.answers.sheets.stamp import Pool, Stamp
from spr_cli.core.errors import InputError
from spr_cli.core.labels import NO_CLASS_ANSWER, UNLABELLED
from spr_cli.core.messages import Message, as_flag
from spr_cli.data import StoredLabels

SUGGESTED, P_CLEAN = "suggested_label", "p_clean"
SCORE_TABLE_ONLY = ("selected", "status")  # lines drawn at random from the table of scores are a fair sample
FEW_LINES = 10  # so few may be blank at the end because they were hard
FALSE_ALARM = 0.001
FLAG = f" {as_flag('per_class')}"  # for the commands that messages spell out


def refuse_queue(name: str, columns: Collection[str]) -> None:
    """For a sheet without stamps. One that lacks either column is left to the tests of uniformity."""
    if SUGGESTED in columns and P_CLEAN in columns and not any(column in columns for column in SCORE_TABLE_ONLY):
        text = (
            "{sheet} has the columns suggested_label and p_clean, as a queue of spr review has. The likeliest errors "
            "prove nothing about the other rows: give them to spr select or spr export as {option.trusted}, and draw "
            "a random sample with spr audit draw. If it is a random sample, drop either column."
        )
        raise InputError.of("review_queue", text, sheet=name)


def whole_sample(sheets: Sequence[Sheet]) -> tuple[Sheet, list[Message]]:
    """Several people's shares as one sheet, and warnings. One that has gained or lost lines is refused."""
    for each in sheets:
        if each.is_log:
            raise InputError(f"{each.name} is a log of spr fix, which gives its bound itself; run that again.")
        if not each.pool:
            refuse_queue(each.name, each.columns)
    sheet = Sheet.merged(sheets)
    if not (stamps := [line.stamp for line in (*sheet.lines, *sheet.gone) if line.stamp]):
        return sheet, []
    if added := [line.row for line in sheet.lines if not line.stamp]:
        raise InputError(
            f"{sheet.name} has lines without a valid stamp ({mention_rows(added)}). Rows added by hand are not part "
            "of the random sample: remove them, or restore their stamps."
        )
    if len({stamp.pool if stamp.pool.scope == "list" else "all" for stamp in stamps}) > 1:
        raise InputError(f"{sheet.name} joins samples of different lists or data sets; give one at a time.")
    draws: dict[object, list[Stamp]] = defaultdict(list)
    for stamp in stamps:
        draws[stamp.pool, stamp.seed, stamp.per_class].append(stamp)
    warnings = [warning for draw in draws.values() for warning in _check_draw(sheet.name, draw)]
    done = max((line.stamp.place for line in sheet.lines if line.stamp and line.answer), default=0)
    if 0 < done < max(stamp.place for stamp in stamps) - FEW_LINES:
        text = (
            "The answers in {sheet} stop after the first {rows:,} lines of the draw. To use those alone, "
            "run spr audit draw with{how} --size {rows} --answers {sheet}."
        )
        warnings.append(Message("answers_stop", text, sheet=sheet.name, rows=done, how=FLAG * sheet.per_class))
    return sheet, warnings


def _check_draw(name: str, stamps: list[Stamp]) -> list[Message]:
    places, size = {stamp.place for stamp in stamps}, max(stamp.size for stamp in stamps)
    if len(places) < max(places):
        raise InputError(
            f"{name} has lost {size - len(places):,} of the {size:,} lines that were drawn, so the rest are no longer "
            f"a uniform sample. To put them back, run spr audit draw with{FLAG * stamps[0].per_class} "
            f"--size {size} --answers {name}; leave true_label empty where you cannot answer."
        )
    if len(places) < size:
        text = (
            "{sheet} holds only the first {rows:,} of the {drawn:,} lines that were drawn. "
            "That is sound only if the answers had no part in where it was cut."
        )
        return [Message("sheet_cut", text, sheet=name, rows=len(places), drawn=size)]
    return []


def check_covers(sheet: Sheet, given: StoredLabels) -> None:
    """Refuse a drawn sheet unless every labelled row has had its chance to be on it."""
    labelled = np.flatnonzero(given.codes != UNLABELLED)
    if thinned_by_answers(sheet.lines, sheet.gone, given):
        text = (
            "The rows of {sheet} that are gone or have lost their label are mostly its wrong ones, so what is left of "
            "it looks cleaner than the data is. Give it as {option.trusted}, and draw a new sample."
        )
        raise InputError.of("sample_spent", text, sheet=sheet.name)
    stamps = [(line.row, line.stamp) for line in sheet.lines if line.stamp]
    for pool, by, per_class in {(stamp.pool, stamp.by, stamp.per_class) for _, stamp in stamps}:
        if pool.scope == "list":
            text = (
                "{sheet} was drawn from a list of {drawn:,} rows, and says nothing of the others. spr audit certify "
                "gives that list's bound; for {option.verified}, run spr audit draw without --list."
            )
            raise InputError.of("bad_sheet", text, sheet=sheet.name, drawn=pool.rows)
        if by == "row" or (by and sheet.ids is not None):
            asked = {row for row, its in stamps if its.pool.digest == pool.digest and (per_class or not its.per_class)}
            keys = keys_of(sheet.ids if by == "id" else None, len(given.codes))
            if new := len(unasked(keys, pool.digest, labelled, asked, given.codes if per_class else None)):
                text = (
                    "The data has rows that {sheet} was not drawn from, and {new:,} of them belong in the sample. "
                    "To be asked about just those, run spr audit draw with{how} --size {size} --answers {sheet}."
                )
                redraw = {"size": len(asked) + new, "how": FLAG * per_class}
                raise InputError.of("sample_outgrown", text, sheet=sheet.name, new=new, **redraw)
        elif sheet.gone or not _is_same(pool, by, labelled, len(given.codes)):
            text = (
                "{sheet} was drawn from {drawn:,} labelled rows, which are not the {rows:,} of {labels}. Give the same "
                "files, {option.ids} and {option.unlabelled} as for the draw. If the data has changed, give the sheet "
                "as {option.trusted}, and draw a new one."
            )
            fields = {"drawn": pool.rows, "rows": len(labelled), "labels": given.taken}
            raise InputError.of("bad_sheet", text, sheet=sheet.name, **fields)


def check_same_classes(sheet: Sheet, given: StoredLabels) -> None:
    """For use within each class. A class whose wrong rows of the sample have moved out would look too clean."""
    if sheet.ids is not None and any(moved := relabelled(sheet.lines, given)):
        text = (
            "The label has changed since {sheet} was drawn, at {rows}, so it no longer samples each class. "
            "Use the labels as they were, or give the sheet as {option.trusted} and draw a new one."
        )
        rows = mention_rows(line.row for line, its in zip(sheet.lines, moved, strict=True) if its)
        raise InputError.of("sample_relabelled", text, sheet=sheet.name, rows=rows)


def not_of_all_rows(name: str) -> InputError:
    text = (
        "{sheet} was drawn class by class, and this needs a uniform sample of all rows. To draw one that reuses its "
        "answers, run spr audit draw with --answers {sheet}, and without --per-class."
    )
    return InputError.of("sample_per_class", text, sheet=name)


def _is_same(pool: Pool, by: str, labelled: np.ndarray, stored: int) -> bool:
    """Whether the labelled rows are the pool, or a part of it."""
    same = pool.rows == len(labelled) if by else pool == Pool.of("all", labelled)
    return same or len(labelled) < pool.rows <= stored


def thinned_by_answers(lines: Sequence[Line], gone: Sequence[Line], given: StoredLabels) -> bool:
    """Whether a sample has lost more wrong rows, rows of no class or unanswered rows than chance explains.

    A row that has lost its label is gone too, unless its whole class has been left out.
    """
    meant = classes_of(given).read(text for line in (*lines, *gone) for text in (line.label, line.answer))
    gone = [*gone, *(line for line in lines if given.codes[line.row] == UNLABELLED and meant[line.label])]
    drawn = [*gone, *(line for line in lines if given.codes[line.row] != UNLABELLED)]

    def differs(line: Line) -> bool:
        label, answer = (np.array(meant[text][:1], int) for text in (line.label, line.answer))
        confirmed = len(label) and len(answer) and given.target.confirms(label, answer)[0]
        return not confirmed and key(line.answer) not in ("", key(line.label))

    def faults(some: Sequence[Line]) -> np.ndarray:
        return np.array([(differs(line), key(line.answer) == NO_CLASS_ANSWER, not line.answer) for line in some])

    if not gone:
        return False
    lost, had = faults(gone).sum(axis=0), faults(drawn).sum(axis=0)
    return bool((bdtrc(lost - 1, had, len(gone) / len(drawn)) < FALSE_ALARM).any())
