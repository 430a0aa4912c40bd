"""`spr select`: which rows can I train on?"""

from spr_cli.cli import options


def command(
    sources: options.Sources,
    q: options.Q = 0.1,
    labels: options.LabelsSource = None,
    unlabelled: options.Unlabelled = None,
    skip_bad_rows: options.SkipBadRows = False,
    out: options.Out = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    quiet: options.Quiet = False,
) -> None:
    """Print the rows whose labels you can train on."""
    import numpy as np

    from spr_cli.cli.session import Session
    from spr_cli.errors import NothingSelected
    from spr_cli.reports.tables import write_csv
    from spr_cli.selection.weighted import WeightedSettings, weighted_filter

    with Session(quiet=quiet, jobs=jobs, memory=memory) as session:
        listing = session.output(out, "--out")
        dataset = session.open(sources, labels, unlabelled, skip_bad_rows)
        rng = np.random.default_rng(seed)
        decision = weighted_filter(dataset.rows, dataset.labels, WeightedSettings(q=q), rng, session.runner)
        session.warn(*decision.warnings)
        if decision.refusal:
            raise NothingSelected(decision.refusal)
        with listing.binary() as file:
            write_csv(file, {"row": dataset.index[decision.selected]}, header=False)
        session.publish()
        session.say(f"Kept {decision.selected.sum():,} of {len(decision.selected):,} labelled rows.")
