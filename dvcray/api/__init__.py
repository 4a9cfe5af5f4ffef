"""One module for each command: the public functions."""
