"""The few lines that each command leaves on the terminal."""
