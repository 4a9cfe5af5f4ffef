"""Scores candidate sentences against an event's features, with the backbone's text tower."""

import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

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
            if stream.is_speech or not stream.backbone:
                raise InputError(f"these are {stream}")
            with loading(name, "a text encoder"):
                revision = resolve_revision(name, stream.revision)
            self._encoder = TextEncoder(name, revision, str(hardware.device))
            if self._encoder.embed(["a"]).shape[1] != stream.width:
                raise InputError(f"the text of {name} is of another width")
        except InputError as error:
            raise InputError(
                f"model.describer.check needs SigLIP or CLIP features: {error}"
            ) from None

    def rank(self, clip: Clip, candidates: Sequence[Candidate]) -> list[Candidate]:
        likelihoods = [math.log(each.confidence or 1) for each in candidates]
        scores = _COSINE_WEIGHT * self._cosines(clip, candidates) + likelihoods
        return [candidates[index] for index in np.argsort(-scores, kind="stable")]

    def rescored(self, clip: Clip, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Makes each confidence the cosine, in the same order."""
        cosines = self._cosines(clip, candidates).clip(0, 1).tolist()
        return [
            Candidate(c.sentence, cosine) for c, cosine in zip(candidates, cosines, strict=True)
        ]

    def _cosines(self, clip: Clip, candidates: Sequence[Candidate]) -> npt.NDArray[np.float32]:
        vectors = self._encoder.embed([each.sentence for each in candidates]).astype(np.float32)
        cosines: npt.NDArray[np.float32] = vectors @ clip.features / np.linalg.norm(vectors, axis=1)
        return cosines
