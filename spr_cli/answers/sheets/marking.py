"""From the lines of a sheet to right, wrong and unanswered. Whatever is in doubt does not count as right."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from spr_cli.answers.sample import Sample
from spr_cli.answers.sheets.open_spelling import NumberSpelling, TagSpelling
from spr_cli.answers.sheets.read import Line, Sheet, distinct_lines, mention_rows
from spr_cli.answers.sheets.spelling import Classes, bare, key, whole_number
from spr_cli.answers.sheets.stamp import line_check
from spr_cli.core.errors import InputError
from spr_cli.core.labels import NO_CLASS, NO_CLASS_ANSWER, UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.core.text import shorten, unguard_cell
from spr_cli.data import StoredLabels
from spr_cli.data.from_arrays import labels_from_texts
from spr_cli.data.labels.classes import number
from spr_cli.data.labels.values import continuous
from spr_cli.targets.numbers import Numbers
from spr_cli.targets.tags import Tags
from spr_cli.targets.target import CLASSES, WANTED, Target

TYPO_LIKENESS = 0.65
NAMED_ANSWERS = 4
MOST_RELABELLED = 0.25  # beyond this, and not to their answers, the identifiers are taken to be another file's


@dataclass(frozen=True)
class Marks:
    sample: Sample  # numbered as the input stores its rows
    warnings: list[Message]


def classes_of(given: StoredLabels) -> Classes:
    """The classes, then those that are named and have no row. Each answers to its stored value too."""
    if isinstance(given.target, Tags):
        return TagSpelling(given.target)
    if isinstance(given.target, Numbers):
        return NumberSpelling(given.target)
    return Classes([*given.names, *given.absent.values()], [str(value) for value in (*given.values, *given.absent)])


def mark(sheet: Sheet, given: StoredLabels | None) -> Marks:
    """Compare the answers with the data's labels or, without those, with the sheet's own."""
    lines, warnings = distinct_lines(sheet)
    if given is None:
        classes, codes, target, doubts = _own_labels(sheet, lines)
        warnings += doubts
    else:
        classes, target = classes_of(given), given.target
        check_belongs(sheet, given)
        if left_out := [line.row for line in lines if given.codes[line.row] == UNLABELLED]:
            text = "{sheet} lists rows that have no label, which are left out: {rows}."
            warnings.append(Message("answers_unlabelled", text, sheet=sheet.name, rows=mention_rows(left_out)))
            lines = [line for line in lines if given.codes[line.row] != UNLABELLED]
        codes = [int(given.codes[line.row]) for line in lines]
    if not any(line.answer for line in lines):
        raise InputError(f"{sheet.name} has no answer for any labelled row; fill in true_label with each row's label.")

    meanings = classes.read(line.answer for line in lines if line.answer)
    verdicts = [_verdict(line, code, classes, target, meanings) for line, code in zip(lines, codes, strict=True)]
    if given is not None and sheet.ids is not None:
        # A label that was mended from its answer says nothing good of the rows that nobody looked at.
        mended = relabelled(lines, given)
        verdicts = ["mended" if was and its == "right" else its for was, its in zip(mended, verdicts, strict=True)]
    if given is None and target is CLASSES:
        _check_comparable(sheet, classes, meanings)
    if given is None and np.bincount(codes).min() == 1:
        # Where some classes were drawn only once, others were probably missed, and an unknown name may be theirs.
        verdicts = ["wrong" if verdict == "unknown" else verdict for verdict in verdicts]
    kinds = np.array(verdicts)
    truth = np.array([meant[0] if len(meant := meanings.get(line.answer, [])) == 1 else NO_CLASS for line in lines])
    rows = np.array([line.row for line in lines])
    sample = Sample(
        rows, kinds == "right", np.isin(kinds, ("wrong", "unknown", "mended")), truth, per_class=sheet.per_class
    )
    return Marks(sample, warnings + _doubts(sheet.name, lines, verdicts))


def relabelled(lines: Sequence[Line], given: StoredLabels) -> list[bool]:
    """Whether each line's row is now in another class than the line says."""
    were = classes_of(given).read(line.label for line in lines)
    return [bool(was := were[line.label]) and given.codes[line.row] not in (*was, UNLABELLED) for line in lines]


def _verdict(line: Line, code: int, classes: Classes, target: Target, meanings: dict[str, list[int]]) -> str:
    if not line.answer:
        return "blank"
    meant = meanings[line.answer]
    if meant:
        confirmed = target.confirms(np.array([code]), np.array(meant)).any()
        return "wrong" if not confirmed else "right" if len(meant) == 1 else "unclear"
    if key(line.answer) == NO_CLASS_ANSWER:
        return "wrong"
    answer, label = key(line.answer)[:100], key(classes.names[code])[:100]
    mistyped = (
        any(map(str.isalpha, label.replace("E+", ""))) and SequenceMatcher(None, answer, label).ratio() > TYPO_LIKENESS
    )
    return "mistyped" if mistyped else "unknown"


def _doubts(name: str, lines: list[Line], verdicts: list[str]) -> list[Message]:
    problems = {
        "blank": "no answer",
        "mended": "a label that was mended after the draw",
        "mistyped": "an answer that looks like a misspelling of the label",
        "unknown": "an answer that names no label",
        "unclear": "an answer that fits several classes (type it as the label column has it, in a column of text)",
    }
    warnings = []
    for verdict, problem in problems.items():
        found = [line for line, its in zip(lines, verdicts, strict=True) if its == verdict]
        if found:
            common = Counter(line.answer for line in found if line.answer).most_common(NAMED_ANSWERS)
            answers = "".join(f"{shorten(answer)!r}, " for answer, _ in common)
            where = f"{answers}{'in ' * bool(common)}{mention_rows(line.row for line in found)}"
            text = "{rows:,} of {total:,} rows in {sheet} count as wrong for {problem}: {where}."
            fields = {"rows": len(found), "total": len(lines), "sheet": name, "problem": problem, "where": where}
            warnings.append(Message(f"answers_{verdict}", text, **fields))
    return warnings


def _own_labels(sheet: Sheet, lines: list[Line]) -> tuple[Classes, list[int], Target, list[Message]]:
    if missing := [line.row for line in lines if not line.label]:
        text = "{sheet} gives no label for {rows}; name the data with {option.labels}."
        raise InputError.of("bad_sheet", text, sheet=sheet.name, rows=mention_rows(missing))
    if changed := [line.row for line in sheet.lines if not _as_stamped(line, bare(line.label))]:
        text = (
            "In {sheet}, the row or the label has changed since the draw at {rows}. Only true_label is for editing; "
            "if a spreadsheet rewrote the labels, name the data with {option.labels}."
        )
        raise InputError.of("bad_sheet", text, sheet=sheet.name, rows=mention_rows(changed))
    labels = [bare(line.label) for line in lines]
    if WANTED.get().kind in ("tags", "numbers"):
        given = labels_from_texts(sheet.name, labels)
        return classes_of(given), given.codes.tolist(), given.target, []
    if not WANTED.get().kind and None not in (values := list(map(number, labels))) and float in map(type, values):
        raise continuous(sheet.name, next(x for x in values if isinstance(x, float)), np.array(values, float))
    # One class may come back in several spellings. The commonest stands for all, unless the draw set one apart.
    apart = {bare(line.label) for line in lines if _is_set_apart(line)}
    usual: dict[str, str] = {}
    for label, _ in Counter(bare(line.label) for line in lines).most_common():
        usual.setdefault(key(label), label)
    meant = [label if label in apart else usual[key(label)] for label in labels]
    place = {name: code for code, name in enumerate(sorted(set(meant)))}
    text = (
        "{sheet} spells a label as both {one!r} and {other!r}, which are taken as one class. "
        "If they are two, name the data with {option.labels}."
    )
    merged = [(one, other) for one, other in zip(meant, labels, strict=True) if one != other][:1]
    doubts = [Message("labels_respelt", text, sheet=sheet.name, one=shorten(a), other=shorten(b)) for a, b in merged]
    return Classes(list(place)), [place[name] for name in meant], CLASSES, doubts


def _is_set_apart(line: Line) -> bool:
    """By its stamp or, where the label is a number, by the apostrophe that keeps it as text."""
    label = bare(line.label)
    if line.stamp and line.stamp.check == line_check(line.row, label, line.stamp.place, exact=True):
        return True
    return label != unguard_cell(line.label)


def _check_comparable(sheet: Sheet, classes: Classes, meanings: dict[str, list[int]]) -> None:
    """Class numbers on one side and names on the other would make every row look wrong."""
    numbered = [all(whole_number(text) is not None for text in side) for side in (classes.names, meanings)]
    if numbered[0] != numbered[1] and len(meanings) > 1 and not any(meanings.values()):
        text = (
            "In {sheet}, the labels are like {label!r} but the answers like {answer!r}. "
            "Answer with the labels' own spelling, or name the data with {option.labels}."
        )
        label, answer = shorten(classes.names[0]), shorten(min(meanings))
        raise InputError.of("bad_sheet", text, sheet=sheet.name, label=label, answer=answer)


def _as_stamped(line: Line, label: str) -> bool:
    return line.stamp is None or any(
        line.stamp.check == line_check(line.row, label, line.stamp.place, exact=exact) for exact in (False, True)
    )


def check_belongs(sheet: Sheet, given: StoredLabels) -> None:
    """Refuse a sheet of other data, or of these rows before their labels were changed."""
    total, classes = len(given.codes), classes_of(given)
    if outside := [line.row for line in sheet.lines if line.row >= total]:
        raise InputError(
            f"{sheet.name} lists {mention_rows(outside)}, but the rows of {given.taken} run from 0 to {total - 1}; "
            "check that the sheet was drawn from this data, and counts from 0."
        )
    meanings = classes.read(line.label for line in sheet.lines)

    def fits(line: Line) -> bool:
        code = int(given.codes[line.row])
        if code == UNLABELLED:  # fine if it had no label then, or if its whole class has been left out
            return not meanings[line.label]
        if line.stamp and sheet.ids is None:
            return any(_as_stamped(line, name) for name in classes.spellings(code))
        return not line.label or code in meanings[line.label] or code in classes.alike(line.label)

    misfits = [line.row for line in sheet.lines if not fits(line)]
    if sheet.ids is not None:  # an answer names the true class, so it outlasts a change of the label
        answers = classes.read(line.answer for line in sheet.lines)
        mended = {line.row for line in sheet.lines if given.codes[line.row] in answers[line.answer]}
        misfits = misfits if len(set(misfits) - mended) > len(sheet.lines) * MOST_RELABELLED else []
    if misfits:
        text = (
            "{sheet} does not match {data}: the label differs at {rows}. It belongs to "
            "other data or another order of the files, or its rows or these labels were edited after the draw. "
            "Use the data as it was, or draw a new sheet."
        )
        raise sheet.refusal("bad_input", text, sheet=sheet.name, data=given.taken, rows=mention_rows(misfits))
