"""`ground`: finds a user's sentences in a video, in this process."""

import logging
from collections.abc import Sequence

from dvcray.errors import InputError
from dvcray.events import Event
from dvcray.hardware import Hardware
from dvcray.model_source import model_folder
from dvcray.models.folder import load_model
from dvcray.models.sgr.model import SGR
from dvcray.models.sgr.queries import ground_apart, ground_in_order
from dvcray.storage import PathLike
from dvcray.text.vocabulary import UNKNOWN, split_words
from dvcray.video.discovery import find_videos
from dvcray.video.featurizer import Featurizer

log = logging.getLogger(__name__)

_MAX_SENTENCES = 1_000


def ground(
    model: PathLike,
    video: PathLike,
    sentences: str | Sequence[str],
    *,
    paragraph: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> list[Event]:
    """Where each sentence fits the video best, in the order given. It needs an SGR model.

    With `paragraph`, the sentences tell the whole video in order, and each helps to place the next.
    Every sentence gets a span, even one about something that the video does not show.
    """
    sentences = [sentences] if isinstance(sentences, str) else list(sentences)
    hardware = Hardware.choose(device, precision)
    with model_folder(model) as folder:
        trained = load_model(folder)
        if not isinstance(sgr := trained.captioner, SGR):
            raise InputError(
                f"the model {trained.card.name!r} is a {trained.card.model.kind.upper()} model, "
                "and only SGR grounds sentences; train one with `dvcray train small/sgr`"
            )
        files = find_videos(video)
        if len(files) > 1:
            raise InputError(f"{video}: this holds {len(files):,} videos, and one is needed")
        _check_sentences(sgr, sentences, paragraph)
        featurizer = Featurizer(trained.card.features, hardware, trained.bundled_backbone)
    log.info(f"Device: {hardware}")
    features = featurizer.features_of(*files.popitem())
    find = ground_in_order if paragraph else ground_apart
    with hardware.autocast():
        return find(sgr.to(hardware.device), features, sentences)


def _check_sentences(model: SGR, sentences: Sequence[str], paragraph: bool) -> None:
    most = model.config.max_sentences if paragraph else _MAX_SENTENCES
    if not 0 < len(sentences) <= most:
        raise InputError(f"there are {len(sentences):,} sentences; give from 1 to {most:,}")
    for number, sentence in enumerate(sentences, 1):
        place = f"sentence {number} ({sentence!r:.60})"
        words, ids = split_words(sentence), model.vocabulary.encode(sentence)
        if len(words) > model.config.max_words:
            raise InputError(
                f"{place} has {len(words):,} words, and this model reads {model.config.max_words}"
            )
        unknown = [word for word, index in zip(words, ids, strict=True) if index == UNKNOWN]
        if len(unknown) == len(words):
            raise InputError(f"{place} has no word that the model knows")
        if unknown:
            log.warning(f"{place}: the model does not know {', '.join(unknown):.200}")
