"""What defines a path problem."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from spr_cli.errors import InputError

Penalty = Literal["group", "l1"]


@dataclass(frozen=True)
class PathSettings:
    penalty: Penalty = "group"
    ridge: float | None = None  # times n, on standardised columns; None chooses from the shape
    dims: int | None = None  # principal components to keep
    intercept: bool = True
    pieces: bool = False

    def __post_init__(self) -> None:
        check_choice("--penalty", self.penalty, get_args(Penalty))
        if self.ridge is not None and not 0 <= self.ridge < math.inf:
            raise InputError(f"--ridge must be a finite number, 0 or more, not {self.ridge}.")
        if self.dims is not None and self.dims < 1:
            raise InputError(f"--dims must be 1 or more, not {self.dims}.")


def check_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{option} must be {' or '.join(choices)}, not {value!r}.")
