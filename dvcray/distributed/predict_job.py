"""Runs a pool of models over a feature table, through Ray Data.

For a model that looks at frames, CPU tasks find each video's events and decode their frames. Those
travel as rows of their own, so a batch spans videos and a long video spreads over the pool.
"""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
import ray
import ray.data

from dvcray.distributed.capacity import cluster_capacity
from dvcray.distributed.nodes import require_shared
from dvcray.distributed.packing import packed, unpacked
from dvcray.distributed.planning import WorkerPlan, explain_a_blind_plan, plan_workers
from dvcray.distributed.pools import bounded_pixels, in_a_pool, in_decoding_tasks
from dvcray.distributed.reading import read_table
from dvcray.distributed.session import user_errors_unwrapped
from dvcray.distributed.waiting import wait_for_a_pool
from dvcray.events import Event
from dvcray.features.result import Failure, UnusableFile
from dvcray.features.table import FeatureTable, videos_in
from dvcray.inference import batches
from dvcray.inference.batches import Segments
from dvcray.models.folder import TrainedModel
from dvcray.models.frames import Captioned, FrameCaptioner
from dvcray.runtime.hardware import Hardware, claim_cores, memory_advice
from dvcray.runtime.progress import Progress
from dvcray.storage.location import Location

log = logging.getLogger(__name__)

_MAX_DECODING_TASKS = 4096


@dataclass(frozen=True)
class PredictJob:
    model: TrainedModel
    table: FeatureTable
    ids: Sequence[str]
    segments: Segments | None = None
    files: Mapping[str, Location] | None = None
    """Where the videos are now, if not where the table says."""
    device: str = "auto"
    workers: int | None = None
    precision: str = "auto"
    batch_size: int = 16


@dataclass(frozen=True)
class _Unfamiliar:
    ids: list[str]


def predicted_events(job: PredictJob) -> Iterator[tuple[str, list[Event]]]:
    """Yields each video's id and events. One that fails is an error."""
    for video in captioned_videos(job):
        if video.failure:
            raise UnusableFile(video.failure.path, video.failure.reason)
        yield video.video_id, list(video.events)


def captioned_videos(job: PredictJob) -> Iterator[Captioned]:
    """Yields each video's events or its failure, as it finishes. Needs a running Ray."""
    captioner, plan = job.model.captioner, _plan(job)
    shared = ray.put(replace(job, table=job.table.subset(()), ids=()))
    if isinstance(captioner, FrameCaptioner):
        size, framing = captioner.batch_size(plan.device), captioner.framing
        with bounded_pixels(plan, size * framing.width * framing.height * 3):
            videos = read_table(job.table, job.ids, 1, min(len(job.ids), _MAX_DECODING_TASKS))
            videos.context.execution_options.preserve_order = False
            clips = in_decoding_tasks(videos, partial(_decode, shared=shared), plan)
            dataset = in_a_pool(clips, _Writer, (shared, plan), plan, size)
    else:
        videos = read_table(job.table, job.ids, job.batch_size, plan.num_workers)
        dataset = in_a_pool(videos, _Predictor, (shared, plan), plan, job.batch_size)

    waiting = set(job.ids)
    with user_errors_unwrapped(), Progress("Predicting", len(job.ids)) as progress:
        outcomes = _results(dataset, job, plan)
        if isinstance(captioner, FrameCaptioner):
            outcomes = captioner.gather(outcomes, batches.finder_of(job.model, job.segments))
        for video in outcomes:
            waiting.discard(video.video_id)
            yield video
            progress.advance()
    # A task that Ray retried may have cut its blocks elsewhere the second time.
    for key in sorted(waiting):
        yield Captioned(key, failure=Failure(key, "some events were lost with a worker; run again"))


def _plan(job: PredictJob) -> WorkerPlan:
    spec, capacity = job.model.card.spec, cluster_capacity()
    if not spec.needs_device:
        plan = plan_workers(capacity, "cpu", job.workers or 1)
    elif spec.reads_frames:
        plan = plan_workers(capacity, job.device, job.workers)
    else:
        most = math.ceil(len(job.ids) / job.batch_size)
        plan = plan_workers(capacity, job.device, job.workers, most=most)
    explain_a_blind_plan(capacity, job.device, plan)
    wait_for_a_pool(plan)
    read = {"the table": [job.table.location], "the videos": [*(job.files or {}).values()]}
    require_shared(read | {"the model": [*map(Location.of, spec.local_folders)]}, {})
    return plan


def _results(dataset: ray.data.Dataset, job: PredictJob, plan: WorkerPlan) -> Iterator[Any]:
    announced, unfamiliar = set(), set()
    for rows in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        for item in unpacked(rows):
            if isinstance(item, _Unfamiliar):
                unfamiliar.update(item.ids)
            elif not isinstance(item, str):
                yield item
            elif item not in announced:
                announced.add(item)
                log.info(f"Device: {item}; {plan}")
    batches.warn_of_unfamiliar(job.model, unfamiliar)


def _decode(rows: pa.Table, shared: "ray.ObjectRef[PredictJob]") -> Iterator[pa.Table]:
    claim_cores(1)
    job = ray.get(shared)
    captioner = job.model.captioner
    assert isinstance(captioner, FrameCaptioner)
    for video in videos_in(rows, job.table.spec):
        if job.files and video.id in job.files:
            video = replace(video, source=str(job.files[video.id]))
        if ids := batches.unfamiliar_ids(job.model, [video]):
            yield packed([_Unfamiliar(ids)])
        for item in captioner.decode(batches.with_spans(job.model, video, job.segments)):
            yield packed([item])


class _Worker:
    def __init__(self, shared: "ray.ObjectRef[PredictJob]", plan: WorkerPlan) -> None:
        claim_cores(plan.num_threads)
        self._job, self._device = ray.get(shared), plan.device

    @cached_property
    def _hardware(self) -> Hardware:
        """Takes the device in a task, whose error reaches the user, unlike a constructor's."""
        hardware = Hardware.choose(self._device, self._job.precision)
        self._job.model.captioner.place_on(hardware)
        return hardware


class _Predictor(_Worker):
    def __call__(self, rows: pa.Table) -> pa.Table:
        job = self._job
        videos = list(videos_in(rows, job.table.spec))
        found = batches.caption_stream(job.model, videos, self._hardware, job.segments, len(videos))
        unfamiliar = _Unfamiliar(batches.unfamiliar_ids(job.model, videos))
        with memory_advice("Lower --batch-size"):
            return packed([str(self._hardware), unfamiliar, *found])


class _Writer(_Worker):
    def __call__(self, rows: pa.Table) -> pa.Table:
        captioner = self._job.model.captioner
        assert isinstance(captioner, FrameCaptioner)
        return packed([str(self._hardware.for_pretrained), *captioner.write(unpacked(rows))])
