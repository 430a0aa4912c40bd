"""The options of `spr select`. A method's own default to None, so that one given in vain can be refused."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from spr_cli.cli.options import closed_share, non_negative, number, open_share, output_path

NEGATED = ("relax", "intercept")

_confidence = number(lambda value: 0 <= value < 1, "a chance of at least 0 and below 1")
_rows_or_share = number(
    lambda value: value >= 0 and (value < 1 or value.is_integer()), "a whole number of rows, or a share below 1"
)


def flag(name: str) -> str:
    """An option of `selection.methods`, as it is typed."""
    return f"--{'no-' * (name in NEGATED)}{name.replace('_', '-')}"


Q = Annotated[
    float | None,
    typer.Option(
        "--q",
        parser=open_share,
        metavar="SHARE",
        help="Ceiling on the share of wrong labels among the selected rows.  [default: 0.1]",
    ),
]
Method = Annotated[
    Literal["weighted", "knockoffs", "spr"],
    typer.Option(
        metavar="NAME",
        help="weighted (the weighted knockoff filter), or the published knockoffs or spr. "
        "Options that start with a method's name belong to that method.",
    ),
]
Invert = Annotated[
    bool, typer.Option("--invert", help="List the labelled rows that were not selected, most suspect first.")
]
Out = Annotated[
    Path | None,
    typer.Option(
        parser=output_path, metavar="FILE", help="Write the list here: as text, or as .npy or .h5 by its extension."
    ),
]
Scores = Annotated[
    Path | None,
    typer.Option(
        parser=output_path, metavar="FILE", help="Write every row's p_clean and suggested label, as .csv or .h5."
    ),
]
Reports = Annotated[
    list[Path] | None,
    typer.Option(
        "--report", parser=output_path, metavar="FILE", help="Write a .json or .html report. May be repeated."
    ),
]
MaxNoise = Annotated[
    float | None,
    typer.Option(
        parser=closed_share,
        metavar="SHARE",
        help="weighted: give no list and exit with 4 if the estimated share of wrong labels in the input is higher.",
    ),
]
MinSelected = Annotated[
    float | None,
    typer.Option(
        parser=_rows_or_share,
        metavar="N",
        help="Give no list and exit with 4 if fewer rows are selected. Below 1, a share of the labelled rows.",
    ),
]
MinConfidence = Annotated[
    float | None,
    typer.Option(
        parser=_confidence,
        metavar="CHANCE",
        help="weighted: never select a row whose p_clean is lower, even if q has room.  [default: 0.5]",
    ),
]
Assume = Annotated[
    Literal["hard-rows", "class-noise"] | None,
    typer.Option(
        metavar="NOISE",
        help="weighted: hard-rows allows for more errors on hard rows; class-noise takes errors to depend on the "
        "true class alone, and keeps more.  [default: hard-rows]",
    ),
]
PerClass = Annotated[bool, typer.Option("--per-class", help="weighted, knockoffs: hold q within each class.")]
Knockoff = Annotated[
    Literal["random", "confident"] | None,
    typer.Option(
        metavar="KIND",
        help="knockoffs: a random other class, or the confident one, which scores highest.  [default: random]",
    ),
]
Level = Annotated[
    Literal["theorem", "plain"] | None,
    typer.Option(metavar="RULE", help="knockoffs: theorem is q(c - 2)/(2c), and plain is q.  [default: theorem]"),
]
NoRelax = Annotated[bool, typer.Option("--no-relax", help="knockoffs: exit with 3 rather than raise the level.")]
Keep = Annotated[
    float | None,
    typer.Option(
        parser=open_share,
        metavar="SHARE",
        help="spr, knockoffs: the share of each class that SPR keeps.  [default: 0.5]",
    ),
]
Penalty = Annotated[
    Literal["group", "l1"] | None,
    typer.Option(metavar="NAME", help="spr, knockoffs: the penalty, group or l1.  [default: group]"),
]
Ridge = Annotated[
    float | None,
    typer.Option(
        parser=non_negative,
        metavar="X",
        help="spr, knockoffs: the ridge, in mean eigenvalues; by default, chosen from the shape.",
    ),
]
Dims = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="spr, knockoffs: keep only this many principal components.")
]
NoIntercept = Annotated[bool, typer.Option("--no-intercept", help="spr, knockoffs: fit without an intercept.")]
Pieces = Annotated[bool, typer.Option("--pieces", help="spr, knockoffs: solve the path in class-balanced pieces.")]
