"""Chooses the speech that a prompt quotes for an event."""

from itertools import compress

from dvcray.features.record import VideoFeatures
from dvcray.models.pretrained.config import SpeechConfig


def speech_around(video: VideoFeatures, span: tuple[float, float], config: SpeechConfig) -> str:
    """Gives the sentences that reach into a widened span, up to the last whole word that fits."""
    if not config.enabled or (speech := video.speech) is None or not speech.texts:
        return ""
    starts, ends = speech.spans()
    is_near = (ends > span[0] - config.before_seconds) & (starts < span[1] + config.after_seconds)
    text, most = " ".join(compress(speech.texts, is_near)), config.max_characters
    return text if len(text) <= most else text[: most + 1].rpartition(" ")[0] or text[:most]
