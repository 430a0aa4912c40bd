"""The weighted knockoff filter, the default method. docs/default-method.md explains each step."""

from spr_cli.methods.weighted.filter import weighted_filter
from spr_cli.methods.weighted.settings import WeightedSettings

__all__ = ["WeightedSettings", "weighted_filter"]
