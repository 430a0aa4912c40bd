"""The report of `fix` as one page: its summary, what changed into what, and examples."""

from collections.abc import Callable
from typing import IO

import numpy as np

from spr_cli.core.arrays import Ids, Ints
from spr_cli.core.context import RunContext
from spr_cli.core.labels import NO_CLASS_ANSWER, UNLABELLED
from spr_cli.data.shown import Shown
from spr_cli.fixing.result import SOURCES, FixRun
from spr_cli.reports.fix import rounded_up
from spr_cli.reports.html import IMAGE_SIDE
from spr_cli.reports.html.content import row_contents
from spr_cli.reports.html.tables import Column, Table, filled, named
from spr_cli.reports.html.templates import render
from spr_cli.reports.html.words import count, share
from spr_cli.reports.summaries import Summary
from spr_cli.targets.target import CLASSES

EXAMPLES = 3  # of each change
OPEN_CHANGES, OPEN_EXAMPLES = 10, 5


def write_fix_page(
    file: IO[bytes],
    run: FixRun,
    summary: Summary,
    ids: Ids | None,
    show: Callable[[Ints], list[Shown]],
    command: str,
    context: RunContext,
) -> None:
    chosen = [_spread(run, change.rows) for change in run.changes]
    rows = np.concatenate([np.empty(0, np.int64), *chosen])
    shown = show(rows) if len(rows) else []
    contents, sources = iter(row_contents(shown, len(rows), IMAGE_SIDE, context)), run.sources
    examples = [
        {
            "change": change,
            "table": _example_table(run, some, ids, sources),
            "contents": [next(contents) for _ in some] if shown else None,
        }
        for change, some in zip(run.changes, chosen, strict=True)
    ]
    render(
        file,
        "fix.html",
        run=run,
        headline=summary.headline,
        facts=dict(summary.facts),
        labelled=np.count_nonzero(run.dataset.stored_labels != UNLABELLED),
        rounded_up=rounded_up,
        changes=_change_table(run),
        unlisted=_unlisted(run),
        examples=examples,
        open_examples=OPEN_EXAMPLES,
        no_class=NO_CLASS_ANSWER,
        warnings=context.warnings,
        command=command,
        seed=context.seed,
    )


def _unlisted(run: FixRun) -> int:
    """A row whose tags changed may be listed more than once."""
    rows = run.changed.copy()
    for change in run.changes:
        rows[change.rows] = False
    return int(rows.sum())


def _spread(run: FixRun, rows: Ints) -> Ints:
    """From the surest to the least sure, since the best alone would flatter the model."""
    order = rows[np.argsort(-run.p_clean[rows], kind="stable")]
    spread: Ints = order[np.linspace(0, len(rows) - 1, min(EXAMPLES, len(rows))).astype(int)]
    return spread


def _change_table(run: FixRun) -> Table:
    changes, given = run.changes, run.dataset.given
    is_open = given.target is not CLASSES
    by_answer = [int(run.answered[each.rows].sum()) for each in changes]
    columns = [
        Column("Before" if is_open else "Given label", [each.label for each in changes], "text"),
        Column("After" if is_open else "New label", [each.new_label or NO_CLASS_ANSWER for each in changes], "text"),
        Column("Rows", [count(len(each.rows)) for each in changes]),
        Column("By an answer", list(map(count, by_answer))),
        Column("By the model", [count(len(each.rows) - some) for each, some in zip(changes, by_answer, strict=True)]),
    ]
    if not is_open:
        sizes = dict(zip(given.names, np.bincount(given.codes[given.codes != UNLABELLED]).tolist(), strict=False))
        shares = [len(each.rows) / sizes[each.label] for each in changes]
        columns.append(Column("Share of the given label", shares, "bar"))
    return Table(columns, len(changes), OPEN_CHANGES)


def _example_table(run: FixRun, rows: Ints, ids: Ids | None, sources: Ints) -> Table:
    given = run.dataset.given
    spelt = rows[:0] if given.target is CLASSES else rows  # a change of class has both in its heading
    columns = [
        Column("Row", rows.tolist()),
        Column("Id", [] if ids is None else ids[rows].tolist(), "text"),
        Column("Label", named(given, given.codes[spelt]), "text"),
        Column("New label", named(given, run.codes[spelt]), "text"),
        Column("Changed by", [SOURCES[source] for source in sources[rows]], "text"),
        Column("Chance right", list(map(share, run.p_clean[rows].tolist()))),
    ]
    return Table(filled(columns), len(rows), len(rows))
