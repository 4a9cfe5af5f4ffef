"""Makes a model from a config alone, for a kind that needs no training."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

import dvcray
from dvcray.errors import InputError
from dvcray.features.spec import (
    DEFAULT_BACKBONE,
    DEFAULT_TEXT_ENCODER,
    DEFAULT_TRANSCRIBER,
    FeatureSpec,
    StreamSpec,
)
from dvcray.models.card import ModelCard
from dvcray.models.folder import TrainedModel, save_model
from dvcray.models.interface import Captioner
from dvcray.models.seen import SeenVideos
from dvcray.models.spec import ModelInputs
from dvcray.runtime.hardware import Hardware
from dvcray.runtime.hub import absolute_name
from dvcray.storage.location import Location
from dvcray.text.vocabulary import Vocabulary
from dvcray.training.config import RunConfig
from dvcray.training.segmenter import OpenModel, Segmenter


@dataclass(frozen=True)
class UntrainedModel:
    model: TrainedModel
    segmenter: Segmenter | None

    @classmethod
    def of(cls, config: RunConfig, features: FeatureSpec | None, open_model: OpenModel) -> Self:
        """Without `features`, it takes its segmenter's, or else those that the config names."""
        segmenter = Segmenter.open(config.segmenter, open_model) if config.segmenter else None
        if segmenter:
            features = with_speech(config, segmenter.model.card.features.streams)
        if features:
            require_backbone(config.data.backbone, features)
        card = ModelCard(
            name=config.name,
            dvcray_version=dvcray.__version__,
            model=config.spec.pinned(),
            features=features or features_for(config),
            scores={},
            score_signature="",
            data_fingerprint="",
            num_training_videos=0,
            vocabulary=(),
            has_segmenter=segmenter is not None,
        )
        captioner = card.spec.build(ModelInputs(card.features, Vocabulary(())))
        if not isinstance(captioner, Captioner) or captioner.state_dict():
            raise InputError(
                f"the kind {card.model.kind!r} needs no training, so it has no weights"
            )
        inner = segmenter.model if segmenter else None
        digest = hashlib.sha256(repr(card.model).encode()).hexdigest()[:16]
        return cls(TrainedModel(card, captioner.eval(), None, digest, None, inner), segmenter)

    def write(self, folder: Location, **facts: object) -> ModelCard:
        """Saves the model, with these fields of its card filled in."""
        card = replace(self.model.card, **facts)  # type: ignore[arg-type]
        if self.segmenter:
            self.segmenter.write(folder)
        save_model(folder, card, {}, self.segmenter.seen if self.segmenter else SeenVideos())
        return card


def require_backbone(name: str | None, features: FeatureSpec) -> None:
    """Refuses a `data.backbone` that a table or a trained model has already decided otherwise."""
    if name and absolute_name(name) != features.streams[0].backbone:
        raise InputError(f"data.backbone is {name}, but the features in use are {features}")


def features_for(config: RunConfig) -> FeatureSpec:
    """Describes what a config makes of raw video: a frame a second, its speech, or both."""
    from dvcray.video.backbone import Backbone

    if not (config.spec.needs_pixels or config.data.backbone):
        return with_speech(config, ())
    name = absolute_name(config.data.backbone or DEFAULT_BACKBONE)
    return with_speech(
        config, (Backbone(name, Hardware.choose("cpu", "float32")).stream_spec(1.0),)
    )


def with_speech(config: RunConfig, streams: tuple[StreamSpec, ...]) -> FeatureSpec:
    """Adds speech to these streams, if they lack it and the config asks for it."""
    if any(each.is_speech for each in streams) or not (
        config.data.speech or config.spec.needs_speech
    ):
        return FeatureSpec(streams)
    from dvcray.speech.listener import speech_stream

    transcriber = absolute_name(config.data.speech or DEFAULT_TRANSCRIBER)
    return FeatureSpec((*streams, speech_stream(transcriber, DEFAULT_TEXT_ENCODER, None)))
