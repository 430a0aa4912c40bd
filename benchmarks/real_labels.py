"""FSR and recall on labels with real errors: unchecked, with random answers, and by cleanlab.

Name each set of labels as FILE:NAME, in an HDF5 file that also has `features` and `true_labels`.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
from audit import prepare
from validity import cleanlab

from spr_cli.answers.proof import Guarantee
from spr_cli.core.runtime.passes import Runner


def parser_for(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--people", nargs="+", default=[], metavar="FILE:NAME", help="labels that people gave")
    parser.add_argument("--machine", nargs="+", default=[], metavar="FILE:NAME", help="labels from rules or models")
    parser.add_argument("--rows", type=int, default=10_000, help="a larger set is cut to so many, at random")
    parser.add_argument("--seed", type=int, default=0)
    return parser


def parse(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, dict[str, list[str]]]:
    """The options, and the sets of labels by who made them."""
    args = parser.parse_args()
    if not args.people + args.machine:
        parser.error("name at least one set of labels")
    return args, {title: sources for title, sources in (("People", args.people), ("Machine", args.machine)) if sources}


def load(source: str, args: argparse.Namespace) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, labels and true labels."""
    path, _, name = source.rpartition(":")
    with h5py.File(path) as file:
        rows = np.sort(np.random.default_rng(args.seed).permutation(len(file[name]))[: args.rows])
        return file["features"][:][rows].astype(np.float32), file[name][:][rows], file["true_labels"][:][rows]


def measure(source: str, args: argparse.Namespace, folder: Path) -> list[tuple[float, float]]:
    features, labels, truth = load(source, args)
    with h5py.File(folder / "case.h5", "w") as case:
        case.update(features=features, labels=labels, true_labels=truth)
    study, guarantee = prepare([str(folder / "case.h5")], None, ":true_labels"), Guarantee("expected", args.q, 0.95)
    figures = [study.score(study.ranked.cut.selected)]
    for size in args.answers:
        lists = (study.select(size, guarantee, seed)[0].cut.selected for seed in range(args.repeats))
        figures.append(np.mean([study.score(selected) for selected in lists], axis=0))
    figures.append(study.score(cleanlab(features, study.dataset.labels, np.random.default_rng(0), Runner())[None]))
    print(source, *(f"{fsr:.3f} {recall:.2f}" for fsr, recall in figures), sep=" | ", file=sys.stderr, flush=True)
    return figures


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--answers", type=int, nargs="+", default=[100, 200])
    parser.add_argument("--q", type=float, default=0.1)
    parser.add_argument("--repeats", type=int, default=20, help="samples of each size")
    args, groups = parse(parser)
    with tempfile.TemporaryDirectory() as folder:
        tables = [np.array([measure(source, args, Path(folder)) for source in sources]) for sources in groups.values()]

    print("| |" + "".join(f" {title}: mean FSR | worst FSR | recall |" for title in groups))
    print("|---|" + "--:|" * 3 * len(groups))
    for line, name in enumerate(["`spr`, unchecked", *(f"`spr`, {size} answers" for size in args.answers), "cleanlab"]):
        figures = [(table[:, line, 0].mean(), table[:, line, 0].max(), table[:, line, 1].mean()) for table in tables]
        print(f"| {name} |" + "".join(" {:.3f} | {:.2f} | {:.2f} |".format(*each) for each in figures))


if __name__ == "__main__":
    main()
