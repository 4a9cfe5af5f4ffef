"""Tells from a pretrained model's config whether it reads frames or text alone, and loads it."""

from typing import Any

from dvcray.errors import InputError
from dvcray.models.describers.config import DescriberConfig
from dvcray.models.describers.language_model import ROLE, LanguageModel
from dvcray.models.describers.seq2seq import Seq2SeqModel
from dvcray.models.describers.vlm import VisionLanguageModel
from dvcray.runtime.hardware import Hardware
from dvcray.runtime.hub import PretrainedNetwork


def is_text_only(settings: Any) -> bool:
    return bool(settings.is_encoder_decoder) and not hasattr(settings, "vision_config")


def settings_of(weights: str, describer: DescriberConfig) -> Any:
    """`weights` is the describer's name, or the folder of a bundled copy."""
    settings = PretrainedNetwork(weights, describer.revision, ROLE).config()
    if is_text_only(settings) and describer.max_frames:
        raise InputError(f"{weights} reads no frames, so model.describer.max_frames must be 0")
    return settings


def load_language_model(
    weights: str, describer: DescriberConfig, hardware: Hardware
) -> LanguageModel:
    kind = Seq2SeqModel if is_text_only(settings_of(weights, describer)) else VisionLanguageModel
    return kind(weights, describer.revision, hardware)
