"""Columns that are not numbers yet, as features."""
