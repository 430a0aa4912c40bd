"""Results as index lists, tables, JSON, HTML and plots, written whole or not at all."""
