"""Sums over row blocks, and the fits made from them."""
