"""One function and one result for each command. The command line and the Python functions both call these."""
