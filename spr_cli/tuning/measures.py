"""How good a list of rows, or an order of suspicion, is against true labels."""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import UNLABELLED, Labels

CURVE_SHARES = np.arange(1, 11) / 10


@dataclass(frozen=True)
class Measured:
    """Counts among the rows whose true label is known. Clean rows are the positives. A ratio of nothing is None."""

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


@dataclass(frozen=True)
class RankingQuality:
    """The three scores are None unless there are both wrong and clean rows."""

    wrong_rows: int
    auc: float | None  # the chance that a wrong row ranks before a clean one
    average_precision: float | None
    r_precision: float | None  # the share of wrong labels among the first `wrong_rows` rows
    curve: list[dict[str, float]]  # the FSR and recall of keeping the least suspect tenth, two tenths, ...


def measure_ranking(wrong: Mask) -> RankingQuality:
    """`wrong` lists the rows in their order, most suspect first."""
    total, found = len(wrong), np.cumsum(wrong)
    errors = int(np.count_nonzero(wrong))
    clean = total - errors
    if not errors or not clean:
        return RankingQuality(errors, None, None, None, [])
    kept = np.ceil(CURVE_SHARES * total - 1e-9).astype(np.int64)
    kept_wrong: Floats = np.cumsum(wrong[::-1])[kept - 1].astype(np.float64)
    return RankingQuality(
        wrong_rows=errors,
        auc=float(found[~wrong].mean() / errors),
        average_precision=float(np.mean(found[wrong] / (np.flatnonzero(wrong) + 1))),
        r_precision=float(found[errors - 1] / errors),
        curve=[
            {"kept_share": float(share), "fsr": float(bad / size), "recall": float((size - bad) / clean)}
            for share, size, bad in zip(CURVE_SHARES, kept, kept_wrong, strict=True)
        ],
    )
