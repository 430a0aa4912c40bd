"""The methods that decide which rows to keep."""
