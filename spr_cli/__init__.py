"""Select the rows whose labels you can train on.

>>> clean = spr_cli.select(features, labels, q=0.1).indices
"""

import importlib
from typing import TYPE_CHECKING

from spr_cli.core.errors import InputError, InputRejected, NothingSelected, SprError, SprWarning

__version__ = "0.2.0"
__all__ = [
    "Candidate",
    "CleanClassifier",
    "InputError",
    "InputRejected",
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
    from spr_cli.api.classifier import CleanClassifier
    from spr_cli.api.cv import Candidate, Validation, cv
    from spr_cli.api.knockoffs import Knockoffs, knockoffs
    from spr_cli.api.path import Ranking, path
    from spr_cli.api.select import Selection, select
else:
    # Loaded on first use, since `spr --help` imports this package and must not wait for NumPy.
    _HOMES = {"Ranking": "path", "Knockoffs": "knockoffs", "Selection": "select", "Candidate": "cv", "Validation": "cv"}
    _HOMES["CleanClassifier"] = "classifier"

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"spr_cli.api.{_HOMES.get(name, name)}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
