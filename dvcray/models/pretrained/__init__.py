"""Captions with no labels: change points in the features, and a vision-language model."""
