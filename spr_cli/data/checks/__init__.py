"""Signs of a faulty input."""
