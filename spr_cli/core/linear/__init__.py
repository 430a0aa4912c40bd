"""Scaling, moments and principal axes, for every linear fit. n is rows, d is columns and c is classes."""
