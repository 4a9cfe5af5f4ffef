"""Plans workers to fit the cluster, and refuses at once what can never fit."""

import math
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import get_args

from dvcray.distributed.nodes import node_resources
from dvcray.distributed.session import embedded_cores
from dvcray.errors import InputError
from dvcray.runtime.hardware import DeviceChoice, require_choice

_THREADS_BESIDE_A_GPU = 2
_MAX_THREADS = 8


@dataclass(frozen=True)
class WorkerPlan:
    device: str
    num_workers: int
    num_threads: int
    cpus_per_worker: float
    gpus_per_worker: float

    def __str__(self) -> str:
        workers = "1 worker" if self.num_workers == 1 else f"{self.num_workers} workers"
        return f"{workers} of {self.num_threads} thread{'s' * (self.num_threads > 1)}"


def plan_workers(
    device: str, num_workers: int | None, gpus_per_worker: float = 1, most: int = sys.maxsize
) -> WorkerPlan:
    """With no number given: enough workers to fill the GPUs, or one for every eight cores.

    `most` is how many the work can keep busy.
    """
    require_choice("device", device, get_args(DeviceChoice))
    if num_workers is not None and num_workers < 1:
        raise InputError(f"the number of workers must be at least 1, not {num_workers}")
    nodes, cores = node_resources(), _cores()
    gpu_slots = int(
        sum(node.get("GPU", 0) for node in nodes) * math.floor(1 / gpus_per_worker + 1e-6)
    )

    if device == "cuda" or (device == "auto" and gpu_slots):
        if not gpu_slots:
            raise InputError("device 'cuda' was asked for, but Ray sees no GPU; use 'cpu'")
        num_workers = min(num_workers or gpu_slots, most)
        if num_workers > gpu_slots:
            raise InputError(f"{num_workers} workers cannot fit: the GPUs hold {gpu_slots}")
        share = min(1.0, cores / num_workers)
        return WorkerPlan("cuda", num_workers, _THREADS_BESIDE_A_GPU, share, gpus_per_worker)

    num_workers = min(num_workers or math.ceil(cores / _MAX_THREADS), most)
    room = max(2, int(2 * cores))
    if num_workers > room:
        raise InputError(
            f"{num_workers} workers cannot fit on {cores:g} cores; use {room} or fewer"
        )
    # The largest whole share with which every worker still finds room on some node.
    for threads in range(int(cores // num_workers), 0, -1):
        if sum(node.get("CPU", 0) // threads for node in nodes) >= num_workers:
            return WorkerPlan("cpu", num_workers, threads, threads, 0)
    return WorkerPlan("cpu", num_workers, 1, 0.5 if cores >= 1 else 0.25, 0)


def replan(plan: WorkerPlan) -> WorkerPlan:
    """For a cluster that may have lost nodes. With nothing left to run on, the plan waits."""
    for num_workers in range(plan.num_workers, 0, -1):
        with suppress(InputError):
            smaller = plan_workers(plan.device, num_workers, plan.gpus_per_worker or 1)
            # A trial of a sweep must not take more than its share.
            threads = min(plan.num_threads, smaller.num_threads)
            cpus = min(plan.cpus_per_worker, smaller.cpus_per_worker)
            return replace(smaller, num_threads=threads, cpus_per_worker=cpus)
    return plan


def plan_trials(
    device: str, num_workers: int, trials_per_gpu: int, most: int
) -> tuple[int, WorkerPlan]:
    """How many trials of `num_workers` workers run at once, up to `most`, and the plan of each.

    All their workers fit together, so no trial waits for another with half of what it needs.
    """
    if trials_per_gpu > 1 and num_workers > 1:
        raise InputError("sweep.trials_per_gpu: only trials of one worker can share a GPU")
    # Ray counts resources in ten-thousandths.
    share = math.floor(10_000 / trials_per_gpu) / 10_000
    if plan_workers(device, num_workers, share).device == "cuda":
        room = plan_workers(device, None, share).num_workers
    else:
        room = int(_cores())
    concurrency = max(1, min(most, room // num_workers))
    plan = plan_workers(device, concurrency * num_workers, share)
    return concurrency, replace(plan, num_workers=num_workers)


def _cores() -> float:
    nodes = node_resources()
    cpus = sum(node.get("CPU", 0) for node in nodes)
    # Ray Data hangs in silence unless some CPUs stay free for its tasks.
    return embedded_cores() or max(cpus - len(nodes), cpus / 2)
