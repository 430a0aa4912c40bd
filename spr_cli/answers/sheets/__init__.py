"""Audit sheets: CSV files that a person fills in, and that come back by way of a spreadsheet."""
