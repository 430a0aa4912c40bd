"""How good a list of rows is, measured against true labels. The clean rows are the positives."""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Ints, Mask
from spr_cli.core.labels import UNLABELLED, Labels


@dataclass(frozen=True)
class Measured:
    """Counts among the rows whose true label is known. A ratio with nothing to divide by is None."""

    rows: int
    clean: int
    selected: int
    selected_clean: int

    @property
    def fsr(self) -> float:
        return (self.selected - self.selected_clean) / max(self.selected, 1)

    @property
    def recall(self) -> float | None:
        return self.selected_clean / self.clean if self.clean else None

    @property
    def f_score(self) -> float | None:
        return 2 * self.selected_clean / (self.selected + self.clean) if self.selected + self.clean else None

    @property
    def noise_rate(self) -> float | None:
        return (self.rows - self.clean) / self.rows if self.rows else None

    def figures(self) -> dict[str, float | None]:
        """Under their names in a report."""
        return {
            "fsr": self.fsr,
            "precision": 1 - self.fsr,
            "recall": self.recall,
            "f_score": self.f_score,
            "noise_rate": self.noise_rate,
            "measured_rows": self.rows,
            "wrong_selected": self.selected - self.selected_clean,
        }


def measure(labels: Labels, truth: Ints, selected: Mask) -> tuple[Measured, list[Measured]]:
    """Overall, and for each given class. `truth` has the labels' codes, and UNLABELLED where it is not known."""
    known = (truth != UNLABELLED) & (labels.codes != UNLABELLED)
    clean = known & (truth == labels.codes)
    groups = (known, clean, known & selected, clean & selected)
    counts = np.stack([np.bincount(labels.codes[group], minlength=labels.classes) for group in groups], axis=1)
    return Measured(*counts.sum(axis=0).tolist()), [Measured(*row) for row in counts.tolist()]
