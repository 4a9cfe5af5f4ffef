"""`predict`: a model over a feature table, through Ray Data."""

import dataclasses
import json
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import ray
import ray.data
import torch

from dvcray.errors import InputError
from dvcray.events import Event
from dvcray.features.table import FeatureTable, videos_in
from dvcray.groups import in_groups
from dvcray.hardware import Hardware, claim_cores, require_choices
from dvcray.model_source import model_folder
from dvcray.models.folder import TrainedModel, load_model
from dvcray.models.interface import Example
from dvcray.outputs.predictions import write_predictions_stream
from dvcray.progress import Progress
from dvcray.stages.nodes import require_shared
from dvcray.stages.reading import read_table
from dvcray.stages.resources import WorkerPlan, plan_workers
from dvcray.stages.session import ray_session, user_errors_unwrapped
from dvcray.storage import Location, PathLike
from dvcray.training.splits import with_features

log = logging.getLogger(__name__)

Segments = Mapping[str, tuple[Event, ...]]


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
    if trained.captioner.needs_segments and segments is None:
        raise InputError(f"{model}: this model only describes given segments; pass --segments")
    ids, spans = _choose_videos(features, videos_in, segments)

    with ray_session():
        events = predicted_events(
            trained, features, ids, spans, device, workers, precision, batch_size
        )
        write_predictions_stream(out, events)
    return PredictResult(str(Location.of(out)), len(ids))


def predicted_events(
    trained: TrainedModel,
    table: FeatureTable,
    ids: Sequence[str],
    spans: Segments | None,
    device: str,
    workers: int | None,
    precision: str = "auto",
    batch_size: int = 16,
) -> Iterator[tuple[str, list[Event]]]:
    """Needs a running Ray."""
    require_shared({"the table": [table.location]}, {})
    plan = plan_workers(device, workers, most=math.ceil(len(ids) / batch_size))
    dataset = read_table(table, ids, batch_size, plan.num_workers).map_batches(
        _Predictor,
        fn_constructor_args=(ray.put((trained, spans)), plan, precision, batch_size),
        batch_size=None,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=plan.num_workers),
        num_cpus=plan.cpus_per_worker,
        num_gpus=plan.gpus_per_worker,
    )
    with user_errors_unwrapped():
        yield from _collect(dataset, plan, len(ids))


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


def _collect(
    dataset: ray.data.Dataset, plan: WorkerPlan, num_videos: int
) -> Iterator[tuple[str, list[Event]]]:
    with Progress("Predicting", num_videos) as progress:
        for number, row in enumerate(dataset.iter_rows()):
            if number == 0:
                log.info(f"Device: {row['hardware']}; {plan}")
            yield row["id"], [Event(*fields) for fields in json.loads(row["events"])]
            progress.advance()


class _Predictor:
    def __init__(
        self,
        shared: "ray.ObjectRef[tuple[TrainedModel, Segments | None]]",
        plan: WorkerPlan,
        precision: str,
        batch_size: int,
    ) -> None:
        claim_cores(plan.num_threads)
        trained, self._segments = ray.get(shared)
        self._hardware = Hardware.choose(plan.device, precision)
        self._captioner = trained.captioner.to(self._hardware.device)
        self._model, self._batch_size = trained, batch_size

    def __call__(self, rows: pa.Table) -> pa.Table:
        found = []
        for videos in in_groups(videos_in(rows, self._model.card.features), self._batch_size):
            with torch.no_grad(), self._hardware.autocast():
                if self._segments is None:
                    found += self._model.caption(videos)
                else:
                    examples = [Example(video, self._segments[video.id]) for video in videos]
                    found += self._captioner.caption_segments(examples)
        events = [json.dumps([dataclasses.astuple(event) for event in video]) for video in found]
        hardware = [str(self._hardware)] * len(events)
        return pa.table({"id": rows["id"], "events": events, "hardware": hardware})
