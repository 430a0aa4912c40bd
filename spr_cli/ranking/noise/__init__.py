"""From class scores and the given labels to a model of how the labels go wrong."""
