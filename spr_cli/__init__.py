"""Select the rows whose labels you can train on."""

__version__ = "0.1.0"
