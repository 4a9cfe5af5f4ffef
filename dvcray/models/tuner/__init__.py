"""The semantic-alignment tuner: a small network that bends video features towards text."""
