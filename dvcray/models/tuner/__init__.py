"""The semantic-alignment tuner: a small network that aligns video features with text."""
