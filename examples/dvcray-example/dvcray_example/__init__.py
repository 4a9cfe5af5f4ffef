"""Two kinds of model for dvcray, which use its public API alone."""
