"""The stages of a composed captioner: find the events, and decode and describe a clip of each."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from multiprocessing.pool import ThreadPool
from typing import Any, NoReturn

import numpy as np

from dvcray.errors import InputError
from dvcray.events import Event
from dvcray.features.record import VideoFeatures
from dvcray.features.result import Failure
from dvcray.features.spec import FeatureSpec
from dvcray.features.table import FeatureTable
from dvcray.models.composed import ComposedCaptioner, clips_in_pass
from dvcray.models.describers.config import DescriberConfig
from dvcray.models.describers.interface import Candidate, Clip, Describer
from dvcray.models.event_selection import select_events
from dvcray.models.interface import Example
from dvcray.models.segmenters.change_points import ChangePoints
from dvcray.models.segmenters.interface import GivenSpans, Segmenter
from dvcray.pipeline.decoding import DecodingStage
from dvcray.pipeline.request_stage import RequestStage
from dvcray.pipeline.stage import (
    CpuStage,
    DeviceStage,
    End,
    JoinStage,
    Record,
    Stage,
    local_folders,
    results_of,
)
from dvcray.pipeline.tables import ReadTable, table_records
from dvcray.runtime.groups import in_groups
from dvcray.runtime.hardware import Hardware
from dvcray.runtime.progress import Progress
from dvcray.storage.location import Location
from dvcray.text.titles import as_title
from dvcray.video.sampling import Pixels
from dvcray.video.survey import THUMBNAIL, Survey, cuts_within

_VIDEOS_PER_DECODER = 16


def clip_stages(
    model: ComposedCaptioner,
    features: FeatureSpec,
    spans: Mapping[str, Sequence[Event]] | None,
    batched: "DescribeClips | None" = None,
) -> list[Stage]:
    """`batched` is a stage that has already loaded the model's describer."""
    segmenter = model.segmenter if spans is None else GivenSpans(spans)
    prepare, batched = PrepareClips(model.describer), batched or DescribeClips(model.describer)
    concurrency = model.describer.max_open_requests
    describe = RequestStage(batched, concurrency) if concurrency else batched
    stages: list[Stage] = [FindEvents(segmenter, model, features)]
    for number in range(model.num_passes):
        stages += [DecodeClips(model.describer.config, number), prepare, describe, JoinClips()]
    return [*stages, SelectEvents(segmenter, model.has_titles)]


def find_clips(
    model: ComposedCaptioner, table: FeatureTable, ids: Sequence[str], files: Mapping[str, Location]
) -> dict[str, tuple[Clip, ...]]:
    """Runs the first stage alone, in this process. Each thread has a decoder of its own."""

    def find(records: list[Record]) -> list[tuple[str, Draft]]:
        stage = FindEvents(model.segmenter, model, table.spec)
        return list(results_of(stage(ReadTable(table)(records))))

    groups = in_groups(table_records(table, ids, files), _VIDEOS_PER_DECODER)
    with ThreadPool(None if model.surveys else 1) as pool:
        return {key: draft.clips for group in pool.imap(find, groups) for key, draft in group}


@dataclass(frozen=True)
class Draft:
    """A video whose events are on their way to sentences. It has shed its features."""

    video: VideoFeatures
    clips: tuple[Clip, ...]


class FindEvents(DecodingStage):
    """Finds the events from the features, with what a survey of any pixels adds."""

    def __init__(
        self, segmenter: Segmenter[Any], model: ComposedCaptioner, features: FeatureSpec
    ) -> None:
        super().__init__()
        self._segmenter, self._model, self._features = segmenter, model, features

    def paths(self, records: Sequence[Record]) -> Mapping[str, Sequence[Location]]:
        return super().paths(records) if self._model.surveys else {}

    def process(self, record: Record) -> Iterator[Record]:
        video, model = record.value.as_long_as_in(self._features), self._model
        stream = video.first_stream
        if model.surveys and video.has_pixels and stream.texts is None and len(stream):
            clips = self._surveyed_clips(video)
        else:
            clips = model.clips_of(Example(video, tuple(self._segmenter.find_events(video))))
        if model.surveys and clips and all(c.pass_number < 0 and not c.speech for c in clips):
            record = replace(record, warnings=(*record.warnings, "one plain colour throughout"))
        yield record.holding(Draft(replace(video, streams={}), tuple(clips)))

    def _surveyed_clips(self, video: VideoFeatures) -> list[Clip]:
        times = video.first_stream.times_seconds.astype(np.float64)
        survey = Survey.of(self._frames_at(video, times.tolist(), THUMBNAIL), times)
        steady, times = survey.steadied(video), times[survey.rows]
        if isinstance(self._segmenter, ChangePoints):
            breaks = ((times[1:] + times[:-1]) / 2)[survey.is_break[1:]]
            events = self._on_cuts(self._segmenter.find_events(steady, breaks.tolist()), steady)
        else:
            events = list(self._segmenter.find_events(video))
        return self._model.clips_of(Example(steady, tuple(events)), survey)

    def _on_cuts(self, events: Sequence[Event], video: VideoFeatures) -> list[Event]:
        """Moves each boundary to the hard cut, if any, between the sampled frames on its sides."""
        times = video.first_stream.times_seconds.tolist()
        edges = sorted({e.start_seconds for e in events if times[0] < e.start_seconds < times[-1]})
        if not edges:
            return list(events)
        spans = tuple((times[row - 1], times[row]) for row in np.searchsorted(times, edges))
        runs = self._decoder.frames(Location(video.source), spans, THUMBNAIL, 1)
        cuts = cuts_within(((run.times_seconds[0], run.pixels[0]) for run in runs), spans)
        moved = {edge: round(cut, 3) for edge, cut in zip(edges, cuts, strict=True) if cut}
        return [
            replace(
                event,
                start_seconds=moved.get(event.start_seconds, event.start_seconds),
                end_seconds=moved.get(event.end_seconds, event.end_seconds),
            )
            for event in events
        ]


class DecodeClips(DecodingStage):
    """Gives the clips of one pass their pixels, and their neighbours' earlier sentences."""

    def __init__(self, config: DescriberConfig, pass_number: int) -> None:
        super().__init__()
        self._config, self._pass_number = config, pass_number
        self.piece_bytes = math.prod(config.framing.shape) * max(config.max_frames, 1)

    def paths(self, records: Sequence[Record]) -> Mapping[str, Sequence[Location]]:
        return super().paths(records) if self._config.max_frames else {}

    def yields_work(self, record: Record) -> bool:
        clips = record.value.clips if record.is_work else ()
        return any(clip.pass_number == self._pass_number for clip in clips)

    def process(self, record: Record) -> Iterator[Record]:
        draft: Draft = record.value
        due = clips_in_pass(draft.clips, self._pass_number)
        times = {index: clip.times_seconds for index, clip in due.items()}
        with Progress(f"{record.title}: describing", len(due), "events") as progress:
            for index, pixels in self._pixels(draft.video, times):
                yield record.holding(replace(due[index], pixels=pixels), index)
                progress.advance()
        yield record.holding(End(len(due), (draft, list(due))))

    def _pixels(
        self, video: VideoFeatures, times: Mapping[int, Sequence[float]]
    ) -> Iterator[tuple[int, Pixels]]:
        """Decodes once, and holds a frame only while an event still waits for it."""
        framing = self._config.framing
        nothing = np.empty((0, *framing.shape), np.uint8)
        yield from ((index, nothing) for index, own in times.items() if not own)
        if not (times := {index: own for index, own in times.items() if own}):
            return
        uses = Counter(time for own in times.values() for time in own)
        waiting = sorted(times, key=lambda index: -times[index][-1])
        held: dict[float, Pixels] = {}
        frames = self._frames_at(video, wanted := sorted(uses), framing)
        for time, frame in zip(wanted, frames, strict=True):
            held[time] = frame
            while waiting and times[waiting[-1]][-1] == time:
                own = times[index := waiting.pop()]
                yield index, np.stack([held[each] for each in own])
                uses.subtract(own)
                held = {key: value for key, value in held.items() if uses[key]}


@dataclass
class PrepareClips(CpuStage):
    """Resizes and tokenises, so that the device's own process need not."""

    describer: Describer[Any]

    def process(self, record: Record) -> Iterator[Record]:
        yield record.holding(self.describer.prepare(record.value))


class DescribeClips(DeviceStage[None]):
    memory_advice = "Lower model.describer.batch_size"

    def __init__(self, describer: Describer[Any]) -> None:
        self._describer, self.needs_device = describer, describer.needs_device

    def paths(self, records: Sequence[Record]) -> Mapping[str, Sequence[Location]]:
        return {"the model": local_folders(*self._describer.local_folders)}

    def batch_size(self, device: str) -> int:
        return self._describer.batch_size(device)

    def load_network(self, hardware: Hardware) -> None:
        self._describer.load(hardware)

    def process(self, network: None, records: Sequence[Record]) -> list[Clip | Failure]:
        written = self._describer.describe([record.value for record in records])
        if not isinstance(written, Sequence) or len(written) != len(records):
            self._refuse(f"must give a list with an item for each of {len(records)} clips", written)
        return [self._with_sentences(*pair) for pair in zip(records, written, strict=True)]

    def _with_sentences(self, record: Record, own: Any) -> Any:
        if isinstance(own, str) or not own:
            return Failure(record.source, f"the describer failed: {own or 'it gave no sentence'}")
        if not (isinstance(own, Sequence) and all(isinstance(each, Candidate) for each in own)):
            self._refuse("must give each clip a list of dvcray.Candidate", own)
        if not all(0 <= (each.confidence or 0) <= 1 for each in own):
            self._refuse("must give confidences from 0 to 1", [each.confidence for each in own])
        return replace(record.value.as_prepared(None), context=(), candidates=tuple(own))

    def _refuse(self, rule: str, given: object) -> NoReturn:
        name = type(self._describer).__name__
        raise InputError(f"{name}.describe {rule}, and it gave {given!r:.60}")


class JoinClips(JoinStage):
    def join(self, whole: tuple[Draft, list[int]], pieces: Sequence[Clip]) -> Draft:
        draft, indices = whole
        described = dict(enumerate(draft.clips)) | dict(zip(indices, pieces, strict=True))
        return replace(draft, clips=tuple(described.values()))


@dataclass
class SelectEvents(CpuStage):
    segmenter: Segmenter[Any]
    has_titles: bool = False

    def process(self, record: Record) -> Iterator[Record]:
        events = select_events(record.value.clips, self.segmenter)
        if self.has_titles:
            events = [replace(event, sentence=as_title(event.sentence)) for event in events]
        yield record.holding(events)
