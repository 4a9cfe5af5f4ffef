"""`ground`: finds a user's sentences in a video, in this process."""

import logging
from collections.abc import Sequence

from dvcray.errors import InputError
from dvcray.events import Event
from dvcray.models.folder import load_model
from dvcray.runtime.hardware import Hardware
from dvcray.storage.location import PathLike
from dvcray.tracking.model_source import model_folder
from dvcray.video.discovery import find_videos
from dvcray.video.featurizer import Featurizer

log = logging.getLogger(__name__)


def ground(
    model: PathLike,
    video: PathLike,
    sentences: str | Sequence[str],
    *,
    paragraph: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> list[Event]:
    """Find where each sentence fits the video best, in the order given. It needs an SGR model.

    With `paragraph`, the sentences tell the whole video in order, and each helps to place the next.
    Every sentence gets a span, even one about something that the video does not show.
    """
    sentences = [sentences] if isinstance(sentences, str) else list(sentences)
    hardware = Hardware.choose(device, precision)
    with model_folder(model) as folder:
        trained = load_model(folder)
        if (grounder := trained.card.spec.grounder(trained.captioner)) is None:
            raise InputError(
                f"the model {trained.card.name!r} is a {trained.card.model.kind.upper()} model, "
                "and only SGR grounds sentences; train one with `dvcray train small/sgr`"
            )
        files = find_videos(video)
        if len(files) > 1:
            raise InputError(f"{video}: this holds {len(files):,} videos, and one is needed")
        grounder.check(sentences, paragraph)
        featurizer = Featurizer(trained.card.features, hardware, trained.bundled_backbone)
    log.info(f"Device: {hardware}")
    features = featurizer.features_of(*files.popitem())
    trained.captioner.place_on(hardware)
    with hardware.autocast():
        return grounder.ground(features, sentences, paragraph)
