"""Picks the cause of a failure out of Ray Train's report, which has a traceback for each worker."""

from ray.exceptions import OutOfMemoryError, RayActorError

from dvcray.distributed.ray_internals import ControllerError, TrainingFailedError
from dvcray.training.memory import OUT_OF_MEMORY_ADVICE

_MAX_CHARACTERS = 400
# What a worker reports when it is another that has failed.
_ECHOES = ("by peer", "remote process exited", "Timed out waiting")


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
