"""The tables of classes, tags, confusions and suspect rows. A column that the run cannot fill is left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Ints, Mask
from spr_cli.core.labels import NO_CLASS_ANSWER, UNLABELLED
from spr_cli.data import StoredLabels
from spr_cli.reports.html.words import count, share
from spr_cli.reports.select import span, worst_tags
from spr_cli.selection.select import ClassFigures, SelectionRun
from spr_cli.selection.targets import TagFigures

MOST_CLASSES, OPEN_CLASSES = 1000, 20
MOST_SUSPECTS, OPEN_SUSPECTS = 100, 12
OPEN_CONFUSIONS = 5
EMPTY = share(None)


@dataclass(frozen=True)
class Column:
    name: str
    cells: Sequence[object]
    kind: str = "figure"  # or "text" for the user's own, or "bar" for a share


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    total: int  # lines that there would be without a limit
    open: int  # lines in view before the reader asks for more

    @property
    def rows(self) -> list[tuple[object, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


def filled(columns: list[Column]) -> list[Column]:
    return [column for column in columns if any(cell != EMPTY for cell in column.cells)]


def named(given: StoredLabels, codes: Ints) -> list[str]:
    def name(code: int) -> str:
        if not 0 <= code < len(given.names):
            return EMPTY if code == UNLABELLED else "(a label that no row has)"
        text = given.names[code]
        return text.replace("|", " | ").replace(NO_CLASS_ANSWER, "(no tags)") if given.target.kind == "tags" else text

    return list(map(name, codes.tolist()))


def _noise(figures: ClassFigures) -> float:
    return figures.estimated_noise_rate or (figures.measured and figures.measured.noise_rate) or 0


def _sizes(run: SelectionRun, groups: Sequence[ClassFigures | TagFigures]) -> list[Column]:
    kept = [
        Column("Kept", [count(each.selected) for each in groups]),
        Column("Share kept", [each.selected / max(each.rows, 1) for each in groups], "bar"),
    ]
    return [Column("Rows", [count(each.rows) for each in groups]), *(kept if run.selected else ())]


def class_table(run: SelectionRun) -> Table:
    classes = sorted(run.per_class, key=lambda each: (each.selected / max(each.rows, 1), -_noise(each)))[:MOST_CLASSES]
    measured = [each.measured for each in classes if each.measured]
    columns = [
        Column("Label", [each.label for each in classes], "text"),
        *_sizes(run, classes),
        Column("Undecided", [count(each.undecided) if each.undecided else EMPTY for each in classes]),
        Column("Estimated noise", [share(None if each.vague else each.estimated_noise_rate) for each in classes]),
        Column("Interval", [span(each.noise_interval) if each.noise_interval else EMPTY for each in classes]),
        Column("Measured noise", [share(each.noise_rate) for each in measured]),
        Column(
            "Estimated FSR",
            [share(each.estimated_fsr if each.selected and not each.vague else None) for each in classes],
        ),
        Column("Measured FSR", [share(each.fsr if each.selected else None) for each in measured]),
        Column("Measured recall", [share(each.recall if run.selected else None) for each in measured]),
    ]
    return Table(filled(columns), len(run.per_class), OPEN_CLASSES)


def tag_table(run: SelectionRun) -> Table:
    tags = worst_tags(run)[:MOST_CLASSES]

    def about(rows: float | None) -> str:
        return EMPTY if rows is None else count(round(rows))

    columns = [
        Column("Tag", [each.tag for each in tags], "text"),
        *_sizes(run, tags),
        Column("Likely missing from", [about(each.estimated_missing) for each in tags]),
        Column("Likely extra on", [about(each.estimated_extra) for each in tags]),
    ]
    return Table(filled(columns), len(run.per_tag or []), OPEN_CLASSES)


def hint_column(notes: Mapping[str, NDArray[Any]]) -> Column | None:
    """What `SelectionRun.notes` says of rows with tags or numbers, in words."""
    if "expected_value" in notes:
        return Column("Expected value", [EMPTY if x != x else f"{x:.15g}" for x in notes["expected_value"]])
    if "fault" in notes:
        faults = zip(notes["suspect_tag"], notes["fault"], map(share, notes["p_fault"].clip(max=0.9999)), strict=True)
        texts = [f"{tag} is {fault} ({chance})" if fault else EMPTY for tag, fault, chance in faults]
        return Column("Likeliest fault", texts, "text")
    return None


def confusion_table(run: SelectionRun) -> Table:
    pairs = run.confusions or []
    columns = [
        Column("Label", [pair.label for pair in pairs], "text"),
        Column("Suggested", [pair.suggested_label for pair in pairs], "text"),
        Column("Rows", [count(pair.rows) for pair in pairs]),
    ]
    return Table(columns, len(pairs), OPEN_CONFUSIONS)


def _suspects(run: SelectionRun) -> Mask:
    """A row that has its answer is suspect no longer."""
    suspect = ~(run.cut.selected | run.scores.undecided)
    suspect[run.answered] = False
    return suspect


def worst_rows(run: SelectionRun) -> Ints:
    """The usable rows that the page lists as suspects."""
    rejected = run.rejected()
    return rejected[_suspects(run)[rejected]][:MOST_SUSPECTS]


def suspect_table(run: SelectionRun, worst: Ints) -> Table:
    dataset = run.dataset
    stored = dataset.index[worst]
    columns = [Column("Row", stored.tolist())]
    if len(dataset.shards) > 1:
        starts = np.cumsum([0, *(shard.rows for shard in dataset.shards)])
        files = np.searchsorted(starts, stored, "right") - 1
        columns.append(Column("File", [dataset.shards[file].name for file in files], "text"))
        columns.append(Column("Row in file", (stored - starts[files]).tolist()))
    if run.ids is not None:
        columns.append(Column("Id", run.ids[stored].tolist(), "text"))
    columns.append(Column("Label", named(dataset.given, dataset.stored_labels[stored]), "text"))
    if hints := hint_column(run.notes(stored)):
        columns.append(hints)
    for name, codes in (("Suggested", None if hints else run.scores.suggested), ("True label", run.truth)):
        if codes is not None:
            columns.append(Column(name, named(dataset.given, codes[worst]), "text"))
    if run.scores.p_clean is not None:
        columns.append(
            Column("Chance label is right", [share(chance) for chance in run.scores.p_clean[worst].tolist()])
        )
    return Table(columns, int(_suspects(run).sum()), OPEN_SUSPECTS)
