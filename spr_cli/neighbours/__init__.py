"""Rows that are very close to another, or far from all.

`copies.find_copies` gives the methods a key for each row. `duplicates` and `outliers` give users their lists.
"""
