"""A backbone's text tower, which embeds sentences in the space of a stream's features."""

from functools import lru_cache
from typing import TYPE_CHECKING

from dvcray.errors import InputError
from dvcray.features.spec import DEFAULT_BACKBONE, StreamSpec
from dvcray.runtime.hub import PretrainedNetwork

if TYPE_CHECKING:
    from dvcray.text.encoder import TextEncoder

ADVICE = f"extract the videos with a SigLIP or CLIP backbone, such as {DEFAULT_BACKBONE}"
# The families whose stored features lie in the space that they share with text.
_DUAL_ENCODERS = ("clip", "siglip", "siglip2", "xclip")
# Fewer than the hub's list, since none of these families reads BERT's `vocab.txt`.
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "spiece.model", "vocab.json")


class NoTextTowerError(InputError):
    """The backbone cannot embed text, on any machine. A failed download is another error."""


@lru_cache
def why_no_text_tower(stream: StreamSpec) -> str | None:
    """Decides from the backbone's config alone."""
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


@lru_cache(maxsize=1)
def text_tower(stream: StreamSpec, device: str) -> "TextEncoder":
    """Loads the tower, and keeps it so that a program's later searches need not."""
    from dvcray.text.encoder import TextEncoder

    if cause := why_no_text_tower(stream):
        raise NoTextTowerError(f"{cause}; {ADVICE}")
    network = PretrainedNetwork(name := str(stream.backbone), stream.revision, "a text encoder")
    if network.is_folder and stream.revision not in (None, network.revision):
        raise InputError(f"{name}: these are not the weights that made the features")
    # For CLIP, transformers would make an empty tokeniser, and every sentence would be the same.
    if network.is_folder and not any((network.folder() / f).is_file() for f in _TOKENIZER_FILES):
        raise NoTextTowerError(
            f"{name}: it has no tokeniser; save one there with `save_pretrained`"
        )
    encoder = TextEncoder(name, network.revision, device)
    if encoder.width != stream.width:
        raise NoTextTowerError(
            f"the features are {stream.width} wide and the text of {name} is {encoder.width}, so "
            f"they are not its joint embeddings; {ADVICE}"
        )
    return encoder
