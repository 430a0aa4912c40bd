"""The statistical constants of the default method, each with its reason. Limits on cost stay with their code."""

# Hard rows
ALPHA = 0.42  # the chance that the true class is a fresh draw from p; fitted by benchmarks/constants.py
NO_CLASS = 0.5  # a row on which no class is likelier than not may be of none
UNEVEN = 0.2  # anchors and far rows that differ by this share of the noise rule out evenly spread errors
TELLING_CLASSES = (5, 9)  # among five classes none is far from the others; from nine, far rows count in full
