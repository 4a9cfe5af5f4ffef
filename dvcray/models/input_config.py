"""The settings of `ops.inputs`, which PDVC and SGR share. It imports no torch."""

from dataclasses import dataclass

from dvcray.config.settings import Settings, fraction


@dataclass(frozen=True)
class InputConfig(Settings):
    standardize: bool = False
    """Subtract the training frames' mean, and divide by their spread."""
    dropout: float = fraction(0.0)
    """The dropout on the features, so that a small set's scenes are not learnt by heart."""
    change: bool = False
    """Add each frame's distances from its neighbours to what the encoder reads."""
