"""Choosing among linear classifiers by their error on rows that they did not see."""
