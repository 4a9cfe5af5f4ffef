"""A describer, a segmenter and two kinds of model for dvcray, which use its public API alone."""
