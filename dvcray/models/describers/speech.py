"""Chooses the speech that a prompt quotes for an event."""

from itertools import compress

from dvcray.features.record import VideoFeatures
from dvcray.models.describers.config import SpeechConfig

_ROUNDING_SECONDS = 0.001


def speech_around(video: VideoFeatures, span: tuple[float, float], config: SpeechConfig) -> str:
    """Gives the sentences that reach into a widened span, up to the last whole word that fits."""
    if not config.enabled or (speech := video.speech) is None or not speech.texts:
        return ""
    starts, ends = speech.spans()
    # An event at the very end also takes what is said after the last frame.
    is_last = span[1] >= video.duration_seconds - _ROUNDING_SECONDS
    is_begun = (starts < span[1] + config.after_seconds) | is_last
    is_near = (ends > span[0] - config.before_seconds) & is_begun
    text, most = " ".join(compress(speech.texts, is_near)), config.max_characters
    return text if len(text) <= most else text[: most + 1].rpartition(" ")[0] or text[:most]
