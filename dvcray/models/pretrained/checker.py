"""Ranks candidate sentences against an event's features, with the backbone's text tower."""

import math
from collections.abc import Sequence

import numpy as np

from dvcray.errors import InputError
from dvcray.features.spec import StreamSpec
from dvcray.models.frames import Candidate, Clip
from dvcray.runtime.hardware import Hardware
from dvcray.runtime.hub import loading, resolve_revision
from dvcray.text.encoder import TextEncoder

# Against a sentence's mean log-likelihood. The cosine alone ranks worse than the likelihood alone.
_COSINE_WEIGHT = 25


class Checker:
    def __init__(self, stream: StreamSpec, hardware: Hardware) -> None:
        name = str(stream.backbone)
        try:
            with loading(name, "a text encoder"):
                revision = resolve_revision(name, stream.revision)
            self._encoder = TextEncoder(name, revision, str(hardware.device))
        except InputError as error:
            raise InputError(
                f"model.describer.check needs SigLIP or CLIP features: {error}"
            ) from None

    def rank(self, clip: Clip, candidates: Sequence[Candidate]) -> list[Candidate]:
        vectors = self._encoder.embed([each.sentence for each in candidates]).astype(np.float32)
        cosines = vectors @ clip.features / np.linalg.norm(vectors, axis=1)
        scores = _COSINE_WEIGHT * cosines + [math.log(each.confidence or 1) for each in candidates]
        return [candidates[index] for index in np.argsort(-scores, kind="stable")]
