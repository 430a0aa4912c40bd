"""Select the rows whose labels you can train on.

>>> clean = spr_cli.select(features, labels, q=0.1).indices
"""

import importlib
from typing import TYPE_CHECKING

from spr_cli.core.errors import InputError, InputRejected, NothingSelected, SprError, SprWarning

__version__ = "0.2.0"

_HOMES = {
    "select": "select Selection",
    "fix": "fix Fixed",
    "sheets": "review draw certify Certificate",
    "export": "export Export",
    "survey": "inspect duplicates outliers Inspection",
    "trials": "corrupt evaluate Corruption Evaluation",
    "cv": "cv Candidate Validation",
    "published": "path knockoffs Ranking Knockoffs",
    "results": "Listing",
    "classifier": "CleanClassifier",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = ["InputError", "InputRejected", "NothingSelected", "SprError", "SprWarning"]

if TYPE_CHECKING:
    from spr_cli.api.classifier import CleanClassifier as CleanClassifier
    from spr_cli.api.cv import Candidate as Candidate
    from spr_cli.api.cv import Validation as Validation
    from spr_cli.api.cv import cv as cv
    from spr_cli.api.export import Export as Export
    from spr_cli.api.export import export as export
    from spr_cli.api.fix import Fixed as Fixed
    from spr_cli.api.fix import fix as fix
    from spr_cli.api.published import Knockoffs as Knockoffs
    from spr_cli.api.published import Ranking as Ranking
    from spr_cli.api.published import knockoffs as knockoffs
    from spr_cli.api.published import path as path
    from spr_cli.api.results import Listing as Listing
    from spr_cli.api.select import Selection as Selection
    from spr_cli.api.select import select as select
    from spr_cli.api.sheets import Certificate as Certificate
    from spr_cli.api.sheets import certify as certify
    from spr_cli.api.sheets import draw as draw
    from spr_cli.api.sheets import review as review
    from spr_cli.api.survey import Inspection as Inspection
    from spr_cli.api.survey import duplicates as duplicates
    from spr_cli.api.survey import inspect as inspect
    from spr_cli.api.survey import outliers as outliers
    from spr_cli.api.trials import Corruption as Corruption
    from spr_cli.api.trials import Evaluation as Evaluation
    from spr_cli.api.trials import corrupt as corrupt
    from spr_cli.api.trials import evaluate as evaluate
else:
    __all__ += _HOME_OF

    # Loaded on first use, since `spr --help` imports this package and must not wait for NumPy.
    def __getattr__(name: str) -> object:
        if name not in _HOME_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"spr_cli.api.{_HOME_OF[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
