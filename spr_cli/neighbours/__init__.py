"""Rows that are copies of each other, or nearly. `copies.find_copies` is the entry point."""
