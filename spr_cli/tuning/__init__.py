"""Measuring and choosing: validation, generated noise, and measures against the truth."""
