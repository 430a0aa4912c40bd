"""How often `spr select --verified` and `spr audit certify` are wrong, on a file whose true labels are known.

The rows are ranked once. Each repeat draws a sample as `spr audit draw` does, and answers it from the true labels.

    python benchmarks/audit.py feats.h5 --truth :true_labels --size 300 1000 --q 0.1

Exits with 1 if either is wrong more often than the confidence allows.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import binom

from spr_cli.arrays import Ints, Mask
from spr_cli.checking.confident import Ladder, Sample, upper_bound, verify
from spr_cli.checking.proof import proof_of
from spr_cli.errors import InputError, SprError
from spr_cli.labels import UNLABELLED
from spr_cli.methods.decision import Decision
from spr_cli.methods.registry import OPTIONS, choose_method
from spr_cli.runs.audit import draw_rows
from spr_cli.runtime.passes import Runner
from spr_cli.sources import Dataset, open_dataset, read_truth

SAMPLE_FILE = Path(__file__).parent.parent / "sample_data" / "feats.h5"
FALSE_ALARM = 0.001


@dataclass(frozen=True)
class Study:
    dataset: Dataset
    decision: Decision
    clean: Mask
    repeats: int
    confidence: float

    def sample(self, pool: Ints, size: int, seed: int) -> Sample:
        rows = np.searchsorted(self.dataset.index, draw_rows(pool, self.dataset.given, size, seed))
        return Sample(rows, self.clean[rows], ~self.clean[rows])

    def select(self, size: int, q: float, seed: int) -> Decision:
        return verify(self.decision, self.sample(self.dataset.index, size, seed), q, self.confidence)

    def fsr(self, rows: Ints | Mask) -> float:
        clean = self.clean[rows]
        return float(np.mean(~clean)) if len(clean) else 0.0

    def recall(self, rows: Ints | Mask) -> float:
        return float(self.clean[rows].sum() / self.clean.sum())

    def too_often(self, failures: int) -> bool:
        return bool(binom.sf(failures - 1, self.repeats, 1 - self.confidence) < FALSE_ALARM)


def plain_recall(study: Study, ladder: Ladder, sample: Sample, q: float, level: float) -> float:
    """The recall of the widest list whose binomial tail is under a fixed level."""
    tails = binom.cdf(ladder.count(sample.rows[sample.wrong]), ladder.count(sample.rows), q)
    size = ladder.sizes[tails <= level].max(initial=0)
    return study.recall(np.union1d(ladder.order[:size], sample.rows[sample.right])) if size else 0.0


def selection_line(study: Study, size: int, q: float) -> tuple[list[str], bool]:
    ladder, risk = Ladder.of(study.decision), 1 - study.confidence
    figures, advice = [], []
    for seed in range(study.repeats):
        chosen, sample = study.select(size, q, seed), study.sample(study.dataset.index, size, seed)
        proof = proof_of(chosen)
        as_proved = ladder.order[: proof.proved.kept if proof.proved else 0]
        peers = [plain_recall(study, ladder, sample, q, level) for level in (risk / len(ladder.sizes), risk)]
        lists = [study.fsr(chosen.selected) > q, study.fsr(as_proved) > q, proof.proved is None]
        figures.append([*lists, study.fsr(chosen.selected), study.recall(chosen.selected), *peers])
        if proof.rows_needed:
            advice.append(study.select(proof.rows_needed, q, seed).refusal is None)
    table = np.array(figures)
    over, over_as_proved, refused = table[:, :3].sum(axis=0).astype(int)
    means = [f"{mean:.3f}" for mean in table[:, 3:].mean(axis=0)]
    counts = [f"{size:,}", f"{q:g}", str(over), str(over_as_proved), str(refused)]
    return [*counts, *means, f"{sum(advice)} of {len(advice)}"], study.too_often(over_as_proved)


def certificate_line(study: Study, size: int) -> tuple[list[str], bool]:
    pool, fsr = study.dataset.index[study.decision.selected], study.fsr(study.decision.selected)
    samples = [study.sample(pool, size, seed) for seed in range(study.repeats)]
    bounds = np.array([upper_bound(int(each.wrong.sum()), len(each.rows), study.confidence) for each in samples])
    missed = int((bounds < fsr).sum())
    return [f"{size:,}", f"{fsr:.3f}", f"{bounds.mean():.3f}", str(missed)], study.too_often(missed)


def show(header: list[str], lines: list[tuple[list[str], bool]]) -> bool:
    print()
    for cells in (header, ["---:"] * len(header), *(cells for cells, _ in lines)):
        print("| " + " | ".join(cells) + " |")
    return any(broken for _, broken in lines)


def prepare(args: argparse.Namespace) -> Study:
    runner = Runner()
    dataset = open_dataset(args.sources, labels=args.labels, runner=runner)
    truth = read_truth(args.truth, dataset).codes[dataset.index]
    if (truth == UNLABELLED).any():
        raise InputError("The study needs a true label for every labelled row.")
    decision = choose_method(args.method, {}).decide(dataset.rows, dataset.labels, 0, runner)
    return Study(dataset, decision, truth == dataset.labels.codes, args.repeats, args.confidence)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "sources", nargs="*", default=[str(SAMPLE_FILE)], help="as for spr select; by default the sample"
    )
    parser.add_argument("--labels")
    parser.add_argument("--truth", default=":true_labels")
    parser.add_argument("--method", choices=list(OPTIONS), default="weighted")
    parser.add_argument("--size", type=int, nargs="+", default=[1000], help="checked rows")
    parser.add_argument("--q", type=float, nargs="+", default=[0.1])
    parser.add_argument("--confidence", type=float, default=0.95)
    parser.add_argument("--repeats", type=int, default=200)
    args = parser.parse_args()
    try:
        study = prepare(args)
    except SprError as error:
        parser.error(str(error))
    own = study.decision.selected
    print(f"{len(own):,} rows, {np.mean(~study.clean):.1%} wrong. Counts are out of {args.repeats} samples.")
    print(f"The {args.method} method alone: FSR {study.fsr(own):.3f}, recall {study.recall(own):.3f}.")
    header = ["Checked", "q", "Over q", "Over q as proved", "Refused", "FSR", "Recall", "Bonferroni", "Uncorrected"]
    broken = show([*header, "Advice sufficed"], [selection_line(study, size, q) for q in args.q for size in args.size])
    if own.any():
        header = ["Checked", "FSR of the method's list", "Mean bound", "Bound too low"]
        broken |= show(header, [certificate_line(study, size) for size in args.size])
    return int(broken)


if __name__ == "__main__":
    sys.exit(main())
