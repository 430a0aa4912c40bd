"""`spr evaluate`: how good is this index list, given the true labels?"""

from typing import Annotated

import typer

from spr_cli.cli import options


def command(
    indices: Annotated[
        str,
        typer.Argument(metavar="LIST", help="Row indices or --ids from any tool: text, NPY or HDF5, or - for a pipe."),
    ],
    labels: Annotated[str, options.source("--labels", "The labels that the list was chosen from.")],
    truth: Annotated[str, options.source("--truth", "The true labels.")],
    ids: options.Ids = None,
    unlabelled: options.Unlabelled = None,
    out: options.Out = None,
    quiet: options.Quiet = False,
) -> None:
    """Score an index list against true labels, as JSON.

    It gives the FSR, precision, recall and F-score, overall and for each class. The clean rows are the positives.

    \b
      spr evaluate clean.txt --labels noisy.h5 --truth noisy.h5:true_labels
    """
    from spr_cli.cli.session import Session
    from spr_cli.cli.summaries.select import describe_measured
    from spr_cli.data import read_labels, read_truth
    from spr_cli.data.index_lists import read_list
    from spr_cli.runs.evaluate import run_evaluate

    with Session(options.Resources(quiet=quiet)) as session:
        output = session.output(out)
        session.protect(indices, labels, truth, ids)
        given = session.watch(read_labels(labels, unlabelled=unlabelled, ids=ids))
        true = session.watch(read_truth(truth, given, unlabelled=unlabelled))
        listed = read_list(indices, given, session.warn)
        overall, report = run_evaluate(listed, given, true, session)
        inputs = {"list": indices, "labels": labels, "truth": truth, "unlabelled": unlabelled, "ids": ids}
        session.write_reports([output], report | {"inputs": inputs})
        session.publish()
        session.say(f"{len(listed):,} of {len(given.codes):,} rows are listed: {describe_measured(overall)}.")
