"""Select the rows whose labels you can train on.

>>> clean = spr_cli.select(features, labels, q=0.1).indices
"""

import importlib
from typing import TYPE_CHECKING

from spr_cli.errors import InputError, NothingSelected, SprError, SprWarning

__version__ = "0.1.0"
__all__ = [
    "Candidate",
    "InputError",
    "Knockoffs",
    "NothingSelected",
    "Ranking",
    "Selection",
    "SprError",
    "SprWarning",
    "Validation",
    "cv",
    "knockoffs",
    "path",
    "select",
]

if TYPE_CHECKING:
    from spr_cli.api.ranking import Ranking, path
    from spr_cli.api.selecting import Knockoffs, Selection, knockoffs, select
    from spr_cli.api.validating import Candidate, Validation, cv
else:
    # Loaded on first use, since `spr --help` imports this package and must not wait for NumPy.
    _HOMES = {
        **dict.fromkeys(("Ranking", "path"), "ranking"),
        **dict.fromkeys(("Knockoffs", "Selection", "knockoffs", "select"), "selecting"),
        **dict.fromkeys(("Candidate", "Validation", "cv"), "validating"),
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"spr_cli.api.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
