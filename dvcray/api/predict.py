"""`predict`: a model over a feature table, through Ray Data."""

import logging
from dataclasses import dataclass
from typing import Any

from dvcray.errors import InputError
from dvcray.features.table import FeatureTable
from dvcray.inference.batches import Segments
from dvcray.models.folder import load_model
from dvcray.outputs.predictions import write_predictions_stream
from dvcray.runtime.hardware import require_choices
from dvcray.storage.location import Location, PathLike
from dvcray.tracking.model_source import model_folder
from dvcray.training.splits import with_features

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PredictResult:
    file: str
    num_videos: int

    def to_json(self) -> dict[str, Any]:
        return {"file": self.file, "videos": self.num_videos}


def predict(
    model: PathLike,
    table: PathLike,
    out: PathLike,
    *,
    videos_in: PathLike | None = None,
    segments: PathLike | None = None,
    device: str = "auto",
    workers: int | None = None,
    precision: str = "auto",
    batch_size: int = 16,
) -> PredictResult:
    """Caption a table's videos into a predictions file: Parquet or CSV by its suffix, or JSON.

    `videos_in` keeps to the videos of an annotation file. With `segments`, another such file, the
    model describes that file's spans instead of finding its own.
    """
    require_choices(device, precision)
    if batch_size < 1:
        raise InputError(f"the batch size must be at least 1, not {batch_size}")
    if Location.of(out).is_folder():
        raise InputError(f"{out}: this is a folder; name a file, such as predictions.json")
    features = FeatureTable.open(table)
    with model_folder(model) as folder:
        trained = load_model(folder)
    trained.card.features.require_match(features.spec, str(features.location))
    if trained.card.spec.needs_segments and segments is None:
        raise InputError(f"{model}: this model only describes given segments; pass --segments")
    ids, spans = _choose_videos(features, videos_in, segments)

    from dvcray.distributed.predict_job import predicted_events
    from dvcray.distributed.session import ray_session

    with ray_session():
        events = predicted_events(
            trained, features, ids, spans, device, workers, precision, batch_size
        )
        write_predictions_stream(out, events)
    return PredictResult(str(Location.of(out)), len(ids))


def _choose_videos(
    table: FeatureTable, videos_in: PathLike | None, segments: PathLike | None
) -> tuple[list[str], Segments | None]:
    ids, spans = set(table.durations), None
    if videos_in is not None:
        ids = set(with_features(videos_in, table))
    if segments is not None:
        spans = {key: video.events for key, video in with_features(segments, table).items()}
        if videos_in is not None and (lacking := len(ids - set(spans))):
            log.warning(
                f"{lacking:,} videos of {videos_in} are not in {segments}, and are left out"
            )
        ids &= set(spans)
    if not ids:
        raise InputError(f"{table.location}: there is no video to predict")
    return sorted(ids), spans
