"""Passes over the rows, and the threads, limits and cluster that run them."""
