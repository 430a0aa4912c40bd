"""Which array or column holds the features, the labels or the identifiers."""
