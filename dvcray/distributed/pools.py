"""The steps that Ray Data pipelines share: light tasks that feed a pool of models."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray.data

from dvcray.distributed import forking
from dvcray.distributed.planning import WorkerPlan

_BLOCKS_IN_FLIGHT_PER_DECODER = 16
_DECODERS_PER_GPU = 32


def in_a_pool(
    dataset: ray.data.Dataset,
    worker: type,
    arguments: tuple[Any, ...],
    plan: WorkerPlan,
    batch_size: int,
) -> ray.data.Dataset:
    """Maps Arrow batches through the plan's actors. Ray takes no GPU step without a batch size."""
    forking.preload(worker.__module__)
    pooled: ray.data.Dataset = dataset.map_batches(
        worker,
        fn_constructor_args=arguments,
        batch_size=batch_size,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=plan.num_workers),
        num_cpus=plan.cpus_per_worker,
        num_gpus=plan.gpus_per_worker,
    )
    # Otherwise an error that is meant for the user would reach the driver as text alone.
    pooled.context.raise_original_map_exception = True
    return pooled


def in_decoding_tasks(
    dataset: ray.data.Dataset, decode: Callable[..., Any], plan: WorkerPlan
) -> ray.data.Dataset:
    """Maps whole blocks on the CPUs that the plan's actors leave."""
    count = num_decoders(plan)
    decoded: ray.data.Dataset = dataset.map_batches(
        decode,
        batch_size=None,
        batch_format="pyarrow",
        compute=ray.data.TaskPoolStrategy(count),
        # CPU actors have reserved all but a few CPUs, so the decoders share those. A claim unlike
        # an actor's also keeps Ray from fusing the two steps into one process.
        num_cpus=1.0 if plan.device == "cuda" else round(0.9 / count, 4),
    )
    return decoded


@contextmanager
def bounded_pixels(plan: WorkerPlan, block_bytes: int) -> Iterator[None]:
    """Keeps the decoders of a pipeline that is made in the block from filling the object store."""
    context = ray.data.DataContext.get_current().copy()
    context.target_max_block_size = block_bytes
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
        object_store_memory=_BLOCKS_IN_FLIGHT_PER_DECODER * num_decoders(plan) * block_bytes
    )
    with ray.data.DataContext.current(context):
        yield


def num_decoders(plan: WorkerPlan) -> int:
    if plan.device == "cuda":
        return math.ceil(_DECODERS_PER_GPU * plan.gpus_per_worker * plan.num_workers)
    return max(2, plan.num_workers * plan.num_threads // 2)
