"""The statistical constants of the default method, each with its reason. Limits on cost stay with their code."""

# Hard rows
ALPHA = 0.42  # the chance that the true class is a fresh draw from p; fitted by benchmarks/constants.py
CONFIRMING = 0.25  # of the way from chance to the surest rows: the agreement that shows rows to be of some class
LUCK = 2.0  # standard errors
UNEVEN = 0.2  # anchors and far rows that differ by this share of the noise rule out evenly spread errors
TELLING_CLASSES = (5, 9)  # among five classes none is far from the others; from nine, far rows count in full

# Columns
HEAVY_TAIL = 20.0  # a column's range over its densest half: 5 if normal, 11 if exponential, 30 if log-normal
FEW_VALUES = 64  # among fewer distinct values, some are close by chance, and the limit grows
CLUSTER_VALUES = 4  # a fill value is one number; so many different ones beyond a gap are a cluster

# Nonlinear scorers
ROWS_PER_PRODUCT = 30  # with fewer, the products of all pairs fit noise
CENTRES = 64
CENTRES_PER_CLASS = 4
ROWS_PER_CENTRE = 20  # so that each cluster's labels say something
OVERLAP = 1 / 8  # a typical row's membership falls by a factor of e over this share of the centres
SHARED_UNIT = 10.0  # a column this many times wider than most is likely in another unit
CLEAR_GAIN = 3.0  # standard errors by which another scorer must beat the linear one, which is cheaper and steadier
