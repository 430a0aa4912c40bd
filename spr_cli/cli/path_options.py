"""The options that `spr path` and `spr knockoffs` share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from spr_cli.cli.options import non_negative, open_share, output_path

Penalty = Annotated[
    Literal["group", "l1"],
    typer.Option(metavar="NAME", help="group penalises each row's error as a whole; l1 each entry, solved exactly."),
]
Ridge = Annotated[
    float | None,
    typer.Option(
        parser=non_negative,
        metavar="X",
        help="The ridge, in mean eigenvalues of the standardised features. By default 0 with 20 rows a column or "
        "more, and otherwise 2 * columns / rows.",
    ),
]
Dims = Annotated[int | None, typer.Option(min=1, metavar="N", help="Keep only this many principal components.")]
NoIntercept = Annotated[bool, typer.Option("--no-intercept", help="Fit without an intercept.")]
Pieces = Annotated[
    bool,
    typer.Option("--pieces", help="Solve the path in parallel, in pieces of up to 10 similar classes of 75 rows."),
]
Keep = Annotated[
    float, typer.Option(parser=open_share, metavar="SHARE", help="The share of each class that SPR keeps.")
]
Plot = Annotated[
    Path | None, typer.Option(parser=output_path, metavar="FILE", help="Draw the result, as .png, .svg or .pdf.")
]
