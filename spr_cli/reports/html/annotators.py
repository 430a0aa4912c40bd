"""The table of annotators, for a run on votes."""

from spr_cli.reports.html.tables import Column, Table
from spr_cli.reports.html.words import count, share
from spr_cli.selection.select import SelectionRun
from spr_cli.selection.votes import ConsensusDataset

MOST_ANNOTATORS, OPEN_ANNOTATORS = 1000, 10


def annotator_table(run: SelectionRun) -> Table | None:
    if not isinstance(run.dataset, ConsensusDataset):
        return None
    shown = run.dataset.worst_first()[:MOST_ANNOTATORS]
    columns = [
        Column("Annotator", [each.annotator for each in shown], "text"),
        Column("Votes", [count(each.votes) for each in shown]),
        Column("Agree with the consensus", [each.agreement for each in shown], "bar"),
        Column("Estimated accuracy", [share(each.estimated_accuracy) for each in shown]),
    ]
    return Table(columns, len(run.dataset.annotators), OPEN_ANNOTATORS)
