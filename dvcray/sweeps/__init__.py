"""Sweeps: what to try next, what came of it, and the ranking. Running trials is for `stages`."""
