"""Runs the training loop on Ray Train's workers, and relays their reports to the driver."""

import contextlib
import logging
import threading
import time
import uuid
from collections.abc import Generator
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ray
import ray.train
from ray.train.torch import TorchConfig, TorchTrainer
from ray.util.queue import Empty, Queue

from dvcray.distributed.embed_job import embed_sentences
from dvcray.distributed.failures import cause_of
from dvcray.distributed.nodes import on_this_node, require_shared
from dvcray.distributed.planning import WorkerPlan, plan_workers, replan
from dvcray.distributed.ray_internals import (
    ControllerError,
    FailureConfig,
    PreemptionError,
    TrainingFailedError,
    WorkerGroupError,
    WorkerGroupStartupFailedError,
    WorkerGroupStartupTimeoutError,
)
from dvcray.distributed.reading import video_source
from dvcray.distributed.session import ray_session, will_be_embedded
from dvcray.errors import DvcrayError
from dvcray.metrics import scorer
from dvcray.runtime import ranks
from dvcray.runtime.hardware import Hardware, claim_cores
from dvcray.storage.location import Location
from dvcray.training.assembly import assemble_loop, require_model_fits
from dvcray.training.batches import ReadVideos
from dvcray.training.history import Report, RunState
from dvcray.training.inputs import RunInputs
from dvcray.training.memory import is_out_of_memory, out_of_memory
from dvcray.training.meter import NonFiniteLossError
from dvcray.training.runs import RunFolder

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_PROGRESS = 0.5
_SECONDS_TO_TIDY_UP = 120


@dataclass(frozen=True)
class _Job:
    inputs: RunInputs
    folder: RunFolder
    plan: WorkerPlan
    read: ReadVideos
    messages: Queue


def train_on_ray(inputs: RunInputs, folder: RunFolder) -> Generator[Report]:
    """Starts or joins Ray, plans the workers, and trains to the end."""
    config = inputs.config
    if will_be_embedded():
        require_model_fits(inputs, Hardware.choose("cpu"))
    if config.spec.writes_captions:
        scorer.prepare()
    with ray_session():
        require_shared_inputs(inputs, folder.location)
        trainer = config.trainer
        plan = plan_workers(trainer.device, trainer.workers, most=trainer.batch_size)
        if inputs.sentence_table:
            embed_sentences(inputs.sentence_table, inputs.sentences_by_split(), plan)
        read = video_source(inputs.splits.table, inputs.splits.ids, config.data.cache_gib)
        yield from run_workers(inputs, folder, plan, read)


def require_shared_inputs(inputs: RunInputs, folder: Location) -> None:
    """Refuses local paths that the workers would need and not see."""
    read = {"data.features": [inputs.splits.table.location]}
    if (encoder := inputs.config.spec.text_encoder) and Path(encoder).is_dir():
        read["model.text_encoder"] = [Location.of(encoder)]
    require_shared(read, {"storage": folder})


def run_workers(
    inputs: RunInputs, folder: RunFolder, plan: WorkerPlan, read: ReadVideos
) -> Generator[Report]:
    """Trains to the end, yielding reports as they come. Needs a running Ray."""
    splits = replace(inputs.splits, table=inputs.splits.table.subset(inputs.splits.ids))
    inputs, num_deaths = replace(inputs, splits=splits), 0
    # Ray Train could restart them too, but in silence, and only as many as there were.
    while True:
        try:
            yield from _attempt(inputs, folder, plan, read)
            return
        except ControllerError as error:
            if isinstance(error.controller_failure, WorkerGroupStartupTimeoutError):
                log.info(f"Waiting for the cluster to find room for {plan} on {plan.device}")
            elif isinstance(error.controller_failure, WorkerGroupStartupFailedError):
                num_deaths = _count_death(error, num_deaths, inputs)
            else:
                raise
        except PreemptionError:
            log.warning("a node was taken back; going on from the last checkpoint")
        except WorkerGroupError as error:
            num_deaths = _count_death(error, num_deaths, inputs)
        plan = replan(plan)


def _count_death(error: TrainingFailedError, num_before: int, inputs: RunInputs) -> int:
    most = inputs.config.trainer.max_restarts
    logging.getLogger("ray.train").error(error)
    if num_before == most:
        raise DvcrayError(
            f"a worker died, and trainer.max_restarts={most} allows no more: {cause_of(error)}. "
            "Ray's log has the traceback, and the same command resumes"
        ) from error
    log.warning(
        f"a worker died; restart {num_before + 1} of {most}, from the last checkpoint. "
        f"The cause: {cause_of(error)}"
    )
    return num_before + 1


def _attempt(
    inputs: RunInputs, folder: RunFolder, plan: WorkerPlan, read: ReadVideos
) -> Generator[Report]:
    messages = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": on_this_node()})
    outcome = _fit_in_a_thread(_trainer(_Job(inputs, folder, plan, read, messages)))
    patience_seconds = _SECONDS_TO_TIDY_UP
    try:
        while not (outcome.done() and messages.empty()):
            try:
                message = messages.get(timeout=_SECONDS_BETWEEN_PROGRESS)
            except Empty:
                continue
            if isinstance(message, DvcrayError):
                raise message
            if isinstance(message, str):
                log.info(message)
                continue
            yield message
            if isinstance(message, RunState) and message.finished:
                # Everything is stored, so a worker that dies from here on costs nothing.
                wait([outcome], _SECONDS_TO_TIDY_UP)
                return
        outcome.result()
    except KeyboardInterrupt:
        patience_seconds = 0
        raise
    finally:
        # Workers whose driver has gone stop at their next report. Then Ray Train tidies up.
        with contextlib.suppress(ray.exceptions.RayError):
            messages.shutdown(force=True)
        wait([outcome], patience_seconds)


def _trainer(job: _Job) -> TorchTrainer:
    plan = job.plan
    resources = {"CPU": plan.cpus_per_worker, "GPU": plan.gpus_per_worker}
    return TorchTrainer(
        lambda: _work(job),
        torch_config=TorchConfig(backend="nccl" if plan.device == "cuda" else "gloo"),
        scaling_config=ray.train.ScalingConfig(
            num_workers=plan.num_workers,
            use_gpu=plan.device == "cuda",
            # GPUs talk fastest within a node, while CPU workers compete for a node's memory.
            placement_strategy="PACK" if plan.device == "cuda" else "SPREAD",
            resources_per_worker={name: amount for name, amount in resources.items() if amount},
        ),
        run_config=ray.train.RunConfig(
            # Our checkpoints decide what resumes. Under an old name, Ray would decide too.
            name=uuid.uuid4().hex[:12],
            storage_path=(job.folder.location / "ray").path,
            storage_filesystem=job.folder.location.filesystem,
            failure_config=FailureConfig(
                max_failures=0, controller_failure_limit=0, max_preemption_failures=0
            ),
        ),
    )


def _fit_in_a_thread(trainer: TorchTrainer) -> Future[Any]:
    """Starts `fit` in a thread. On the main one it would turn Ctrl-C into exit status 0."""
    outcome: Future[Any] = Future()

    def fit() -> None:
        try:
            outcome.set_result(trainer.fit())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=fit, name="ray-train", daemon=True).start()
    return outcome


def _work(job: _Job) -> None:
    """What each worker runs."""
    claim_cores(job.plan.num_threads)
    last_sent = 0.0

    def report(report: Report) -> None:
        nonlocal last_sent
        now = time.monotonic()
        if isinstance(report, RunState) or now - last_sent >= _SECONDS_BETWEEN_PROGRESS:
            last_sent = now
            job.messages.put(report)

    try:
        hardware = Hardware.choose(job.plan.device, job.inputs.config.trainer.precision)
        nodes = set(ranks.gather(ray.get_runtime_context().get_node_id()))
        if ranks.rank() == 0:
            spread = f" on {len(nodes)} nodes" if len(nodes) > 1 else ""
            job.messages.put(f"Device: {hardware}; {job.plan}{spread}")
        checkpoints = job.folder.checkpoints
        assemble_loop(job.inputs, job.read, checkpoints, hardware, report).run()
    except DvcrayError as error:
        # A restart cannot mend this, so the driver hears of it and ends the run.
        job.messages.put(error)
        # All ranks meet a non-finite loss together. Otherwise the rest are waiting for this one.
        if not isinstance(error, NonFiniteLossError):
            raise
    except Exception as error:
        if is_out_of_memory(error):
            job.messages.put(out_of_memory(error))
        raise
