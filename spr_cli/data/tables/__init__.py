"""Files read with every column as it is stored, for copying rows out of them."""
