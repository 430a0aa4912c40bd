"""`spr evaluate`: how good is this index list, given the true labels?"""

from typing import Annotated

import typer

from spr_cli.cli import options
from spr_cli.errors import InputError


def command(
    indices: Annotated[
        str,
        typer.Argument(metavar="LIST", help="Row indices from any tool: text, NPY or HDF5, or - for standard input."),
    ],
    labels: Annotated[str, typer.Option(metavar="SOURCE", help="The labels that the list was chosen from.")],
    truth: Annotated[str, typer.Option(metavar="SOURCE", help="The true labels.")],
    unlabelled: options.Unlabelled = None,
    out: options.Out = None,
    quiet: options.Quiet = False,
) -> None:
    """Score an index list against true labels, as JSON.

    It gives the FSR, precision, recall and F-score, overall and for each class. The clean rows are the positives.

    \b
      spr evaluate clean.txt --labels noisy.h5 --truth noisy.h5:true_labels
    """
    import numpy as np

    from spr_cli.cli.session import Session
    from spr_cli.cli.summary import describe_measured
    from spr_cli.evaluation.measures import measure
    from spr_cli.labels import UNLABELLED
    from spr_cli.reports.json_report import write_json
    from spr_cli.sources import read_index_list, read_labels, read_truth

    with Session(quiet=quiet) as session:
        output = session.output(out, "--out")
        session.protect(indices, labels, truth)
        given = session.watch(read_labels(labels, unlabelled=unlabelled))
        true = session.watch(read_truth(truth, given, unlabelled=unlabelled))
        selected = np.zeros(len(given.codes), bool)
        selected[read_index_list(indices, len(selected))] = True

        overall, by_class = measure(given.labels, true.codes, selected)
        if not overall.rows:
            raise InputError(f"No row has both a label in {given.taken} and a true label in {true.taken}; check both.")
        count = int(np.count_nonzero(selected))
        if count > overall.selected:
            session.warn(
                f"{count - overall.selected:,} listed rows lack a label or a true label, and are not measured."
            )
        listed = np.bincount(given.codes[selected & (given.codes != UNLABELLED)], minlength=given.labels.classes)
        report = {
            "rows": len(selected),
            "labelled_rows": given.labels.counts.sum(),
            "classes": given.labels.classes,
            "selected": count,
            **overall.figures(),
            "warnings": session.warnings,
            "command": session.command,
            "inputs": {"list": indices, "labels": labels, "truth": truth, "unlabelled": unlabelled},
            "per_class": [
                {"label": name, "rows": given.labels.counts[k], "selected": listed[k], **by_class[k].figures()}
                for k, name in enumerate(given.names)
            ],
        }
        with output.binary() as file:
            write_json(file, report)
        session.publish()
        session.say(f"{count:,} of {len(selected):,} rows are listed: {describe_measured(overall)}.")
