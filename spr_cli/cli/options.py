"""Options that several commands share, as types for their parameters. The comment gives the default to use."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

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
non_negative = number(lambda value: value >= 0, "a number of 0 or more")


def size_in_bytes(text: str) -> int:
    match = SIZE.fullmatch(text.strip())
    size = float(match[1]) * 1024 ** ("KMGT".index(match[2].upper()) + 1) if match else math.nan
    if not LEAST_MEMORY <= size < math.inf:
        raise typer.BadParameter(f"{text} is not a size of at least 16M; write it like 512M or 4G.")
    return int(size)


def output_path(text: str) -> Path:
    """Parser for every output option. `Path` alone would drop a final slash, and read "" as the current folder."""
    if not text or text.endswith("/"):
        raise typer.BadParameter(f"{text!r} is not the name of a file.")
    return Path(text)


Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...",
        help="The features: FILE, FILE:NAME, or - for standard input. Several files are read as one, in order.",
    ),
]
Q = Annotated[  # 0.1
    float,
    typer.Option("--q", parser=open_share, metavar="SHARE", help="Ceiling on the share of wrong labels selected."),
]
LabelsSource = Annotated[  # None
    str | None, typer.Option("--labels", metavar="SOURCE", help="Where the labels are, if not beside the features.")
]
Truth = Annotated[  # None
    str | None, typer.Option("--truth", metavar="SOURCE", help="True labels, used only to measure the result.")
]
Unlabelled = Annotated[  # None
    list[str] | None,
    typer.Option(
        "--unlabelled",
        metavar="LABEL",
        help="A label that means 'no label', in place of -1 and -100. May be repeated.",
    ),
]
SkipBadRows = Annotated[  # False
    bool, typer.Option("--skip-bad-rows", help="Leave out rows whose features hold NaN or infinity.")
]
Ids = Annotated[  # None
    str | None, typer.Option("--ids", metavar="SOURCE", help="Your own identifier for each row, such as its path.")
]
Null = Annotated[  # False
    bool, typer.Option("-0", "--null", help="End each item with a NUL instead of a newline, for xargs -0.")
]
Out = Annotated[  # None
    Path | None,
    typer.Option("--out", parser=output_path, metavar="FILE", help="Write here instead of to standard output."),
]
Reports = Annotated[  # None
    list[Path] | None,
    typer.Option("--report", parser=output_path, metavar="FILE", help="Write a .json report. May be repeated."),
]
Seed = Annotated[int, typer.Option("--seed", min=0, metavar="N", help="Seed of every random choice.")]  # 0
Jobs = Annotated[  # None
    int | None, typer.Option("--jobs", min=1, max=MOST_JOBS, metavar="N", help="Cores to use; by default, all.")
]
Memory = Annotated[  # None
    int | None,
    typer.Option("--memory", parser=size_in_bytes, metavar="SIZE", help="Memory budget, such as 512M or 4G."),
]
Scheduler = Annotated[  # None
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Run the passes on a Dask cluster, such as tcp://HOST:8786."),
]
Quiet = Annotated[bool, typer.Option("--quiet", help="Print only warnings and errors.")]  # False
