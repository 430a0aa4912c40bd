"""Matplotlib figures that need no screen and come out the same on every run."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from spr_cli.core.errors import import_extra
from spr_cli.core.text import printable, shorten
from spr_cli.reports.files.outputs import Output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NO_DATE = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


def require_plotting() -> None:
    """Call before the work, so that a missing extra costs no time."""
    # Its notes on font caches and a read-only home would reach cron's mail.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    import_extra("matplotlib.figure", "plot", "Plotting")


def literal(text: str) -> str:
    """A label or a file name, so that Matplotlib does not read its dollar signs as a formula."""
    return shorten(printable(text)).replace("$", r"\$")


@contextmanager
def drawing(output: Output, width: float = 9, height: float = 5) -> Iterator["Figure"]:
    """A figure, in inches, that is written to `output` when the block ends."""
    require_plotting()
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    style = rc_context({"svg.hashsalt": "spr", "axes.spines.top": False, "axes.spines.right": False})
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width, height), dpi=130, layout="constrained")
        yield figure
        with output.binary() as file:
            figure.savefig(file, format=output.suffix[1:], metadata=NO_DATE.get(output.suffix))
