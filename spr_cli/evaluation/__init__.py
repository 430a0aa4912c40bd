"""Generated noise, and measures against the true labels."""
