"""How well an order of suspicion finds the wrong labels, measured against true labels."""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats, Mask

CURVE_SHARES = np.arange(1, 11) / 10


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
