"""Time each job of spr as a whole process, beside a peer in the same run. Exits with 1 if a target is missed.

    python benchmarks/speed.py                             the main lines; the largest file takes 2.6 GB
    python benchmarks/speed.py answers fix --scale 0.1     some lines, with a tenth of the rows
    python benchmarks/speed.py tenfold options shapes      the further lines
    python benchmarks/speed.py cleanlab --file x.h5        on your own features and labels

The floor starts Python, imports NumPy and h5py, reads the file once in blocks of 16,384 rows, and forms one table of
class scores in float32 on all cores. From 2,048 columns it forms XᵀX too. A job and its peer run in turns, with the
files and Python's bytecode cached, and the fastest run of each counts. The ratios depend on the processor.

The features are contiguous float32 HDF5: unit Gaussians around random centres of length about 4.5, with 30% of the
labels moved evenly to other classes. Such rows leave little doubt, so spr skips most refits, and answers are compared
with few rows. Harder data takes longer. The targets are for the full number of rows.
"""

import argparse
import math
import shlex
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from speed_runs import (
    CHECKER,
    CLEANLAB,
    FLOOR,
    UNCOMPILED,
    WAITS,
    Cost,
    Shape,
    apart,
    companion,
    data_file,
    python,
    quality,
    run,
    spr,
    warm,
)

Q = 0.1
MILLION, MEDIUM = Shape(1_000_000, 512, 100), Shape(200_000, 256, 20)
MAIN = ("floor", "classes", "long", "answers", "fix", "wait", "csv", "votes", "tags", "numbers")
FURTHER = ("tenfold", "options", "shapes", "help", "cleanlab")
HEADER = "| Job | Time (s) | Peer | Its time (s) | Ratio | Target | Peak (MiB) | FSR, recall | |\n"
HEADER += "|---|--:|---|--:|--:|--:|--:|--:|---|"


@dataclass(frozen=True)
class Line:
    job: str
    ours: Cost
    peer: str
    theirs: Cost
    most: float = math.inf  # times the peer
    most_mib: float = 1024
    quality: tuple[float, float] | None = None  # FSR and recall

    @property
    def held(self) -> bool:
        return self.ours.seconds <= self.most * self.theirs.seconds and self.ours.mib <= self.most_mib

    def __str__(self) -> str:
        ours, theirs = self.ours.seconds, self.theirs.seconds
        most = f"{self.most:g}" if self.most < math.inf else ""
        found = "{:.3f}, {:.3f}".format(*self.quality) if self.quality else ""
        return (
            f"| {self.job} | {ours:.2f} | {self.peer} | {theirs:.2f} | {ours / theirs:.2f} | {most} "
            f"| {self.ours.mib:,.0f} | {found} | {'met' if self.held else 'MISSED'} |"
        )


def select(*words: object) -> list[str]:
    return spr("select", *words, "--q", Q, "--quiet")


def fix(path: Path, log: Path, out: Path) -> list[str]:
    ask = shlex.join(python(CHECKER, companion(path, "truth.npy")))
    return spr("fix", path, "--budget", 400, "--ask", ask, "--answers", log, "--out", out, "--quiet")


@dataclass(frozen=True)
class Bench:
    """Each name in MAIN and FURTHER is a method that yields lines."""

    scratch: Path
    folder: Path
    given: argparse.Namespace

    def scaled(self, shape: Shape) -> Shape:
        return shape._replace(rows=round(shape.rows * self.given.scale))

    def file(self, shape: Shape) -> Path:
        return data_file(self.folder, self.scaled(shape))

    def output(self, place: int) -> Path:
        return self.scratch / f"output-{place}.txt"

    def race(self, *commands: list[str]) -> list[Cost]:
        """The commands take turns, so that a busy moment does not fall on one alone."""

        def timed(place: int, command: list[str]) -> Cost:
            for name in ("log.csv", "out.h5"):
                (self.scratch / name).unlink(missing_ok=True)
            # Before every run, since a system may drop idle pages at any time.
            for word in (word.partition(":")[0] for word in command):
                if word.startswith(str(self.folder)) and Path(word).exists():
                    warm(Path(word))
            return run(command, self.output(place))

        runs = [[timed(*each) for each in enumerate(commands)] for _ in range(self.given.repeats)]
        return [Cost.of(list(costs)) for costs in zip(*runs, strict=True)]

    def against_floor(self, shape: Shape, most: float, most_mib: float = 1024) -> Iterator[Line]:
        path = self.file(shape)
        ours, floor = self.race(select(path), python(FLOOR, path, shape.classes))
        found = apart(quality, path, self.output(0))
        yield Line(f"`select`, {self.scaled(shape)}", ours, "the floor", floor, most, most_mib, found)

    def against_plain(self, job: str, command: list[str], path: Path, most: float = math.inf) -> Line:
        ours, plain = self.race(command, select(path))
        return Line(job, ours, "plain `select`", plain, most)

    def floor(self) -> Iterator[Line]:
        return self.against_floor(MILLION, 2.5)

    def classes(self) -> Iterator[Line]:
        return self.against_floor(MILLION._replace(classes=1000), 3.5)

    def long(self) -> Iterator[Line]:
        return self.against_floor(Shape(10_000_000, 64, 10), 4, 450)

    def shapes(self) -> Iterator[Line]:
        yield from self.against_floor(Shape(50_000, 384, 10), 4, 400)
        yield from self.against_floor(Shape(300_000, 512, 1000), 3.5)
        yield from self.against_floor(Shape(100_000, 4096, 100), 6, 3072)
        yield from self.of_targets("1,000 tags", "tags1000", "--target", "tags", most=math.inf)

    def answers(self) -> Iterator[Line]:
        command = select(path := self.file(MILLION), "--verified", companion(path, "answers.csv"))
        line = self.against_plain("`select` with 200 answers", [*command, "--guarantee", "expected"], path, 1.5)
        yield replace(line, quality=apart(quality, path, self.output(0)))

    def fix(self) -> Iterator[Line]:
        path, out = self.file(MILLION), self.scratch / "out.h5"
        export = spr("export", path, "--list", companion(path, "all.npy"), "--out", out, "--quiet")
        ours, write, plain = self.race(fix(path, self.scratch / "log.csv", out), export, select(path))
        ours = replace(ours, seconds=ours.seconds - write.seconds)
        job = f"`fix` with 400 answers, less the {write.seconds:.1f} s of an `export` of every row"
        yield Line(job, ours, "plain `select`", plain, 3)

    def wait(self) -> Iterator[Line]:
        paths = self.file(MILLION), data_file(self.folder, MILLION._replace(rows=10_000))
        costs = self.race(
            *(python(WAITS, path, companion(path, "truth.npy"), self.scratch / "log.csv") for path in paths)
        )
        many, few = (replace(cost, seconds=float(self.output(k).read_text())) for k, cost in enumerate(costs))
        yield Line("the longest wait between two batches of `fix`", many, "the same at 10,000 rows", few, 2)

    def csv(self) -> Iterator[Line]:
        path = companion(self.file(MEDIUM), "table.csv")
        ours, read = self.race(select(path), python("import sys, pyarrow.csv as c; c.read_csv(sys.argv[1])", path))
        yield Line(f"`select` on a CSV, {self.scaled(MEDIUM)}", ours, "`pyarrow.csv.read_csv`", read, 2.5)

    def votes(self) -> Iterator[Line]:
        command = select(f"{(path := self.file(MEDIUM))}:features", "--votes", companion(path, "votes.parquet"))
        yield self.against_plain(f"`select --votes`, three a row, {self.scaled(MEDIUM)}", command, path, 4)

    def of_targets(self, job: str, name: str, *words: object, most: float = 1.5) -> Iterator[Line]:
        labels = companion(path := self.file(MILLION), "targets.h5")
        command = spr("select", path, "--labels", f"{labels}:{name}", *words, "--q", 0.5, "--quiet")
        yield self.against_plain(f"`select` with {job}", command, path, most)

    def tags(self) -> Iterator[Line]:
        return self.of_targets("100 tags", "tags100", "--target", "tags")

    def numbers(self) -> Iterator[Line]:
        return self.of_targets("numbers", "numbers", "--tolerance", 0.5)

    def options(self) -> Iterator[Line]:
        path, earlier = self.file(MILLION), self.file(MILLION._replace(rows=50_000))
        commands = {
            "`select` with 200 trusted answers": select(path, "--trusted", companion(path, "answers.csv")),
            "`select` by a `--reference` of a twentieth as many rows": select(path, "--reference", earlier),
            "`select --memory 64M`": select(path, "--memory", "64M"),
            "`select`, installed with no C compiler": python(UNCOMPILED, *select(path)[1:]),
        }
        *costs, plain = self.race(*commands.values(), select(path))
        return (Line(job, cost, "plain `select`", plain) for job, cost in zip(commands, costs, strict=True))

    def tenfold(self) -> Iterator[Line]:
        shape, out = Shape(1_000_000, 64, 10), self.scratch / "out.h5"

        def commands(path: Path) -> dict[str, list[str]]:
            every = companion(path, "all.npy")
            more = {
                "review": [],
                "audit draw": [],
                "export": ["--list", every, "--out", out],
                "duplicates": [],
                "outliers": [],
                "corrupt": ["--labels", ":true_labels", "--noise", "symmetric", "--rate", 0.2, "--out", out],
                "cv": [],
                "inspect": [],
                "path": [],
                "knockoffs": [],
            }
            found = {name: spr(*name.split(), path, *words, "--quiet") for name, words in more.items()}
            return {"select": select(path), "fix": fix(path, self.scratch / "log.csv", out), **found}

        many, few = (commands(self.file(each)) for each in (shape, shape._replace(rows=shape.rows // 10)))
        for name in many:
            more, less = self.race(many[name], few[name])
            yield Line(f"`{name}`, {self.scaled(shape)}", more, "a tenth of the rows", less, 11)

    def help(self) -> Iterator[Line]:
        ours, imports = self.race(spr("--help"), python("import click, rich"))
        yield Line("`spr --help`", ours, "importing Click and Rich", imports, 3)

    def cleanlab(self) -> Iterator[Line]:
        """The target is for real embeddings. On made-up Gaussians, logistic regression converges in a few steps."""
        path = self.given.file or self.file(Shape(50_000, 384, 10))
        ours, theirs = self.race(select(path, "--labels", ":labels"), python(CLEANLAB, path))
        most = 0.1 if self.given.file else math.inf
        yield Line(f"`select` on {path.name}", ours, "cleanlab and its classifier", theirs, most)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lines", nargs="*", metavar="LINE", help=", ".join(MAIN + FURTHER))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of rows")
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, 10), help="the fastest run of each counts")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="keep the files here, and reuse them")
    parser.add_argument("--file", type=Path, help="for cleanlab: HDF5 with features and labels")
    options = parser.parse_args()
    if unknown := set(options.lines) - {*MAIN, *FURTHER}:
        parser.error(f"there is no line {unknown.pop()}; choose from {', '.join(MAIN + FURTHER)}")
    print(HEADER, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.data or Path(scratch, "data")).mkdir(parents=True, exist_ok=True)
        bench, missed = Bench(Path(scratch), folder.resolve(), options), False
        for line in (line for name in options.lines or MAIN for line in getattr(bench, name)()):
            print(line, flush=True)
            missed |= not line.held
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
