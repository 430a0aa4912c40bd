"""A selection from end to end: the method, the answers, and the figures that every report shares."""
