"""Captions video files in this process."""

from dvcray.errors import InputError
from dvcray.events import Event
from dvcray.inference.batches import predict_batch
from dvcray.models.folder import TrainedModel
from dvcray.runtime.hardware import Hardware
from dvcray.storage.location import Location
from dvcray.video.featurizer import Featurizer


class VideoCaptioner:
    """A model with its backbone, loaded once."""

    def __init__(self, model: TrainedModel, hardware: Hardware) -> None:
        if model.card.spec.needs_segments:
            raise InputError(
                f"the model {model.card.name!r} only describes given segments; "
                "use it with `predict --segments`"
            )
        self._featurizer = Featurizer(model.card.features, hardware, model.bundled_backbone)
        self._model, self._hardware = model, hardware
        model.captioner.to(hardware.device)

    def caption(self, video_id: str, file: Location) -> list[Event]:
        features = self._featurizer.features_of(video_id, file)
        return predict_batch(self._model, [features], self._hardware)[0]
