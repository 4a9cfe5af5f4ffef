"""Captions as text, JSON, subtitles and tables."""
