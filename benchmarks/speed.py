"""Time `spr select` as a whole process, beside the floor and beside cleanlab.

    python benchmarks/speed.py                       everything; the largest file takes 2.7 GB
    python benchmarks/speed.py small help            some parts
    python benchmarks/speed.py cleanlab --file x.h5  on your own features and labels

Exits with 1 if a target is missed.

The floor starts Python, imports NumPy and h5py, reads the file once in blocks of 16,384 rows, and forms one table of
class scores in float32 on all cores. From 2,048 columns it forms XᵀX too. It and spr run in turns, with Python's
bytecode cached, and the fastest run of each counts. The ratios depend on the processor.

The file is contiguous float32 HDF5: unit Gaussians around random centres of length about 4.5, with 30% of the labels
moved evenly to other classes. Such rows leave little doubt, so spr skips most refits and, on wide rows, the trial of
scorers. `cold` drops the file from the page cache before each run. `cores` pins a run to one core and then to two; by
Amdahl's law, the serial share is at most twice the ratio of the times, less 1. Most of cleanlab's time is the fit of
its classifier, which depends much on the data.
"""

import argparse
import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from speed_runs import (
    CLEANLAB,
    FLOOR,
    UNCOMPILED,
    Cost,
    Shape,
    apart,
    chill,
    data_file,
    python,
    quality,
    run,
    spr,
    warm,
    write_answers,
)

Q = 0.1
# A shape, and the most that it may take: times the floor, and MiB.
SHAPES = {
    "small": (Shape(50_000, 384, 10), 4, 400),
    "million": (Shape(1_000_000, 512, 100), 3, 1024),
    "classes": (Shape(300_000, 512, 1000), 3.5, 1024),
    "long": (Shape(10_000_000, 64, 10), 4, 450),
    "more-classes": (Shape(200_000, 256, 5000), math.inf, 4096),
    "wide": (Shape(100_000, 4096, 100), 6, 3072),
}
MOST_FOR_TEN_TIMES_THE_ROWS = 11
MOST_BYTES_A_ROW = 28
MOST_FOR_AN_OPTION = 0.5  # of the plain run
ANSWERS, BATCH_ROWS, REFERENCE_ROWS = 200, 5000, 50_000
MOST_FOR_HELP = 3
LEAST_AGAINST_CLEANLAB = 10
BUDGETS = ("16M", "64M", "256M", "1G")
HEADER = (
    "| Rows × features, classes | Floor (s) | spr (s) | Ratio | Target | Peak (MiB) | Target | Reads | FSR | Recall "
    "| |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|---|"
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
        yield path
        if not self.kept:
            path.unlink()

    def race(
        self, *commands: list[str], repeats: int | None = None, prepare: Callable[[Path], None] = warm
    ) -> list[Cost]:
        """The commands take turns, so that a busy moment does not fall on one alone."""

        def timed(place: int, command: list[str]) -> Cost:
            # Before every run, since a system may drop idle pages at any time.
            for path in (Path(word) for word in command if word.endswith(".h5") and Path(word).exists()):
                prepare(path)
            return run(command, self.output(place))

        runs = [[timed(*each) for each in enumerate(commands)] for _ in range(repeats or self.repeats)]
        return [Cost.of(list(costs)) for costs in zip(*runs, strict=True)]

    def output(self, place: int) -> Path:
        return self.scratch / f"output-{place}.txt"

    def against_floor(self, shape: Shape, most_ratio: float, most_mib: float) -> bool:
        with self.file(shape) as path:
            ours, floor = self.race(select(path), python(FLOOR, path, shape.classes))
            fsr, recall = apart(quality, path, self.output(0))
            reads = ours.bytes_read / path.stat().st_size
        ratio = ours.seconds / floor.seconds
        held = ratio <= most_ratio and ours.mib <= most_mib and fsr <= Q
        times, mib = (f"{most:,}" if most < math.inf else "none" for most in (most_ratio, most_mib))
        print(
            f"| {shape} | {floor.seconds:.2f} | {ours.seconds:.2f} | {ratio:.1f} | {times} "
            f"| {ours.mib:,.0f} | {mib} | {reads:.2f} | {fsr:.3f} | {recall:.3f} | {verdict(held)} |"
        )
        return held

    def cold(self) -> bool:
        if not hasattr(os, "posix_fadvise"):
            print("This system cannot drop a file from its cache, so a cold one is not measured.")
            return True
        print("| From a cold cache | Floor (s) | spr (s) | Ratio |\n|---|--:|--:|--:|")
        for shape in (SHAPES["million"][0], SHAPES["long"][0]):
            with self.file(shape) as path:
                ours, floor = self.race(select(path), python(FLOOR, path, shape.classes), prepare=chill)
            print(f"| {shape} | {floor.seconds:.1f} | {ours.seconds:.1f} | {ours.seconds / floor.seconds:.1f} |")
        return True

    def options(self) -> bool:
        shape, sheet, exported = SHAPES["million"][0], self.scratch / "answers.csv", self.scratch / "clean.hdf5"
        batch, earlier = (data_file(self.scratch, shape._replace(rows=rows)) for rows in (BATCH_ROWS, REFERENCE_ROWS))
        with self.file(shape) as path:
            apart(write_answers, path, sheet, ANSWERS)
            commands = {
                f"`--verified`, {ANSWERS} answers": select(path, "--verified", sheet, "--guarantee", "expected"),
                f"`--trusted`, {ANSWERS} answers": select(path, "--trusted", sheet),
                f"as the `--reference` of {BATCH_ROWS:,} rows": select(batch, "--reference", path),
                f"judged by a `--reference` of {REFERENCE_ROWS:,} rows": select(path, "--reference", earlier),
            }
            export = spr("export", path, "--list", self.output(0), "--out", exported, "--quiet")
            plain, *costs, exporting = self.race(select(path), *commands.values(), export)
        exported.unlink()
        print(f"| {shape} | Time (s) | Added | Peak (MiB) | |\n|---|--:|--:|--:|---|")
        print(f"| plain | {plain.seconds:.1f} | | {plain.mib:,.0f} | |")
        costs.append(replace(exporting, seconds=plain.seconds + exporting.seconds))
        added = [cost.seconds / plain.seconds - 1 for cost in costs]
        for name, cost, share in zip([*commands, "plain, then `spr export`"], costs, added, strict=True):
            held = verdict(share <= MOST_FOR_AN_OPTION)
            print(f"| {name} | {cost.seconds:.1f} | {share:+.0%} | {cost.mib:,.0f} | {held} |")
        return max(added) <= MOST_FOR_AN_OPTION

    def scaling(self) -> bool:
        """Narrow rows, so that the memory for each row is not hidden by that of the fit."""
        few, many = Shape(3_000_000, 16, 10), Shape(30_000_000, 16, 10)
        with self.file(many) as long, self.file(few) as short:
            more, less = self.race(select(long), select(short))
        ratio, each = more.seconds / less.seconds, (more.mib - less.mib) * 2**20 / (many.rows - few.rows)
        in_time, in_memory = ratio <= MOST_FOR_TEN_TIMES_THE_ROWS, each <= MOST_BYTES_A_ROW
        print(
            f"{many.rows:,} rows take {more.seconds:.1f} s and {few.rows:,} take {less.seconds:.1f} s: "
            f"{ratio:.1f} times (at most {MOST_FOR_TEN_TIMES_THE_ROWS}: {verdict(in_time)}).\n"
            f"They take {more.mib:,.0f} and {less.mib:,.0f} MiB: {each:.0f} bytes for each further row "
            f"(at most {MOST_BYTES_A_ROW}: {verdict(in_memory)})."
        )
        return in_time and in_memory

    def cores(self) -> bool:
        """By Amdahl's law, two cores take (1 + serial share) / 2 of one core's time."""
        if not hasattr(os, "sched_setaffinity") or len(os.sched_getaffinity(0)) < 2:
            print("One core against two needs two cores, and a system that can pin a process to one.")
            return True
        print("| Rows × features, classes | One core (s) | Two (s) | Serial share |\n|---|--:|--:|--:|")
        for shape in (SHAPES["million"][0], SHAPES["long"][0]):
            with self.file(shape) as path:
                turns = [[warm(path) or run(select(path), cores=k) for k in (1, 2)] for _ in range(self.repeats)]
            one, two = (Cost.of(list(costs)).seconds for costs in zip(*turns, strict=True))
            print(f"| {shape} | {one:.1f} | {two:.1f} | {2 * two / one - 1:.0%} |")
        return True

    def uncompiled(self) -> bool:
        print("| Rows × features, classes | Compiled (s) | NumPy alone (s) | Rows decided otherwise |")
        print("|---|--:|--:|--:|")
        for shape in (SHAPES[name][0] for name in ("million", "classes", "long")):
            with self.file(shape) as path:
                built, plain = self.race(select(path), python(UNCOMPILED, *select(path)[1:]))
            differing = apart(lines_that_differ, self.output(0), self.output(1))
            print(f"| {shape} | {built.seconds:.1f} | {plain.seconds:.1f} | {differing:,} |")
        return True

    def help(self) -> bool:
        ours, imports = self.race(spr("--help"), python("import click, rich"), repeats=5 * self.repeats)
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


OTHER_PARTS = ("cold", "options", "scaling", "cores", "uncompiled", "help", "cleanlab", "memory")


def select(path: Path, *more: object) -> list[str]:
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
            held.append(getattr(bench, name)())
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
