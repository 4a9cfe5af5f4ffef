"""Runs a pool of models over a feature table, through Ray Data."""

import dataclasses
import json
import logging
import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import pyarrow as pa
import ray
import ray.data

from dvcray.distributed.capacity import cluster_capacity
from dvcray.distributed.nodes import require_shared
from dvcray.distributed.planning import WorkerPlan, explain_a_blind_plan, plan_workers
from dvcray.distributed.reading import read_table
from dvcray.distributed.session import user_errors_unwrapped
from dvcray.distributed.waiting import wait_for_a_pool
from dvcray.events import Event
from dvcray.features.table import FeatureTable, videos_in
from dvcray.inference.batches import Segments, predict_batch
from dvcray.models.folder import TrainedModel
from dvcray.runtime.groups import in_groups
from dvcray.runtime.hardware import Hardware, claim_cores
from dvcray.runtime.progress import Progress

log = logging.getLogger(__name__)


def predicted_events(
    trained: TrainedModel,
    table: FeatureTable,
    ids: Sequence[str],
    spans: Segments | None = None,
    device: str = "auto",
    workers: int | None = None,
    precision: str = "auto",
    batch_size: int = 16,
) -> Iterator[tuple[str, list[Event]]]:
    """Yields each video's id and events as they come. Needs a running Ray."""
    capacity = cluster_capacity()
    plan = plan_workers(capacity, device, workers, most=math.ceil(len(ids) / batch_size))
    explain_a_blind_plan(capacity, device, plan)
    wait_for_a_pool(plan)
    require_shared({"the table": [table.location]}, {})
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
        self._model, self._batch_size = trained, batch_size
        self._choices = plan.device, precision

    @cached_property
    def _hardware(self) -> Hardware:
        """Takes the device in a task, whose error reaches the user, unlike a constructor's."""
        hardware = Hardware.choose(*self._choices)
        self._model.captioner.to(hardware.device)
        return hardware

    def __call__(self, rows: pa.Table) -> pa.Table:
        found = []
        for videos in in_groups(videos_in(rows, self._model.card.features), self._batch_size):
            found += predict_batch(self._model, videos, self._hardware, self._segments)
        events = [json.dumps([dataclasses.astuple(event) for event in video]) for video in found]
        hardware = [str(self._hardware)] * len(events)
        return pa.table({"id": rows["id"], "events": events, "hardware": hardware})
