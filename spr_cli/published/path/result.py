"""What the path solvers return."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.messages import Message


@dataclass(frozen=True)
class Stage:
    """A solver's state at one λ. The next stage may overwrite its arrays."""

    lam: float
    entry_lambda: Floats  # 0 for the rows that have not entered yet
    residual: Floats  # the size of y_i - x_i β, in the norm that decides entry
    gamma: Floats  # ‖γ_i‖₂
    steps: int  # knots or iterations so far
    converged: bool = True


@dataclass(frozen=True)
class Trace:
    """‖γ_i‖ along the path, for drawing."""

    rows: Ints
    lambdas: Floats  # falling
    sizes: Floats  # a line for each of `rows`, a column for each λ; NaN where the path was not followed


@dataclass(frozen=True)
class GammaPath:
    entry_lambda: Floats  # C_i; 0 for a row that never enters
    residual: Floats  # at the end of the path; it breaks ties
    trace: Trace | None = None
    warnings: tuple[Message, ...] = ()
    details: Mapping[str, object] = field(default_factory=dict)  # ready for JSON

    @cached_property
    def order(self) -> Ints:
        """The rows, most suspect first."""
        return np.lexsort((-self.residual, -self.entry_lambda))

    @cached_property
    def rank(self) -> Ints:
        """Each row's place in `order`, from 1."""
        rank = np.empty_like(self.order)
        rank[self.order] = np.arange(1, len(rank) + 1)
        return rank
