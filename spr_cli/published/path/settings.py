"""What defines a path problem."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from spr_cli.core.errors import InputError
from spr_cli.core.messages import option

Penalty = Literal["group", "l1"]


@dataclass(frozen=True)
class PathSettings:
    penalty: Penalty = "group"
    ridge: float | None = None  # times n, on standardised columns; None chooses from the shape
    dims: int | None = None  # principal components to keep
    intercept: bool = True
    pieces: bool = False

    def __post_init__(self) -> None:
        check_choice("penalty", self.penalty, get_args(Penalty))
        if self.ridge is not None and not 0 <= self.ridge < math.inf:
            text = "{option.ridge} must be a finite number, 0 or more, not {value}."
            raise InputError.of("out_of_range", text, value=self.ridge)
        if self.dims is not None and self.dims < 1:
            raise InputError.of("out_of_range", "{option.dims} must be 1 or more, not {value}.", value=self.dims)


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        text = "{name} must be {choices}, not {value!r}."
        raise InputError.of("bad_choice", text, name=option(name), choices=" or ".join(choices), value=value)


def check_share(name: str, value: float) -> None:
    if not 0 < value < 1:
        text = "{name} must lie between 0 and 1, without the ends, not {value}."
        raise InputError.of("out_of_range", text, name=option(name), value=value)
