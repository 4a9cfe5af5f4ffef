"""Frames by timestamp, and the image backbones that turn them into features."""
