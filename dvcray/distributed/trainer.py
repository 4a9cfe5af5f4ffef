"""Starts a group of Ray Train workers, and picks the cause of a failure out of their report."""

import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import ray.train
from ray.exceptions import OutOfMemoryError, RayActorError
from ray.train.torch import TorchConfig

from dvcray.distributed.planning import WorkerPlan
from dvcray.distributed.ray_internals import (
    ControllerError,
    FailureConfig,
    Trainer,
    TrainingFailedError,
)
from dvcray.training.memory import OUT_OF_MEMORY_ADVICE

_MAX_CHARACTERS = 400
# What a worker reports when it is another that has failed.
_ECHOES = ("by peer", "remote process exited", "Timed out waiting")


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


def cause_of(error: TrainingFailedError) -> str:
    """Says in one line why the first worker failed."""
    if isinstance(error, ControllerError):
        return _describe(error.controller_failure)
    failures = getattr(error, "worker_failures", {})
    causes = [f"worker {rank}: {_describe(failure)}" for rank, failure in failures.items()]
    causes.sort(key=lambda cause: any(echo in cause for echo in _ECHOES))
    return causes[0] if causes else _describe(error)


def _describe(failure: BaseException) -> str:
    failure = getattr(failure, "health_check_failure", failure)
    text = str(failure).strip()
    if isinstance(failure, OutOfMemoryError) or "running low on memory" in text:
        return f"its node ran out of memory, and Ray ended it. {OUT_OF_MEMORY_ADVICE}"
    if isinstance(failure, RayActorError) and not failure.actor_init_failed:
        if "node has died" in text or "node was terminated" in text:
            return "its node was lost"
        return "its process crashed or was killed, perhaps by the system for lack of memory"
    return f"{type(failure).__name__}: {' '.join(text.split())}"[:_MAX_CHARACTERS]
