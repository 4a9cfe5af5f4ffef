"""Starts a group of Ray Train workers."""

import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import ray.train
from ray.train.torch import TorchConfig

from dvcray.distributed.planning import WorkerPlan
from dvcray.distributed.ray_internals import FailureConfig, Trainer


def make_trainer(
    work: Callable[[], None], plan: WorkerPlan, scratch: str, spread: bool = False
) -> Trainer:
    """Makes a trainer that never restarts. It keeps no checkpoints, so `scratch` may be local."""
    is_cuda = plan.device == "cuda"
    return Trainer(
        work,
        torch_config=TorchConfig(backend="nccl" if is_cuda else "gloo"),
        scaling_config=ray.train.ScalingConfig(
            num_workers=plan.num_workers,
            use_gpu=is_cuda,
            # GPUs talk fastest within a node, while CPU workers compete for a node's memory.
            placement_strategy="PACK" if is_cuda and not spread else "SPREAD",
            resources_per_worker=plan.resources,
        ),
        run_config=ray.train.RunConfig(
            name=uuid.uuid4().hex[:12],
            storage_path=scratch,
            failure_config=FailureConfig(
                max_failures=0, controller_failure_limit=0, max_preemption_failures=0
            ),
        ),
    )


def fit_in_a_thread(trainer: Trainer) -> Future[Any]:
    """Starts `fit` in a thread. On the main one it would turn Ctrl-C into exit status 0."""
    outcome: Future[Any] = Future()

    def fit() -> None:
        try:
            outcome.set_result(trainer.fit())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=fit, name="ray-train", daemon=True).start()
    return outcome
