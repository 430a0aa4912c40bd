"""`spr inspect`: what is in this file, and what would be read?"""

from typing import Annotated

import typer

from spr_cli.cli import options


def command(
    sources: options.Sources,
    labels: options.Labels = None,
    unlabelled: options.Unlabelled = None,
    everything: Annotated[bool, typer.Option("--all", help="List every array and class, however many.")] = False,
    quick: Annotated[bool, typer.Option("--quick", help="Skip the passes that check the features' values.")] = False,
    out: options.Out = None,
    *,
    resources: options.Resources,
) -> None:
    """Show what a file holds, what would be read, and anything suspect.

    It exits with 0 whenever the file can be listed, even if a selection from it would be refused.

    \b
      spr inspect feats.h5
      spr inspect x.npy --labels y.csv
    """
    from spr_cli.cli.session import Session
    from spr_cli.cli.summaries.inspect import describe
    from spr_cli.runs.inspect import run_inspect

    with Session(resources) as session:
        output = session.output(out)
        session.protect(*sources, labels)
        found = run_inspect(sources, labels, unlabelled, session, quick=quick)
        with output.binary() as file:
            file.write(describe(found, everything, quick).encode())
