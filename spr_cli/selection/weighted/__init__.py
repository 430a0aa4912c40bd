"""The weighted knockoff filter, the default method. docs/default-method.md explains each step."""

from spr_cli.selection.weighted.filter import WeightedSettings, weighted_filter

__all__ = ["WeightedSettings", "weighted_filter"]
