"""The summary of `path`."""

from spr_cli.cli.session import Session
from spr_cli.cli.summaries.select import describe_measured, percent
from spr_cli.runs.path import PathRun


def summarise(run: PathRun, session: Session) -> None:
    entries, details = run.path.entry_lambda, run.path.details
    how = f"in pieces ({details['pieces']:,})" if run.settings.pieces else f"with ridge {details['ridge']:.3g}"
    session.say(f"Ranked {len(entries):,} labelled rows by the {run.settings.penalty} path, {how}.", bold=True)
    entered = entries[entries > 0]
    if len(entered):
        never = f"; {len(entries) - len(entered):,} never do" if len(entered) < len(entries) else ""
        session.say(
            f"  Entries  {len(entered):,} rows enter, from λ = {entered.max():.3g} to {entered.min():.3g}{never}"
        )
    if (ranking := run.ranking) and ranking.auc is not None:
        session.say(
            f"  Ranking  AUC {ranking.auc:.3f}; {percent(ranking.r_precision)} of the first {ranking.wrong_rows:,} "
            "rows are wrong (100% in a perfect ranking)"
        )
    if run.measured:
        session.say(f"  SPR      keeping {run.keep:.0%} of each class: {describe_measured(run.measured)}")
    session.say(f"  Read     {run.dataset.taken}")
