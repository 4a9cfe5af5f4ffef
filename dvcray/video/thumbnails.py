"""A strip of small frames along a video."""

import io

import numpy as np
from PIL import Image

from dvcray.storage.location import Location
from dvcray.video.decoder import Decoder
from dvcray.video.sampling import Framing

_NUM_FRAMES = 10
_FRAMING = Framing(112, 64, keeps_aspect=True)


def thumbnail_strip(decoder: Decoder, file: Location, about_seconds: float) -> tuple[bytes, float]:
    """A JPEG, and the video's true duration in seconds. A guess at it sets how much is decoded."""
    runs = list(decoder.frames(file, _NUM_FRAMES / max(about_seconds, 5.0), _FRAMING, 64))
    frames = np.concatenate([run.pixels for run in runs])
    chosen = ((np.arange(_NUM_FRAMES) + 0.5) * len(frames) / _NUM_FRAMES).astype(int)
    picture = io.BytesIO()
    Image.fromarray(np.hstack(list(frames[chosen]))).save(picture, "JPEG", quality=70)
    return picture.getvalue(), runs[0].duration_seconds
