"""A summary as lines of plain text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from spr_cli.core.text import printable


@dataclass(frozen=True)
class Summary:
    headline: str = ""
    facts: Sequence[tuple[str, str | None]] = ()  # those with no text are left out
    notes: Sequence[str] = ()

    def lines(self, wrap: Callable[[str, str], list[str]] = lambda text, lead: [lead + text]) -> list[str]:
        facts = [(name, fact) for name, fact in self.facts if fact]
        width = max((len(name) for name, _ in facts), default=0)
        listed = [line for name, fact in facts for line in wrap(fact, f"  {name:{width}}  ")]
        return [*filter(None, [self.headline]), *listed, *self.notes]


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def table(header: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """Lines of aligned columns: the first `left` hold text, the rest figures."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def pad(place: int, cell: str) -> str:
        gap = " " * (widths[place] - _width(cell))
        return cell + gap if place < left else gap + cell

    return ["  ".join(pad(place, cell) for place, cell in enumerate(row)).rstrip() for row in cells]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
