"""One module for each command: its options, its outputs and its summary."""
