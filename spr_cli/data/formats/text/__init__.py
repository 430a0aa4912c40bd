"""CSV, TSV, plain lists and JSON."""
