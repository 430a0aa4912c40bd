"""The weighted knockoff filter, the default method. docs/method.md explains each step."""

from spr_cli.ranking.judge import weighted_filter
from spr_cli.ranking.threshold import WeightedSettings

__all__ = ["WeightedSettings", "weighted_filter"]
