"""The model folder: all that captioning needs, with nothing pickled."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
from torch import Tensor

from dvcray.errors import InputError
from dvcray.models.card import ModelCard
from dvcray.models.catalog import build_captioner
from dvcray.models.interface import Captioner
from dvcray.storage import Location, PathLike
from dvcray.text.vocabulary import Vocabulary

_WEIGHTS_FILE = "weights.safetensors"
BACKBONE_FOLDER = "backbone"


@dataclass(frozen=True)
class TrainedModel:
    card: ModelCard
    captioner: Captioner
    bundled_backbone: Path | None


def save_model(folder: PathLike, card: ModelCard, weights: Mapping[str, Tensor]) -> None:
    location = Location.of(folder)
    (location / _WEIGHTS_FILE).write_bytes(safetensors.torch.save(dict(weights)))
    # The card goes last: a folder that has one is complete.
    card.write(location)


def load_model(folder: PathLike) -> TrainedModel:
    """The model on the CPU, in evaluation mode."""
    location = Location.of(folder)
    card = ModelCard.read(location)
    captioner = build_captioner(card.model, card.features.width, Vocabulary(card.vocabulary))
    file = location / _WEIGHTS_FILE
    try:
        captioner.load_state_dict(safetensors.torch.load(file.read_bytes()))
    except safetensors.SafetensorError as error:
        raise InputError(f"{file}: the weights are damaged: {error}") from None
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()[:200]
        raise InputError(f"{file}: the weights do not fit the model's config: {cause}") from None
    backbone = location / BACKBONE_FOLDER
    return TrainedModel(card, captioner.eval(), Path(backbone) if backbone.is_folder() else None)
