"""The weighted knockoff filter, the default method. docs/default-method.md explains each step."""

from spr_cli.selection.weighted.filter import weighted_filter
from spr_cli.selection.weighted.settings import WeightedSettings

__all__ = ["WeightedSettings", "weighted_filter"]
