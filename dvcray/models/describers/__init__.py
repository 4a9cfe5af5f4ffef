"""Describers, which word a span of a video: a transformers model here, or one on a server."""
