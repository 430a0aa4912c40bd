"""What `select` says of the votes and those who cast them."""

from spr_cli.cli import terminal
from spr_cli.core.text import shorten
from spr_cli.data import Dataset
from spr_cli.runs.consensus_dataset import ConsensusDataset

WORST_ANNOTATORS = 5


def describe_votes(dataset: Dataset) -> str | None:
    if not isinstance(dataset, ConsensusDataset):
        return None
    return (
        f"of {dataset.vote_count:,} votes by {len(dataset.annotators):,} annotators; "
        f"it goes against the majority on {dataset.outvoted:,} rows"
    )


def worst_annotators(dataset: Dataset) -> list[str]:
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
    return terminal.table(["Worst annotators", "votes", "agree", "est. accuracy"], lines)
