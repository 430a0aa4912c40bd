"""Answer sheets, and the guarantees that they give."""
