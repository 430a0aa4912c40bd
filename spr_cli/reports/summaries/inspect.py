"""The listing that `inspect` prints."""

from collections.abc import Iterator, Sequence

from spr_cli.core.messages import with_flags
from spr_cli.core.text import printable, shorten
from spr_cli.data import StoredLabels
from spr_cli.data.inspection import Inspection, Listed
from spr_cli.reports.summaries import describe_labels
from spr_cli.reports.summaries.columns import column_facts
from spr_cli.reports.summaries.layout import table
from spr_cli.targets.numbers import Numbers
from spr_cli.targets.tags import Tags

SHOWN_LINES = 30


def describe(found: Inspection, everything: bool, quick: bool) -> str:
    sections = [
        *(_contents(listed, everything) for listed in found.listed),
        list(_reading(found)),
        _classes(found.labels, everything) if found.labels else [],
        _remarks("A selection would be refused:", found.refusals),
        _remarks("Suspect:", found.suspect) or ([] if found.refusals or quick else ["Nothing looks suspect."]),
    ]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in sections if lines) + "\n"


def _table(header: list[str], rows: list[list[str]], left: int, everything: bool) -> list[str]:
    """A long table keeps its two ends."""
    hidden, half = len(rows) - SHOWN_LINES, SHOWN_LINES // 2
    if everything or hidden <= 1:
        return [f"  {line}" for line in table(header, rows, left)]
    lines = _table(header, rows[:half] + rows[-half:], left, everything=True)
    return [*lines[: half + 1], f"  ... {hidden:,} more; --all lists them", *lines[half + 1 :]]


def _size(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.{0 if unit == 'bytes' else 1}f} {unit}"
        size /= 1024
    return f"{size:,.1f} TiB"


def _contents(listed: Listed, everything: bool) -> list[str]:
    rows = [
        [
            entry.name or "(no name)",
            " x ".join(f"{n:,}" for n in entry.shape) or "scalar",
            entry.type_name,
            entry.layout,
        ]
        for entry in listed.entries
    ]
    title = f"{listed.file.name}: {listed.format}, {_size(listed.file.size)}"
    return [title, *_table(["name", "shape", "type", "stored as"], rows, 4, everything)]


def _reading(found: Inspection) -> Iterator[str]:
    if found.taken:
        yield f"{'Found' if found.refusals else 'Would read'} {found.taken}."
    if found.features:
        values = found.values
        finite = values is not None and len(values.bad) < found.features.shape[0]
        span = f", with values from {values.low.min():.4g} to {values.high.max():.4g}" if values and finite else ""
        yield f"  {found.features.shape[0]:,} rows of {found.features.shape[1]:,} features{span}"
        yield from (f"    {heading}: {names}" for heading, names in column_facts(found.judged or found.features))
    if found.labels:
        labels = found.labels.labels
        yield f"  {labels.counts.sum():,} labelled rows {describe_labels(found.labels, labels.classes)}".rstrip(",")


def _classes(given: StoredLabels, everything: bool) -> list[str]:
    target, total = given.target, given.labels.counts.sum()
    if isinstance(target, Numbers):
        return [f"  The numbers run from {target[0]} to {target[-1]}."] if total else []
    names, values, counts = given.names, given.values, given.labels.counts.tolist()
    if isinstance(target, Tags):
        names, values, counts = target.sets.names, tuple(target.values), target.counts(given.codes).tolist()
    order = list(range(len(counts)))
    if len(order) > SHOWN_LINES + 1 and not everything:
        order.sort(key=lambda k: -counts[k])
    named = any(name != str(value) for name, value in zip(names, values, strict=True))
    rows = [
        [
            names[k] if everything else shorten(names[k], 48),
            *([shorten(str(values[k]))] if named else []),
            f"{counts[k]:,}",
            f"{counts[k] / total:.1%}",
        ]
        for k in order
    ]
    header = ["tag" if isinstance(target, Tags) else "class", *(["stored"] if named else []), "rows", "share"]
    return _table(header, rows, 1, everything) if rows else []


def _remarks(title: str, remarks: Sequence[str]) -> list[str]:
    return [title, *(f"  - {with_flags(remark)}" for remark in remarks)] if remarks else []
