"""Correcting every label from a few hundred answers, and proving how many are still wrong."""
