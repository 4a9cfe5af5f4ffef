"""The stages that take a video's features to its events and their sentences."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dvcray.events import Event
from dvcray.features.table import FeatureTable
from dvcray.pipeline.executor import Resources, StageExecutor
from dvcray.pipeline.stage import CpuStage, DeviceStage, Record, Stage
from dvcray.pipeline.tables import ReadTable, table_records
from dvcray.runtime.progress import Progress
from dvcray.storage.location import Location

if TYPE_CHECKING:
    from dvcray.models.folder import TrainedModel
    from dvcray.runtime.hardware import Hardware

log = logging.getLogger(__name__)

Spans = Mapping[str, Sequence[Event]]
"""The spans that a user wants described, by video."""


def event_stages(
    model: TrainedModel, spans: Spans | None = None, batch_size: int = 1
) -> list[Stage]:
    """Gives the stages from `VideoFeatures` to a list of events."""
    from dvcray.models.composed import ComposedCaptioner
    from dvcray.pipeline.clips import clip_stages

    if isinstance(model.captioner, ComposedCaptioner):
        return [CheckVideo(model), *clip_stages(model.captioner, model.card.features, spans)]
    return [CheckVideo(model), RunOwnHead(model, spans, batch_size)]


def predict_events(
    model: TrainedModel,
    table: FeatureTable,
    ids: Sequence[str],
    files: Mapping[str, Location],
    executor: StageExecutor,
    resources: Resources,
    spans: Spans | None = None,
    batch_size: int = 16,
) -> Iterator[Record]:
    """Yields the events of a table's videos, or their failures, as they finish."""
    stages = event_stages(model, spans, batch_size)
    # A task reads one video at a time if it goes on to decode it.
    reader = ReadTable(table, batch_size if isinstance(stages[-1], RunOwnHead) else 1)
    records = executor.run([reader, *stages], table_records(table, ids, files), resources)
    with Progress("Predicting", len(ids)) as progress:
        for record in with_warnings_logged(records):
            yield record
            progress.advance()


def with_warnings_logged(records: Iterable[Record]) -> Iterator[Record]:
    """Gives each warning once, at the end, however many videos it is about."""
    counts, first = Counter[str](), defaultdict[str, str]()
    for record in records:
        counts.update(record.warnings)
        first |= {
            each: min(first.get(each, record.video_id), record.video_id) for each in record.warnings
        }
        yield record
    for warning, count in counts.items():
        others = f" and {count - 1:,} more are" if count > 1 else " is"
        log.warning(f"the video {first[warning]!r}{others} {warning}")


class CheckVideo(CpuStage):
    """Notes what should make a user distrust a video's captions."""

    def __init__(self, model: TrainedModel) -> None:
        judge = model if model.domain or not model.segmenter else model.segmenter
        self._domain, self._features, self._name = (
            judge.domain,
            judge.card.features,
            model.card.name,
        )

    def process(self, record: Record) -> Iterator[Record]:
        warnings = []
        if record.value.is_blank:
            warnings.append("without speech, and the model reads nothing else")
        if self._domain and self._domain.excludes(record.value.as_in(self._features)):
            warnings.append(
                f"far from all that the model {self._name!r} trained on, so distrust the captions, "
                "whatever their confidence. The model `pretrained` is for any footage"
            )
        yield replace(record, warnings=tuple(warnings))


class RunOwnHead(DeviceStage["Hardware"]):
    """Runs a trained model that is its own segmenter and describer, such as PDVC, in one pass."""

    is_pretrained = False
    memory_advice = "Lower --batch-size"

    def __init__(self, model: TrainedModel, spans: Spans | None, batch_size: int) -> None:
        self._model, self._spans, self._batch_size = model, spans, batch_size

    def batch_size(self, device: str) -> int:
        return self._batch_size

    def load_network(self, hardware: Hardware) -> Hardware:
        self._model.captioner.place_on(hardware)
        return hardware

    def process(self, network: Hardware, records: Sequence[Record]) -> Sequence[Any]:
        import torch

        from dvcray.models.windows import caption_videos, describe_videos

        videos = [record.value for record in records]
        with torch.no_grad(), network.autocast():
            if self._spans is None:
                return caption_videos(self._model, videos)
            return describe_videos(self._model, videos, self._spans)
