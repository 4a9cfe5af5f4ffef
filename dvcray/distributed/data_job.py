"""Runs stages on Ray Data: CPU stages as tasks, a device stage as a pool, and a join on the driver.

Pieces of videos travel as rows of their own. So a batch spans videos, a long video spreads over
the whole pool, and no process holds more than a few blocks of pixels. Tasks import this module,
so it stays free of torch.
"""

import logging
import math
import pickle
import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa
import ray
import ray.data

from dvcray.distributed.capacity import cluster_capacity
from dvcray.distributed.nodes import require_shared
from dvcray.distributed.planning import WorkerPlan, plan_pool
from dvcray.distributed.session import user_errors_unwrapped
from dvcray.distributed.waiting import wait_for_room
from dvcray.pipeline.executor import Resources
from dvcray.pipeline.stage import CpuStage, DeviceStage, Record, Stage
from dvcray.runtime.groups import in_groups

log = logging.getLogger(__name__)

_MAX_TASKS = 4096
_VIDEOS_BETWEEN_POOLS = 4096
_PIECES_PER_YIELD = 8
_TASKS_PER_GPU = 32
_BLOCKS_IN_FLIGHT_PER_TASK = 16
_MIN_BLOCK_BYTES = 2**21
# What a block of whole videos' features may hold, since their size is not known ahead.
_FEATURES_BLOCK_BYTES = 32 * 2**20


@dataclass(frozen=True)
class DataJobs:
    """A `StageExecutor` for a Ray that is running."""

    plan: WorkerPlan | None = None
    """The workers to use, where a run has already planned them."""

    def run(
        self, stages: Sequence[Stage], records: Sequence[Record], resources: Resources
    ) -> Generator[Record]:
        # One pool ends before the next begins, and what lies between them waits on the driver.
        num_pools = sum(isinstance(stage, DeviceStage) for stage in stages)
        group_size = _VIDEOS_BETWEEN_POOLS if num_pools > 1 else sys.maxsize
        with user_errors_unwrapped():
            for group in in_groups(records, group_size):
                waiting = {record.video_id: record for record in group}
                for record in self._results(stages, group, resources):
                    if waiting.pop(record.video_id, None):
                        yield record
                # A task that Ray retried may have cut its blocks elsewhere the second time.
                for record in waiting.values():
                    yield record.failed("some of it was lost with a worker; run again")

    def _results(
        self, stages: Sequence[Stage], records: Iterable[Record], resources: Resources
    ) -> Iterable[Record]:
        feeders: list[CpuStage] = []
        for stage in stages:
            if isinstance(stage, CpuStage):
                feeders.append(stage)
                continue
            if isinstance(stage, DeviceStage):
                plan = self._planned(feeders, stage, records := list(records), resources)
                records = _run_on_pool(feeders, stage, records, plan, resources.precision)
            else:
                records = _chained([*feeders, stage], records)
            feeders = []
        return _chained(feeders, records)

    def _planned(
        self,
        feeders: Sequence[CpuStage],
        stage: DeviceStage[Any],
        records: Sequence[Record],
        resources: Resources,
    ) -> WorkerPlan:
        is_cut_up = any(each.piece_bytes for each in feeders)
        most = sys.maxsize if is_cut_up else math.ceil(len(records) / stage.batch_size("cpu"))
        if self.plan:
            plan = replace(self.plan, num_workers=min(self.plan.num_workers, most))
        else:
            if not stage.needs_device:
                resources = replace(resources, device="cpu", workers=resources.workers or 1)
            plan = plan_pool(cluster_capacity(), resources, most, stage.is_light)
            # The first actor is enough to start with. The others join in as their nodes come.
            wait_for_room(replace(plan, num_workers=1), copies=plan.num_workers)
        read = {k: v for each in (*feeders, stage) for k, v in each.paths(records).items()}
        output = resources.shared_output
        require_shared(read, {"the features": output} if output else {})
        return plan


def _chained(stages: Sequence[Stage], records: Iterable[Record]) -> Iterable[Record]:
    for stage in stages:
        records = stage(records)
    return records


def _run_on_pool(
    feeders: Sequence[CpuStage],
    stage: DeviceStage[Any],
    records: Sequence[Record],
    plan: WorkerPlan,
    precision: str,
) -> Iterator[Record]:
    """Maps records through tasks that feed a pool of actors."""
    batch_size, num_tasks = stage.batch_size(plan.device), _num_tasks(plan)
    piece_bytes = max((each.piece_bytes for each in feeders), default=0)
    block_bytes = max(batch_size * piece_bytes, _MIN_BLOCK_BYTES)
    context = _bounded_context(block_bytes if piece_bytes else _FEATURES_BLOCK_BYTES, num_tasks)
    # Whole videos keep their order, so that each batch is the same from run to run.
    context.execution_options.preserve_order = not piece_bytes
    with ray.data.DataContext.current(context):
        if feeders:
            rows_per_yield = min(batch_size, _PIECES_PER_YIELD) if piece_bytes else batch_size
            dataset = _dataset_of(feeders[0].divided(records, num_tasks), feeders[0].batch_size)
            dataset = dataset.map_batches(
                partial(_feed, shared=ray.put(feeders), rows_per_yield=rows_per_yield),
                batch_size=None,
                batch_format="pyarrow",
                compute=ray.data.TaskPoolStrategy(num_tasks),
                # CPU actors have reserved all but a few CPUs, so the tasks share those. A claim
                # unlike an actor's also keeps Ray from fusing the two steps into one process.
                num_cpus=1.0 if plan.device == "cuda" else round(0.9 / num_tasks, 4),
            )
        else:
            dataset = _dataset_of(records, batch_size)
        dataset = dataset.map_batches(
            _Actor,
            fn_constructor_args=(ray.put(stage), plan, precision),
            batch_size=batch_size,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(size=plan.num_workers),
            num_cpus=plan.cpus_per_worker,
            num_gpus=plan.gpus_per_worker,
        )
    announced = set()
    for rows in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        for item in _unpacked(rows):
            if isinstance(item, Record):
                yield item
            elif item not in announced:
                # Each actor chooses its precision from its own hardware.
                announced.add(item)
                log.info(f"Device: {item}; {plan}")


def _num_tasks(plan: WorkerPlan) -> int:
    if plan.device == "cuda":
        return math.ceil(_TASKS_PER_GPU * plan.gpus_per_worker * plan.num_workers)
    return max(2, plan.num_workers * plan.num_threads // 2)


def _bounded_context(block_bytes: int, num_tasks: int) -> ray.data.DataContext:
    """Keeps the tasks from running so far ahead that they fill the object store."""
    context = ray.data.DataContext.get_current().copy()
    context.target_max_block_size = block_bytes
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
        object_store_memory=_BLOCKS_IN_FLIGHT_PER_TASK * num_tasks * block_bytes
    )
    # Otherwise an error that is meant for the user would reach the driver as text alone.
    context.raise_original_map_exception = True
    return context


def _dataset_of(records: Sequence[Record], batch_size: int) -> ray.data.Dataset:
    """Makes a block of whole batches for each task."""
    size = batch_size * math.ceil(len(records) / batch_size / _MAX_TASKS)
    dataset: ray.data.Dataset = ray.data.from_blocks([*map(_packed, in_groups(records, size))])
    return dataset


def _feed(
    rows: pa.Table, shared: "ray.ObjectRef[Sequence[CpuStage]]", rows_per_yield: int
) -> Iterator[pa.Table]:
    records = _chained(_stages_in_this_worker(shared), _unpacked(rows))
    yield from map(_packed, in_groups(records, rows_per_yield))


@lru_cache(maxsize=1)
def _stages_in_this_worker(shared: "ray.ObjectRef[Sequence[CpuStage]]") -> Sequence[CpuStage]:
    """Keeps the stages, and so their decoders' processes, from task to task."""
    return ray.get(shared)


class _Actor:
    def __init__(
        self, shared: "ray.ObjectRef[DeviceStage[Any]]", plan: WorkerPlan, precision: str
    ) -> None:
        from dvcray.runtime.hardware import claim_cores

        claim_cores(plan.num_threads)
        self._stage, self._choices = ray.get(shared), (plan.device, precision)
        self._is_loaded = False

    def __call__(self, rows: pa.Table) -> pa.Table:
        # It loads in a task, whose error reaches the user whole, unlike a constructor's.
        news = [] if self._is_loaded else [self._load()]
        return _packed([*news, *self._stage(_unpacked(rows))])

    def _load(self) -> str:
        from dvcray.runtime.hardware import Hardware

        self._stage.load(hardware := Hardware.choose(*self._choices))
        self._is_loaded = True
        return str(hardware.for_pretrained if self._stage.is_pretrained else hardware)


def _packed(items: Iterable[object]) -> pa.Table:
    """Makes a row of each object. These pickles are a job's own, and never a user's."""
    return pa.table({"item": pa.array(map(pickle.dumps, items), pa.large_binary())})


def _unpacked(rows: pa.Table) -> list[Any]:
    return [pickle.loads(item.as_buffer()) for item in rows["item"]] if len(rows) else []
