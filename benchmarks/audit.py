"""How often the guarantees from checked rows fail, and how many good rows they keep.

The method ranks the rows once. Then many samples are drawn as `spr audit draw` does, and answered from the true labels.
It exits with 1 if a guarantee or a bound fails more often than chance explains.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import binom, sem

from spr_cli.answers.answers import gather_answers, with_guarantee
from spr_cli.answers.draw import shuffled
from spr_cli.answers.proof import Guarantee, Proof
from spr_cli.answers.sample import Sample
from spr_cli.core.arrays import Ints, Mask
from spr_cli.core.errors import InputError, SprError
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import Dataset, open_dataset, read_truth
from spr_cli.ranking.decision import Decision
from spr_cli.selection.methods import OPTIONS, choose_method

SAMPLE_FILE = Path(__file__).parent.parent / "sample_data" / "feats.h5"
FALSE_ALARM = 0.001
HEADER = ["Guarantee", "Answers", "Mean FSR", "Mean recall", "Over q", "Refused", "Mean bound", "Bound too low"]


@dataclass(frozen=True)
class Study:
    dataset: Dataset
    ranked: Decision
    truth: Ints

    def select(self, size: int, guarantee: Guarantee, seed: int) -> tuple[Decision, Proof]:
        index, labels = self.dataset.index, self.dataset.labels
        rows = np.searchsorted(index, shuffled(index, self.dataset.given, size, seed))
        right = self.truth[rows] == labels.codes[rows]
        sample = Sample(rows, right, ~right, self.truth[rows])
        answered, rng = gather_answers(sample, None, self.dataset), np.random.default_rng(seed)
        return with_guarantee(self.dataset.rows, labels, self.ranked, answered, sample, guarantee, rng, Runner())

    def score(self, selected: Mask) -> tuple[float, float]:
        """FSR and recall. A refusal has 0 for both."""
        clean = self.truth == self.dataset.labels.codes
        return (selected & ~clean).sum() / max(selected.sum(), 1), (selected & clean).sum() / clean.sum()


def prepare(sources: list[str], labels: str | None, truth: str, method: str = "weighted") -> Study:
    runner = Runner()
    dataset = open_dataset(sources, labels=labels, runner=runner)
    codes = read_truth(truth, dataset).codes[dataset.index]
    if (codes == UNLABELLED).any():
        raise InputError("The study needs a true label for every labelled row.")
    return Study(dataset, choose_method(method, {}).decide(dataset.rows, dataset.labels, 0, runner), codes)


def line(study: Study, size: int, guarantee: Guarantee, repeats: int) -> tuple[list[str], bool]:
    lists = (study.select(size, guarantee, seed) for seed in range(repeats))
    fsr, recall, bound = np.array(
        [(*study.score(each.cut.selected), proof.upper_bound) for each, proof in lists], float
    ).T
    given, missed = ~np.isnan(bound), int((fsr > bound).sum())
    broken = binom.sf(missed - 1, repeats, 1 - guarantee.confidence) < FALSE_ALARM
    broken |= fsr.mean() > guarantee.q + 3 * sem(fsr)
    figures = f"{fsr.mean():.3f}", f"{recall.mean():.2f}", (fsr > guarantee.q).sum(), (~given).sum()
    mean_bound = f"{bound[given].mean():.3f}" if given.any() else "-"
    return [guarantee.kind, f"{size:,}", *map(str, figures), mean_bound, str(missed)], bool(broken)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="*", default=[str(SAMPLE_FILE)], help="as for spr select")
    parser.add_argument("--labels")
    parser.add_argument("--truth", default=":true_labels")
    parser.add_argument("--method", choices=list(OPTIONS), default="weighted")
    parser.add_argument("--size", type=int, nargs="+", default=[100, 200, 1000], help="checked rows")
    parser.add_argument("--q", type=float, default=0.1)
    parser.add_argument("--confidence", type=float, default=0.95)
    parser.add_argument("--repeats", type=int, default=100)
    args = parser.parse_args()
    try:
        study = prepare(args.sources, args.labels, args.truth, args.method)
    except SprError as error:
        parser.error(str(error))
    print("Unchecked: FSR {:.3f}, recall {:.2f}.".format(*study.score(study.ranked.cut.selected)), end=" ")
    print(f"Counts are out of {args.repeats} samples.\n")
    guarantees = [Guarantee(kind, args.q, args.confidence) for kind in ("expected", "confident")]
    lines = [line(study, size, guarantee, args.repeats) for guarantee in guarantees for size in args.size]
    for cells in (HEADER, ["---", *["---:"] * (len(HEADER) - 1)], *(cells for cells, _ in lines)):
        print("| " + " | ".join(cells) + " |")
    return int(any(broken for _, broken in lines))


if __name__ == "__main__":
    sys.exit(main())
