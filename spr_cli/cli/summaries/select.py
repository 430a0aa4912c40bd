"""The few lines that `select` leaves on the terminal."""

from spr_cli.cli import terminal
from spr_cli.cli.session import Session
from spr_cli.cli.summaries.files import file_lines
from spr_cli.cli.summaries.votes import describe_votes, worst_annotators
from spr_cli.core.text import shorten
from spr_cli.reports.select import UNCHECKED
from spr_cli.runs.select import SelectionRun
from spr_cli.tuning.measures import Measured

WORST_CLASSES = 3
CONFUSIONS = 3


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def describe_measured(measured: Measured) -> str:
    return (
        f"FSR {percent(measured.fsr)}, precision {percent(1 - measured.fsr)}, "
        f"recall {percent(measured.recall)}, F-score {percent(measured.f_score)}"
    )


def summarise(run: SelectionRun, session: Session) -> None:
    labelled, classes = len(run.dataset.index), len(run.per_class)
    level = "" if run.settings.q is None else f" at q = {run.settings.q:g}"
    basis = "not checked" if run.decision.estimated_fsr is None else "an estimate, not checked"
    if run.proof:
        confidence = f"with {100 * run.proof.confidence:.10g}% confidence"
        basis = f"guaranteed {'on average' if run.basis == 'expected' else confidence}"
    session.say(
        f"Kept {run.selected:,} of {labelled:,} labelled rows ({run.selected / labelled:.1%}) "
        f"in {classes:,} classes{level}: {basis}.",
        bold=True,
    )
    facts = [(name, fact) for name, fact in _facts(run) if fact]
    width = max(len(name) for name, _ in facts)
    for name, fact in facts:
        session.say(*terminal.wrap(fact, f"  {name:{width}}  "))
    session.say(
        *(f"  {line}" for line in (*_worst_classes(run), *file_lines(run.per_file), *worst_annotators(run.dataset)))
    )


def _facts(run: SelectionRun) -> list[tuple[str, str | None]]:
    decision, undecided = run.decision, sum(figures.undecided for figures in run.per_class)
    fsr, noise, level = decision.estimated_fsr, decision.estimated_noise_rate, decision.details.get("level_used")
    confusions = ", ".join(
        f"{shorten(pair.label)} -> {shorten(pair.suggested_label)} ({pair.rows:,})"
        for pair in (run.confusions or [])[:CONFUSIONS]
    )
    proof, trusted = run.proof, decision.details.get("trusted")
    return [
        ("Guarantee", proof.claim(run.settings.q) if proof and run.settings.q else None),
        ("This list", proof.bound if proof else None),
        ("Checked", proof.evidence if proof else None),
        ("Trusted", "{rows:,} rows, {wrong:,} wrong".format(**trusted) if isinstance(trusted, dict) else None),
        ("Estimated FSR", None if fsr is None else f"{fsr:.1%} of the kept labels are wrong"),
        ("Estimated noise", None if noise is None else f"{noise:.1%} of all labels are wrong"),
        ("Level used", f"{level:.3g}" if isinstance(level, float) else None),
        ("Measured", describe_measured(run.measured) if run.measured else None),
        ("Undecided", f"{undecided:,} rows" if undecided else None),
        ("Outliers", None if decision.outliers is None else f"{decision.outliers.sum():,} rows are left out"),
        ("Label -> likely", confusions),
        ("Consensus", describe_votes(run.dataset)),
        ("Reference", f"{earlier:,} earlier rows" if (earlier := decision.details.get("reference_rows")) else None),
        ("Read", run.dataset.taken),
        ("Scorer", None if (scorer := decision.details.get("scorer", "linear")) == "linear" else str(scorer)),
        ("Assumption", decision.assumption),
        ("Not checked", None if proof else UNCHECKED),
    ]


def _worst_classes(run: SelectionRun) -> list[str]:
    """Those that keep the smallest share of their rows."""
    judged = [figures for figures in run.per_class if figures.rows > figures.undecided]
    worst = sorted(judged, key=lambda figures: figures.selected / figures.rows)[:WORST_CLASSES]
    columns = {
        "Worst classes": [shorten(figures.label) for figures in worst],
        "rows": [f"{figures.rows:,}" for figures in worst],
        "kept": [percent(figures.selected / figures.rows) for figures in worst],
        "est. noise": [percent(figures.estimated_noise_rate) for figures in worst],
        "FSR": [percent(figures.measured.fsr if figures.measured else None) for figures in worst],
        "recall": [percent(figures.measured.recall if figures.measured else None) for figures in worst],
    }
    shown = {name: cells for place, (name, cells) in enumerate(columns.items()) if not place or set(cells) != {"-"}}
    return terminal.table(list(shown), list(zip(*shown.values(), strict=True)))
