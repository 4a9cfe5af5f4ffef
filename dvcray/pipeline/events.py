"""The stages that take a video's features to its events and their sentences."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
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
    if not ids:
        return
    stages = event_stages(model, spans, batch_size)
    # A task reads one video at a time if it goes on to decode it.
    reader = ReadTable(table, batch_size if isinstance(stages[-1], RunOwnHead) else 1)
    records = executor.run([reader, *stages], table_records(table, ids, files), resources)
    with closing(records), Progress("Predicting", len(ids)) as progress:
        for record in with_warnings_logged(records):
            yield record
            progress.advance()


def with_warnings_logged(records: Iterable[Record]) -> Iterator[Record]:
    """Gives each warning once, at the end, however many videos it is about."""
    videos = defaultdict(list)
    for record in records:
        for warning in record.warnings:
            videos[warning].append(record.video_id)
        yield record
    for warning, ids in videos.items():
        others = f" and {len(ids) - 1:,} more are" if len(ids) > 1 else " is"
        log.warning(f"the video {min(ids)!r}{others} {warning}")


class CheckVideo(CpuStage):
    """Notes what should make a user distrust a video's captions."""

    def __init__(self, model: TrainedModel) -> None:
        judge = model if model.domain or not model.segmenter else model.segmenter
        self._domain, self._features = judge.domain, judge.card.features
        self._name = model.card.name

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


@dataclass
class RunOwnHead(DeviceStage["Hardware"]):
    """Runs a trained model that is its own segmenter and describer, such as PDVC, in one pass."""

    model: TrainedModel
    spans: Spans | None
    videos_per_batch: int

    is_pretrained = False
    memory_advice = "Lower --batch-size"

    def batch_size(self, device: str) -> int:
        return self.videos_per_batch

    def load_network(self, hardware: Hardware) -> Hardware:
        self.model.captioner.place_on(hardware)
        return hardware

    def process(self, network: Hardware, records: Sequence[Record]) -> Sequence[Any]:
        from dvcray.models.windows import caption_videos

        with network.autocast():
            return caption_videos(self.model, [record.value for record in records], self.spans)
