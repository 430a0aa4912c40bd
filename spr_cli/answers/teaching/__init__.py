"""Learning from answers which of the other labels are right."""
