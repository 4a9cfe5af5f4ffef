"""What Ray Tune runs for each trial: one or two Ray Train runs. It writes nothing to MLflow."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import ray.tune
from ray.train.v2.api.exceptions import TrainingFailedError

from dvcray.errors import DvcrayError
from dvcray.models.card import CARD_FILE
from dvcray.stages.embed import embed_sentences
from dvcray.stages.publish import write_model
from dvcray.stages.reading import video_source
from dvcray.stages.resources import WorkerPlan
from dvcray.stages.train_inputs import load_inputs
from dvcray.stages.train_workers import run_workers
from dvcray.sweeps.folder import SweepFolder
from dvcray.sweeps.ledger import Trial
from dvcray.sweeps.space import Space
from dvcray.training.batches import ReadVideos
from dvcray.training.checkpoints import RunState
from dvcray.training.config import DataConfig, RunConfig
from dvcray.training.history import EpochRecord
from dvcray.training.inputs import RunInputs
from dvcray.training.runs import RunFolder
from dvcray.training.selection import merit_of
from dvcray.training.splits import Splits, load_splits

PROGRESS = "percent_done"
REPLAYED = "replayed"
"""The epoch is from before a resume. ASHA counts it, but must not judge it a second time."""
STOPPING_MERIT = "merit_for_asha"
"""Reported only where ASHA may act on it: never for a tuner ahead of a captioner, a later seed, or
a run's last epoch."""


@dataclass(frozen=True)
class Shared:
    """What the driver prepares once for all trials."""

    space: Space
    folder: SweepFolder
    plan: WorkerPlan
    data: Mapping[DataConfig, tuple[Splits, ReadVideos]]


def run_trial(config: dict[str, Any], shared: Shared) -> None:
    trial = Trial(**config["trial"])
    stop_request = shared.folder.stop_request(trial.number)
    try:
        stop_request.delete()
        with closing(_reports(trial, shared)) as reports:
            for report in reports:
                # This returns once the scheduler has seen the report.
                ray.tune.report(report)
                if STOPPING_MERIT in report and stop_request.is_file():
                    break
    except DvcrayError as error:
        ray.tune.report({"problem": str(error)})
    except TrainingFailedError as error:
        ray.tune.report(
            {"problem": f"its workers failed: {str(error).strip().splitlines()[-1]:.500}"}
        )


def _reports(trial: Trial, shared: Shared) -> Generator[dict[str, Any]]:
    chain = shared.space.chain(trial.setting, trial.seed)
    if chain.tuner and not (shared.folder.tuner_model(chain.tuner) / CARD_FILE).is_file():
        folder = shared.folder.of_tuner(chain.tuner)
        inputs, read = _inputs(chain.tuner, shared)
        for _ in _epochs(inputs, folder, read, shared.plan):
            pass
        write_model(inputs, folder.checkpoints, shared.folder.tuner_model(chain.tuner))
    yield {"tuner_is_ready": True}

    inputs, read = _inputs(shared.folder.last_of(chain), shared)
    history: tuple[EpochRecord, ...] = ()
    folder = shared.folder.of_trial(trial.number)
    num_earlier = len(folder.checkpoints.state().history)
    for record in _epochs(inputs, folder, read, shared.plan):
        history += (record,)
        if record.verdict:
            scores = RunState(history).best()[1].scores
            merit = merit_of(scores, shared.space.rank_by)
            progress = 100 * len(history) / sum(inputs.epochs.values())
            for_asha = {STOPPING_MERIT: merit} if trial.may_stop and progress < 100 else {}
            yield {
                PROGRESS: progress,
                "merit": merit,
                "scores": scores,
                REPLAYED: len(history) <= num_earlier,
                **for_asha,
            }


def _inputs(config: RunConfig, shared: Shared) -> tuple[RunInputs, ReadVideos]:
    if config.data in shared.data:
        splits, read = shared.data[config.data]
    else:
        splits = load_splits(config.data)
        read = video_source(splits.table, splits.ids, config.data.cache_gib)
    return load_inputs(config, splits), read


def _epochs(
    inputs: RunInputs, folder: RunFolder, read: ReadVideos, plan: WorkerPlan
) -> Iterator[EpochRecord]:
    """Every epoch of the run, once: first those that an earlier attempt left."""
    folder.checkpoints.step_back_if_damaged()
    state, trainer = folder.checkpoints.state(), inputs.config.trainer
    yield from state.history
    if state.finished:
        return
    if inputs.sentence_table:
        embed_sentences(inputs.sentence_table, inputs.sentences_by_split(), plan)
    num_done, plan = len(state.history), replace(plan, num_workers=trainer.workers or 1)
    with closing(run_workers(inputs, folder, plan, read)) as reports:
        for report in reports:
            if isinstance(report, EpochRecord):
                # From the checkpoints, since a worker that died may have left one unreported.
                fresh = folder.checkpoints.state().history[num_done:]
                num_done += len(fresh)
                yield from fresh
    yield from folder.checkpoints.state().history[num_done:]
