"""Files, turned into rows and labels."""
