"""Every option that several commands share, declared once: as a type for a parameter, or in a group.

A method's own options default to None, so that the method supplies the default and can refuse one given in vain.
"""

import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

SIZE = re.compile(r"(\d+(?:\.\d*)?|\.\d+) *([KMGT])(?:i?B)?", re.IGNORECASE)
LEAST_MEMORY = 16 << 20
MOST_JOBS = 1024


def number(accepts: Callable[[float], bool], wanted: str) -> Callable[[str], float]:
    """A parser for a range. Typer's own `min` and `max` always include their ends, and let NaN through."""

    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not (math.isfinite(value) and accepts(value)):
            raise typer.BadParameter(f"{text} is not {wanted}.")
        return value

    return parse


open_share = number(lambda value: 0 < value < 1, "a share above 0 and below 1; for 10%, write 0.1")
closed_share = number(lambda value: 0 <= value <= 1, "a share from 0 to 1; for 10%, write 0.1")
_non_negative = number(lambda value: value >= 0, "a number of 0 or more")
_confidence = number(lambda value: 0.5 <= value <= 0.999999, "from 0.5 to 0.999999; for 95%, write 0.95")


def whole_number(least: int, most: float = math.inf) -> Callable[[str], int]:
    """A parser whose message shows the value, which Typer's own does only in some versions."""

    def parse(text: str) -> int:
        with suppress(ValueError):
            if least <= int(text) <= most:
                return int(text)
        upper = "upward" if most == math.inf else f"to {most:,}"
        raise typer.BadParameter(f"{text} is not a whole number from {least} {upper}.")

    return parse


def size_in_bytes(text: str) -> int:
    match = SIZE.fullmatch(text.strip())
    size = float(match[1]) * 1024 ** ("KMGT".index(match[2].upper()) + 1) if match else math.nan
    if not LEAST_MEMORY <= size < math.inf:
        raise typer.BadParameter(f"{text} is not a size of at least 16M; write it like 512M or 4G.")
    return int(size)


def _output_path(text: str) -> Path:
    """`Path` alone would drop a final slash, and read "" as the current folder."""
    if not text or text.endswith(("/", os.sep)):
        raise typer.BadParameter(f"{text!r} is not the name of a file.")
    return Path(text)


def one_or_all(values: list[str] | None) -> list[str] | str | None:
    """For a report."""
    return values[0] if values and len(values) == 1 else values


def value(flag: str, metavar: str, text: str, **more: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, **more)


def switch(flag: str, text: str) -> Any:
    return typer.Option(flag, help=text)


def source(flag: str, text: str) -> Any:
    return value(flag, "SOURCE", text)


def share(flag: str, text: str, parser: Callable[[str], float] = open_share) -> Any:
    return value(flag, "SHARE", text, parser=parser)


def file(flag: str, text: str) -> Any:
    return value(flag, "FILE", text, parser=_output_path)


Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...",
        help="The features: FILE, FILE:NAME, or - for standard input. Several files are read as one, in order.",
    ),
]
Q = Annotated[float | None, share("--q", "Ceiling on the share of wrong labels selected.  [default: 0.1]")]
Labels = Annotated[str | None, source("--labels", "Where the labels are, if not beside the features.")]
Votes = Annotated[
    str | None,
    source(
        "--votes",
        "Several annotators' labels, whose consensus takes the place of --labels: a column for each annotator, or "
        "lines of row or id, annotator and label.",
    ),
]
Truth = Annotated[str | None, source("--truth", "True labels, used only to measure the result.")]
Unlabelled = Annotated[
    list[str] | None,
    value("--unlabelled", "LABEL", "A label that means 'no label', in place of -1 and -100. May be repeated."),
]
Ids = Annotated[str | None, source("--ids", "Your own identifier for each row, such as its path.")]
Confidence = Annotated[
    float | None, share("--confidence", "Confidence of the bound from checked rows.  [default: 0.95]", _confidence)
]
Out = Annotated[Path | None, file("--out", "Write here instead of to standard output.")]
Reports = Annotated[list[Path] | None, file("--report", "Write a .json report. May be repeated.")]
Plot = Annotated[Path | None, file("--plot", "Draw the result, as .png, .svg or .pdf.")]
Seed = Annotated[int, value("--seed", "N", "Seed of every random choice.", parser=whole_number(0))]
Scheduler = Annotated[
    str | None, value("--scheduler", "ADDRESS", "Run the passes on a Dask cluster, such as tcp://HOST:8786.")
]
Quiet = Annotated[bool, switch("--quiet", "Print only warnings and errors.")]


class Group:
    """Options that go together. A command takes the group as one parameter, and `app` lists each field."""

    def given(self) -> dict[str, Any]:
        """Those that the user gave, as Python names them: `--no-relax` is `relax=False`."""
        found = {name: item for name, item in vars(self).items() if item is not None and item is not False}
        return {name.removeprefix("no_"): False if name.startswith("no_") else item for name, item in found.items()}


@dataclass(frozen=True)
class Data(Group):
    sources: Sources
    labels: Labels = None
    unlabelled: Unlabelled = None
    skip_bad_rows: Annotated[
        bool, switch("--skip-bad-rows", "Leave out rows with NaN or infinity, and failed rows of zeros.")
    ] = False


@dataclass(frozen=True)
class Resources(Group):
    jobs: Annotated[
        int | None, value("--jobs", "N", "Cores to use; by default, all.", parser=whole_number(1, MOST_JOBS))
    ] = None
    memory: Annotated[int | None, value("--memory", "SIZE", "Memory budget, such as 4G.", parser=size_in_bytes)] = None
    quiet: Quiet = False


@dataclass(frozen=True)
class KnockoffOptions(Group):
    per_class: Annotated[bool, switch("--per-class", "Set a threshold for each class, to hold q in each.")] = False
    recipe: Annotated[
        Literal["paper", "authors"] | None,
        value("--recipe", "NAME", "Knockoffs: the paper, or the authors' code, which has no q.  [default: paper]"),
    ] = None
    knockoff: Annotated[
        Literal["random", "confident"] | None,
        value("--knockoff", "KIND", "Knockoffs: a random other class, or the confident top one.  [default: random]"),
    ] = None
    level: Annotated[
        Literal["theorem", "plain"] | None,
        value("--level", "RULE", "Knockoffs: theorem is q(c - 2)/(2c) for c classes; plain is q.  [default: theorem]"),
    ] = None
    no_relax: Annotated[bool, switch("--no-relax", "Knockoffs: exit with 3 rather than raise the level.")] = False


@dataclass(frozen=True)
class SprOptions(Group):
    keep: Annotated[float | None, share("--keep", "SPR: the share of each class to keep.  [default: 0.5]")] = None
    penalty: Annotated[
        Literal["group", "l1"] | None,
        value("--penalty", "NAME", "SPR: group penalises a row's error as a whole; l1 each entry.  [default: group]"),
    ] = None
    ridge: Annotated[
        float | None,
        value(
            "--ridge",
            "X",
            "SPR: the ridge, in mean eigenvalues of the standardised features. By default 0 with 20 rows a column or "
            "more, and otherwise 2 * columns / rows.",
            parser=_non_negative,
        ),
    ] = None
    dims: Annotated[
        int | None, value("--dims", "N", "SPR: keep only this many principal components.", parser=whole_number(1))
    ] = None
    no_intercept: Annotated[bool, switch("--no-intercept", "SPR: fit without an intercept.")] = False
    pieces: Annotated[bool, switch("--pieces", "SPR: solve in parallel, in pieces of 10 classes of 75 rows.")] = False
