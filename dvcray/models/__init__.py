"""The registry of kinds, shared layers, and a folder for each kind."""
