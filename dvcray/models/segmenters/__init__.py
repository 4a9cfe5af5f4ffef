"""Segmenters, which find the spans to describe: change points, a trained model, or given spans."""
