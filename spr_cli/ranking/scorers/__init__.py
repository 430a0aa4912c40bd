"""Class scores for each row, from a model that never saw its label."""
