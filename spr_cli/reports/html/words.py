"""Figures as the page writes them."""

import math


def count(value: int) -> str:
    return f"{value:,}"


def share(value: float | None) -> str:
    """A percentage that reads as 0% or 100% only when it is."""
    if value is None or math.isnan(value):
        return "–"
    if 0 < value < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= value < 1 else f"{value:.1%}"
