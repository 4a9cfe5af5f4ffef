"""A describer that names an event's main colour."""

from collections.abc import Sequence
from dataclasses import dataclass

import dvcray

_CHANNELS = ("red", "green", "blue")


@dataclass(frozen=True)
class ColourConfig(dvcray.DescriberConfig):
    kind: str = "colour"
    subject: str = "The picture"


class ColourDescriber(dvcray.Describer[ColourConfig]):
    config_class = ColourConfig
    needs_device = False
    # Every second event waits for the second pass, and so knows what came before it.
    num_passes = 2

    def describe(self, clips: Sequence[dvcray.Clip]) -> list[list[dvcray.Candidate]]:
        return [[self._candidate(clip)] for clip in clips]

    def _candidate(self, clip: dvcray.Clip) -> dvcray.Candidate:
        means = clip.pixels.mean(axis=(0, 1, 2))
        colour = _CHANNELS[means.argmax()]
        before = [each for each in clip.context if each.start_seconds < clip.event.start_seconds]
        verb = "stays" if before and colour in before[-1].sentence else "is"
        return dvcray.Candidate(f"{self.config.subject} {verb} {colour}.", float(means.max() / 255))
