"""The weighted knockoff filter, the default method. docs/method.md explains each step."""

from spr_cli.ranking.filter import weighted_filter
from spr_cli.ranking.settings import WeightedSettings

__all__ = ["WeightedSettings", "weighted_filter"]
