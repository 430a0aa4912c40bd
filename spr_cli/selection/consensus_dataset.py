"""A data set whose labels are the consensus of votes. Every `select` asks for this type, so it loads no more."""

import math
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING

from spr_cli.data.dataset import Dataset
from spr_cli.ranking.decision import Decision
from spr_cli.selection.methods import Method

if TYPE_CHECKING:
    from spr_cli.ranking.consensus.fit import Consensus
    from spr_cli.ranking.consensus.quality import AnnotatorQuality


@dataclass(frozen=True)
class ConsensusDataset(Dataset):
    _: KW_ONLY
    consensus: "Consensus" = field(repr=False)
    annotators: tuple["AnnotatorQuality", ...]
    outvoted: int  # rows whose consensus has fewer votes than another class

    @property
    def vote_count(self) -> int:
        return sum(each.votes for each in self.annotators)

    def worst_first(self) -> list["AnnotatorQuality"]:
        """By a hopeful bound on their accuracy, so that one unlucky vote does not lead the list."""

        def hopeful(each: "AnnotatorQuality") -> float:
            accuracy = each.agreement if each.estimated_accuracy is None else each.estimated_accuracy
            return accuracy + math.sqrt(1 / each.votes)  # at least two standard errors

        return sorted(self.annotators, key=hopeful)

    def figures(self) -> dict[str, object]:
        return {"votes": self.vote_count, "outvoted_rows": self.outvoted, "annotators": self.annotators}

    def decide(self, method: Method) -> Decision:
        """The published methods do not apply: they would judge the labels by the features that made them."""
        from spr_cli.ranking.consensus.selection import select_consensus

        return select_consensus(self.consensus, self.labels, method.settings)
