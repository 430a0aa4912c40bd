"""From stored values to classes."""
