"""Time `spr select` as a whole process, beside the floor and beside cleanlab. docs/speed.md gives the method.

    python benchmarks/speed.py                       everything; the largest file takes 2.7 GB
    python benchmarks/speed.py small help            some parts
    python benchmarks/speed.py cleanlab --file x.h5  on your own features and labels

Exits with 1 if a target is missed.
"""

import argparse
import math
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from speed_runs import CLEANLAB, FLOOR, Cost, Shape, apart, data_file, python, quality, run, spr

Q = 0.1
# A shape, and the most that it may take: times the floor, and MiB.
SHAPES = {
    "small": (Shape(50_000, 384, 10), 3, 400),
    "million": (Shape(1_000_000, 512, 100), 3, 1024),
    "classes": (Shape(300_000, 512, 1000), 6, 1024),
    "long": (Shape(10_000_000, 64, 10), 8, 1024),
    "more-classes": (Shape(200_000, 256, 5000), math.inf, 4096),
    "wide": (Shape(100_000, 4096, 100), 6, 3072),
}
MOST_FOR_TEN_TIMES_THE_ROWS = 11
MOST_FOR_HELP = 3
LEAST_AGAINST_CLEANLAB = 10
BUDGETS = ("16M", "64M", "256M", "1G")
HEADER = (
    "| Rows × features, classes | Floor (s) | spr (s) | Ratio | Target | Peak (MiB) | Target | FSR | Recall | |\n"
    "|---|--:|--:|--:|--:|--:|--:|--:|--:|---|"
)


def verdict(held: bool) -> str:
    return "met" if held else "MISSED"


@dataclass(frozen=True)
class Bench:
    scratch: Path
    kept: Path | None
    own_file: Path | None
    repeats: int

    @contextmanager
    def file(self, shape: Shape) -> Iterator[Path]:
        path = data_file(self.kept or self.scratch, shape)
        with open(path, "rb") as file:  # into the page cache, so that the first to run does not pay for the disk
            while file.read(1 << 22):
                pass
        yield path
        if not self.kept:
            path.unlink()

    def race(self, *commands: list[str], repeats: int | None = None) -> list[Cost]:
        """The commands take turns, so that a busy moment does not fall on one alone."""
        turns = range(repeats or self.repeats)
        runs = [[run(command, self.output(k)) for k, command in enumerate(commands)] for _ in turns]
        return [Cost.of(list(costs)) for costs in zip(*runs, strict=True)]

    def output(self, place: int) -> Path:
        return self.scratch / f"output-{place}.txt"

    def against_floor(self, shape: Shape, most_ratio: float, most_mib: float) -> bool:
        with self.file(shape) as path:
            ours, floor = self.race(select(path), python(FLOOR, path, shape.classes))
            fsr, recall = apart(quality, path, self.output(0))
        ratio = ours.seconds / floor.seconds
        held = ratio <= most_ratio and ours.mib <= most_mib and fsr <= Q
        times, mib = (f"{most:,}" if most < math.inf else "none" for most in (most_ratio, most_mib))
        print(
            f"| {shape} | {floor.seconds:.2f} | {ours.seconds:.2f} | {ratio:.1f} | {times} "
            f"| {ours.mib:,.0f} | {mib} | {fsr:.3f} | {recall:.3f} | {verdict(held)} |"
        )
        return held

    def scaling(self) -> bool:
        whole = SHAPES["long"][0]
        tenth = whole._replace(rows=whole.rows // 10)
        with self.file(whole) as long, self.file(tenth) as short:
            more, less = self.race(select(long), select(short))
        ratio = more.seconds / less.seconds
        held = ratio <= MOST_FOR_TEN_TIMES_THE_ROWS
        print(
            f"{whole.rows:,} rows take {more.seconds:.2f} s and {tenth.rows:,} take {less.seconds:.2f} s: "
            f"{ratio:.1f} times (at most {MOST_FOR_TEN_TIMES_THE_ROWS}: {verdict(held)}), "
            f"in {more.mib:,.0f} and {less.mib:,.0f} MiB."
        )
        return held

    def help(self) -> bool:
        ours, imports = self.race(spr("--help"), python("import typer, rich"), repeats=5 * self.repeats)
        ratio = ours.seconds / imports.seconds
        print(
            f"spr --help takes {ours.seconds:.3f} s and importing Typer and Rich {imports.seconds:.3f} s: "
            f"{ratio:.1f} times (at most {MOST_FOR_HELP}: {verdict(ratio <= MOST_FOR_HELP)})."
        )
        return ratio <= MOST_FOR_HELP

    def cleanlab(self) -> bool:
        """The target is for real embeddings. On made-up Gaussians, logistic regression converges in a few steps."""
        path = self.own_file or data_file(self.kept or self.scratch, SHAPES["small"][0])
        costs = self.race(select(path, "--labels", ":labels"), python(CLEANLAB, path))
        for place, (name, cost) in enumerate(zip(("spr", "cleanlab"), costs, strict=True)):
            fsr, recall = apart(quality, path, self.output(place))
            measured = "" if math.isnan(fsr) else f", FSR {fsr:.3f}, recall {recall:.3f}"
            print(f"{name} on {path.name}: {cost.seconds:.2f} s, {cost.mib:,.0f} MiB{measured}")
        ratio = costs[1].seconds / costs[0].seconds
        held = ratio >= LEAST_AGAINST_CLEANLAB
        target = f"at least {LEAST_AGAINST_CLEANLAB}: {verdict(held)}" if self.own_file else "made-up rows: no target"
        print(f"spr is {ratio:.1f} times as fast ({target}).")
        return held or not self.own_file

    def memory(self) -> bool:
        shape = SHAPES["million"][0]
        with self.file(shape) as path:
            costs = self.race(*(select(path, "--memory", budget) for budget in BUDGETS), repeats=1)
        print(f"| `--memory` on {shape} | Time (s) | Peak (MiB) | Rows decided otherwise |\n|---|--:|--:|--:|")
        for place, (budget, cost) in enumerate(zip(BUDGETS, costs, strict=True)):
            differing = apart(lines_that_differ, self.output(place), self.output(len(BUDGETS) - 1))
            print(f"| {budget} | {cost.seconds:.1f} | {cost.mib:,.0f} | {differing:,} |")
        return True


OTHER_PARTS = {"scaling": Bench.scaling, "help": Bench.help, "cleanlab": Bench.cleanlab, "memory": Bench.memory}


def select(path: Path, *more: str) -> list[str]:
    return spr("select", path, "--q", Q, "--quiet", *more)


def lines_that_differ(one: Path, other: Path) -> int:
    return len(set(one.read_bytes().split()) ^ set(other.read_bytes().split()))


def parse() -> argparse.Namespace:
    known = [*SHAPES, *OTHER_PARTS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(known))
    parser.add_argument("--shape", type=int, nargs=3, metavar=("ROWS", "COLUMNS", "CLASSES"), help="one of your own")
    parser.add_argument("--file", type=Path, help="for cleanlab: HDF5 with features, labels and perhaps true_labels")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest run of each counts")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="keep the files here, and reuse them")
    options = parser.parse_args()
    options.parts = options.parts or ([] if options.shape else known)
    if unknown := set(options.parts) - set(known):
        parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(known)}")
    if options.repeats < 1:
        parser.error("--repeats must be 1 or more")
    return options


def main() -> int:
    options = parse()
    sys.stdout.reconfigure(line_buffering=True)
    if options.data:
        options.data.mkdir(parents=True, exist_ok=True)
    cases = [SHAPES[name] for name in options.parts if name in SHAPES]
    cases += [(Shape(*options.shape), math.inf, math.inf)] if options.shape else []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), options.data, options.file, options.repeats)
        if cases:
            print(HEADER)
        held = [bench.against_floor(*case) for case in cases]
        for name in filter(OTHER_PARTS.__contains__, options.parts):
            print()
            held.append(OTHER_PARTS[name](bench))
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
