"""Layers and numeric kernels that the kinds of model share."""
