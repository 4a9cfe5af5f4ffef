"""Captions video files in this process."""

import logging
from collections.abc import Iterator, Mapping

from dvcray.errors import InputError
from dvcray.features.record import VideoFeatures
from dvcray.features.result import UnusableFile
from dvcray.inference.batches import caption_stream, unfamiliar_ids, warn_of_unfamiliar
from dvcray.inference.streams import StreamMaker
from dvcray.models.folder import TrainedModel
from dvcray.models.frames import Captioned, FrameCaptioner
from dvcray.runtime.hardware import Hardware
from dvcray.storage.location import Location

log = logging.getLogger(__name__)


class VideoCaptioner:
    """A model with its backbones, loaded once."""

    def __init__(self, model: TrainedModel, hardware: Hardware) -> None:
        if model.card.spec.needs_segments:
            raise InputError(
                f"the model {model.card.name!r} only describes given segments; "
                "use it with `predict --segments`"
            )
        self._featurizer = StreamMaker(model.card.features, hardware, model.bundled_backbone)
        self._model, self._hardware = model, hardware
        model.captioner.place_on(hardware)
        if isinstance(model.captioner, FrameCaptioner):
            model.captioner.load()

    def caption(self, files: Mapping[str, Location]) -> Iterator[Captioned]:
        """Yields each video's events or its failure. Batches of events span videos."""
        failed: list[Captioned] = []
        unfamiliar: list[str] = []

        def videos() -> Iterator[VideoFeatures]:
            for video_id, file in files.items():
                try:
                    video = self._featurizer.features_of(video_id, file)
                except UnusableFile as error:
                    failed.append(Captioned(video_id, failure=error.failure))
                else:
                    if video.is_blank:
                        log.warning(f"{file}: nothing is said in it, and the model only listens")
                    unfamiliar.extend(unfamiliar_ids(self._model, [video]))
                    yield video

        yield from caption_stream(self._model, videos(), self._hardware)
        yield from failed
        warn_of_unfamiliar(self._model, unfamiliar)
