"""Scores candidate sentences against an event's features, with the backbone's text tower."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt

from dvcray.errors import InputError
from dvcray.features.spec import StreamSpec
from dvcray.models.frames import Candidate, Clip
from dvcray.runtime.hardware import Hardware
from dvcray.runtime.hub import PretrainedNetwork
from dvcray.text.encoder import TextEncoder

# Against a sentence's mean log-likelihood. The cosine alone ranks worse than the likelihood alone.
_COSINE_WEIGHT = 25


class NoTextTowerError(InputError):
    """The backbone cannot embed text, on any machine. A failed download is another error."""


class Checker:
    def __init__(self, stream: StreamSpec, hardware: Hardware) -> None:
        name = str(stream.backbone)
        refusal = "model.describer.check needs SigLIP or CLIP features"
        if stream.is_speech or not stream.backbone:
            raise NoTextTowerError(f"{refusal}: these are {stream}")
        backbone = PretrainedNetwork(name, stream.revision, "a text encoder")
        revision, config = backbone.revision, backbone.config()
        if not hasattr(config, "text_config"):
            raise NoTextTowerError(f"{refusal}: {name} has no text tower")
        try:
            self._encoder = TextEncoder(name, revision, str(hardware.device))
        except InputError as error:
            if not Path(name).is_dir():
                raise
            # Nothing is downloaded for a folder, so it was saved without its tower or tokenizer.
            raise NoTextTowerError(f"{refusal}: {error}") from None
        if self._encoder.embed(["a"]).shape[1] != stream.width:
            raise NoTextTowerError(f"{refusal}: the text of {name} is of another width")

    def rank(self, clip: Clip, candidates: Sequence[Candidate]) -> list[Candidate]:
        chances = [1.0 if each.confidence is None else each.confidence for each in candidates]
        likelihoods = np.log(np.maximum(chances, np.finfo(float).tiny))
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
