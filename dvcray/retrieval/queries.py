"""Embeds a user's sentences in the space of a stream's features, if its backbone can."""

import logging
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import numpy.typing as npt

from dvcray.errors import InputError
from dvcray.features.spec import DEFAULT_BACKBONE, FeatureSpec, StreamSpec
from dvcray.runtime.groups import in_groups
from dvcray.runtime.hub import PretrainedNetwork

if TYPE_CHECKING:
    from dvcray.text.encoder import TextEncoder

log = logging.getLogger(__name__)

MAX_QUERY_CHARACTERS = 500
# The families whose stored features lie in the space that they share with text.
_DUAL_ENCODERS = ("clip", "siglip", "siglip2", "xclip")
_ADVICE = f"extract the videos with a SigLIP or CLIP backbone, such as {DEFAULT_BACKBONE}"
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "spiece.model", "vocab.json")
_BATCH_SIZE = 32


def check_query(text: str, place: str) -> None:
    if len(text) > MAX_QUERY_CHARACTERS:
        raise InputError(
            f"{place} has {len(text):,} characters, and the limit is {MAX_QUERY_CHARACTERS}"
        )
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise InputError(f"{place} is not valid UTF-8")
    if not any(map(str.isalnum, text)):
        raise InputError(f"{place} ({text!r:.60}) has no words")


def searched_stream(spec: FeatureSpec) -> StreamSpec:
    """Chooses the first stream whose backbone embeds images and text in one space."""
    causes = []
    for stream in spec.streams:
        if not (cause := _why_unsearchable(stream)):
            return stream
        causes.append(cause)
    raise InputError(f"{'; '.join(causes)}; {_ADVICE}")


@lru_cache
def _why_unsearchable(stream: StreamSpec) -> str | None:
    if not (name := stream.backbone):
        return (
            f"no backbone is named for {stream}, so no text model is known to match (if SigLIP or "
            "CLIP made them, import them with --backbone)"
        )
    config = PretrainedNetwork(name, stream.revision, "a text encoder").config()
    if config.model_type in _DUAL_ENCODERS:
        return None
    cause = "has no text tower to match images with"
    if hasattr(config, "text_config"):
        cause = "has a text tower of a kind that is not read"
    return f"the backbone {name} ({config.model_type}) {cause}"


def embed_queries(texts: Sequence[str], stream: StreamSpec, device: str) -> npt.NDArray[np.float32]:
    """(texts, width) at length 1."""
    encoder = text_tower(stream, device)
    vectors = np.concatenate([encoder.embed(group) for group in in_groups(texts, _BATCH_SIZE)])
    for text in texts:
        if _overflows(encoder, text):
            log.warning(f"the text tower reads only the beginning of {text!r:.60}")
    unit: npt.NDArray[np.float32] = vectors.astype(np.float32)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True).clip(1e-12)
    return unit


def _overflows(encoder: "TextEncoder", text: str) -> bool:
    """A text that fills the tower embeds the same with a word after it."""
    # Towers read 64 tokens or more, and a token of ordinary text is two bytes or more.
    if len(text.encode()) <= 120:
        return False
    alone, extended = encoder.embed([text, f"{text} a"])
    return np.allclose(alone, extended, rtol=2e-3)


@lru_cache(maxsize=1)
def text_tower(stream: StreamSpec, device: str) -> "TextEncoder":
    """Kept, so that a program's later searches need not load it again."""
    from dvcray.text.encoder import TextEncoder

    name = str(stream.backbone)
    is_folder = Path(name).is_dir()
    revision = PretrainedNetwork(name, stream.revision, "a text encoder").revision
    if is_folder and stream.revision not in (None, revision):
        raise InputError(f"{name}: these are not the weights that made the features")
    # For CLIP, transformers would make an empty tokeniser, and every query would be the same.
    if is_folder and not any((Path(name) / file).is_file() for file in _TOKENIZER_FILES):
        raise InputError(f"{name}: it has no tokeniser; save one there with `save_pretrained`")
    encoder = TextEncoder(name, revision, device)
    if (width := encoder.embed(["a"]).shape[1]) != stream.width:
        raise InputError(
            f"the features are {stream.width} wide and the text of {name} is {width}, so they are "
            f"not its joint embeddings; {_ADVICE}"
        )
    return encoder
