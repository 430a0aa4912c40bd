"""The summary of `select`."""

from collections.abc import Sequence

from spr_cli.core.text import printable, shorten
from spr_cli.data import Dataset
from spr_cli.reports.select import PER_CLASS, UNCHECKED, how_wrong, span, worst_tags
from spr_cli.reports.summaries import describe_labels, describe_measured
from spr_cli.reports.summaries.columns import column_facts
from spr_cli.reports.summaries.layout import Summary, percent, table
from spr_cli.selection.per_file import FileFigures, worst_first
from spr_cli.selection.select import SelectionRun
from spr_cli.selection.votes import ConsensusDataset

WORST_CLASSES = CONFUSIONS = 3
WORST_ANNOTATORS = 5
MOST_FILES = 8
NAME_WIDTH = 40


def summarise(run: SelectionRun) -> Summary:
    labelled = len(run.dataset.index)
    level = "" if run.settings.q is None else f" at q = {run.settings.q:g}"
    basis = "not checked" if run.cut.estimated_fsr is None else "an estimate, not checked"
    if run.proof:
        confidence = f"with {100 * run.proof.confidence:.10g}% confidence"
        basis = f"guaranteed {'on average' if run.basis == 'expected' else confidence}"
    kept = f"Kept {run.selected:,} of {labelled:,} labelled rows ({run.selected / labelled:.1%})"
    tables = (*_worst_classes(run), *_worst_tags(run), *_file_lines(run.per_file), *_worst_annotators(run.dataset))
    return Summary(
        f"{kept} {describe_labels(run.dataset.given, len(run.per_class))}{level}: {basis}.",
        _facts(run),
        [f"  {line}" for line in tables],
    )


def _facts(run: SelectionRun) -> list[tuple[str, str | None]]:
    undecided = int(run.scores.undecided_by_method.sum())
    fsr, noise, level = run.cut.estimated_fsr, run.scores.noise_rate, run.details.get("level_used")
    confusions = ", ".join(
        f"{shorten(pair.label)} -> {shorten(pair.suggested_label)} ({pair.rows:,})"
        for pair in (run.confusions or [])[:CONFUSIONS]
    )
    proof, trusted = run.proof, run.details.get("trusted")
    confidence = f"{100 * proof.confidence:.10g}% confidence" if proof else None
    within = f" ({span(run.noise_interval)}, with {confidence})" if run.noise_interval else ""
    return [
        ("Guarantee", proof.claim(run.settings.q) if proof and run.settings.q else None),
        ("This list", proof.bound if proof else None),
        ("Checked", proof.evidence if proof else None),
        ("Trusted", "{rows:,} rows, {wrong:,} wrong".format(**trusted) if isinstance(trusted, dict) else None),
        ("Estimated FSR", None if fsr is None else f"{fsr:.1%} of the kept labels are wrong"),
        ("Estimated noise", None if noise is None else f"{noise:.1%} of all labels are wrong{within}"),
        ("Far over q", _far_over_q(run)),
        ("Level used", f"{level:.3g}" if isinstance(level, float) else None),
        ("Measured", describe_measured(run.measured) if run.measured else None),
        ("Undecided", f"{undecided:,} rows" if undecided else None),
        ("Outliers", None if run.scores.outliers is None else f"{run.scores.outliers.sum():,} rows are left out"),
        ("Label -> likely", confusions),
        ("Consensus", _describe_votes(run.dataset)),
        ("Agreement", _describe_agreement(run.dataset)),
        ("Reference", f"{earlier:,} earlier rows" if (earlier := run.details.get("reference_rows")) else None),
        ("Read", run.dataset.taken),
        *column_facts(run.dataset.rows),
        ("Scorer", None if (scorer := run.details.get("scorer", "linear")) == "linear" else str(scorer)),
        ("Assumption", run.cut.assumption),
        ("Not checked", None if proof else UNCHECKED),
    ]


def _far_over_q(run: SelectionRun) -> str | None:
    worst, more = run.far_over_q[:WORST_CLASSES], len(run.far_over_q) - WORST_CLASSES
    named = ", ".join(f"label {shorten(each.label)} ({how_wrong(each)})" for each in worst)
    return f"{named}{f', and {more:,} more' * (more > 0)}. {PER_CLASS}" if worst else None


def _worst_classes(run: SelectionRun) -> list[str]:
    """Those that keep the smallest share of their rows."""
    if not run.per_class:
        return []
    judged = [figures for figures in run.per_class if figures.rows > figures.undecided]
    worst = sorted(judged, key=lambda figures: figures.selected / figures.rows)[:WORST_CLASSES]
    columns = {
        "Worst classes": [shorten(figures.label) for figures in worst],
        "rows": [f"{figures.rows:,}" for figures in worst],
        "kept": [percent(figures.selected / figures.rows) for figures in worst],
        "est. noise": [percent(None if figures.vague else figures.estimated_noise_rate) for figures in worst],
        "interval": [span(figures.noise_interval) if figures.noise_interval else "-" for figures in worst],
        "est. FSR": [percent(figures.estimated_fsr if run.proof and not figures.vague else None) for figures in worst],
        "FSR": [percent(figures.measured.fsr if figures.measured else None) for figures in worst],
        "recall": [percent(figures.measured.recall if figures.measured else None) for figures in worst],
    }
    shown = {name: cells for place, (name, cells) in enumerate(columns.items()) if not place or set(cells) != {"-"}}
    return table(list(shown), list(zip(*shown.values(), strict=True)))


def _worst_tags(run: SelectionRun) -> list[str]:
    worst = [each for each in worst_tags(run)[:WORST_CLASSES] if each.estimated_missing is not None]
    lines = [
        (
            shorten(each.tag),
            f"{each.rows:,}",
            percent(each.selected / each.rows if each.rows else None),
            f"{each.estimated_missing:,.0f}",
            f"{each.estimated_extra:,.0f}",
        )
        for each in worst
    ]
    return table(["Worst tags", "rows", "kept", "est. missing", "est. extra"], lines) if lines else []


def _file_lines(files: Sequence[FileFigures]) -> list[str]:
    """Every file, or of many the worst."""
    if not files:
        return []
    many = len(files) > MOST_FILES
    lines = [
        (_name(each.file), f"{each.labelled_rows:,}", percent(each.share_kept), percent(each.estimated_noise_rate))
        for each in (worst_first(files)[:MOST_FILES] if many else files)
    ]
    return table([f"Worst of {len(files):,} files" if many else "Files", "rows", "kept", "est. noise"], lines)


def _name(path: str) -> str:
    """Paths differ at their ends."""
    name = printable(path)
    return name if len(name) <= NAME_WIDTH else "..." + name[3 - NAME_WIDTH :]


def _describe_votes(dataset: Dataset) -> str | None:
    if not isinstance(dataset, ConsensusDataset):
        return None
    by = f" by {len(dataset.annotators):,} annotators" if len(dataset.annotators) > 1 else ""
    return f"of {dataset.vote_count:,} votes{by}; it goes against the majority on {dataset.outvoted:,} rows"


def _describe_agreement(dataset: Dataset) -> str | None:
    if not isinstance(dataset, ConsensusDataset) or dataset.krippendorff_alpha is None:
        return None
    return f"Krippendorff's alpha is {dataset.krippendorff_alpha:.3f} (1 is perfect, 0 is chance)"


def _worst_annotators(dataset: Dataset) -> list[str]:
    if not isinstance(dataset, ConsensusDataset):
        return []
    lines = [
        (
            shorten(each.annotator),
            f"{each.votes:,}",
            f"{each.agreement:.1%}",
            "-" if each.estimated_accuracy is None else f"{each.estimated_accuracy:.1%}",
        )
        for each in dataset.worst_first()[:WORST_ANNOTATORS]
    ]
    return table(["Worst annotators", "votes", "agree", "est. accuracy"], lines)
