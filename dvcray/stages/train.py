"""`train`: from a config to a registered model."""

import dataclasses
import logging
import os
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dvcray.config_files import Overrides, read_config
from dvcray.errors import InputError
from dvcray.hardware import Hardware
from dvcray.metrics import scorer
from dvcray.models.card import CARD_FILE, ModelCard
from dvcray.models.folder import BACKBONE_FOLDER
from dvcray.stages.publish import publish
from dvcray.stages.train_inputs import load_inputs, require_shared_inputs, warn_of_limits
from dvcray.stages.train_log import TrainingLog, record_outcome, run_tags
from dvcray.storage import Location, PathLike
from dvcray.tracking.backlog import Backlog
from dvcray.tracking.registry import download_model, registered_version
from dvcray.tracking.run import TrackedRun
from dvcray.training.assembly import require_model_fits
from dvcray.training.blind_check import check_against_blind
from dvcray.training.config import RunConfig
from dvcray.training.inputs import RunInputs
from dvcray.training.runs import RunFolder
from dvcray.training.splits import load_splits
from dvcray.validation import validate

log = logging.getLogger(__name__)

_FEW_VIDEOS = 100


@dataclass(frozen=True)
class TrainResult:
    run_id: str
    model_uri: str
    version: int
    scores: dict[str, float]
    """Of the best checkpoint, on the validation videos."""
    test_scores: dict[str, float] | None
    blind_scores: dict[str, float] | None = None
    """Of a baseline that never sees the video, on the validation videos. A tuner has none."""

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}


def train(
    config: PathLike, overrides: Overrides = (), *, out: PathLike | None = None, fresh: bool = False
) -> TrainResult:
    """Train a model and register it, or go on from where the same run stopped.

    `config` is a YAML file or a shipped name. `overrides` are `key=value` texts, or a mapping from
    dotted keys. `out` also gets the model folder. `fresh` starts anew although nothing changed.
    """
    values = read_config(config, overrides)
    if "sweep" in values:
        raise InputError(f"{config}: this is a sweep; run it with `dvcray sweep`")
    if isinstance(values.get("tuner"), dict):
        raise InputError(
            "tuner: `train` takes a trained tuner's folder or URI; only `sweep` trains one first"
        )
    settings = validate(RunConfig, values, os.fspath(config))
    if out is not None:
        _require_replaceable(Location.of(out))
    splits = load_splits(settings.data)
    log.info(splits.describe())
    inputs = load_inputs(settings, splits)
    with RunFolder.locked(inputs.config, inputs.fingerprint, fresh) as folder:
        run = TrackedRun.reopen(folder.mlflow_run_id()) or _new_run(inputs, folder)
        if registered_version(run, settings.name) and folder.checkpoints.state().finished:
            log.info("This run has already finished; --fresh would train it again")
        else:
            with run.running():
                _train_and_publish(inputs, folder, run)

    version = registered_version(run, settings.name)
    assert version is not None
    uri = f"models:/{settings.name}/{version}"
    if out is not None:
        _export(uri, Location.of(out))
    state = folder.checkpoints.state()
    _, verdict = state.best()
    test_scores = state.test.scores if state.test else None
    blind_scores = None if settings.trains_tuner else check_against_blind(inputs, verdict.scores)
    return TrainResult(run.id, uri, version, verdict.scores, test_scores, blind_scores)


def _new_run(inputs: RunInputs, folder: RunFolder) -> TrackedRun:
    config, tags = inputs.config, run_tags(inputs, folder)
    run = TrackedRun.create(config.experiment, config.name, dataclasses.asdict(config), tags)
    folder.remember(run.id)
    return run


def _train_and_publish(inputs: RunInputs, folder: RunFolder, run: TrackedRun) -> None:
    backlog = Backlog()
    folder.checkpoints.step_back_if_damaged()
    if not folder.checkpoints.state().finished:
        if len(inputs.splits.train) < _FEW_VIDEOS:
            log.warning("so few videos will teach little; a model needs about a thousand")
        _train_to_the_end(inputs, folder, run, backlog)
    backlog.put("outcome", lambda: record_outcome(run, folder.checkpoints.state()))
    backlog.put("model", lambda: publish(inputs, folder.checkpoints, run))
    backlog.drain()


def _train_to_the_end(
    inputs: RunInputs, folder: RunFolder, run: TrackedRun, backlog: Backlog
) -> None:
    from dvcray.stages.embed import embed_sentences
    from dvcray.stages.reading import video_source
    from dvcray.stages.resources import plan_workers
    from dvcray.stages.session import ray_session, will_be_embedded
    from dvcray.stages.train_workers import run_workers

    trainer = inputs.config.trainer
    if history := folder.checkpoints.state().history:
        log.info(f"Resuming run {run.id} after epoch {history[-1].epoch} of {history[-1].phase}")
    if will_be_embedded():
        require_model_fits(inputs, Hardware.choose("cpu"))
    warn_of_limits(inputs)
    if not inputs.config.trains_tuner:
        scorer.prepare()
    with ray_session(), closing(TrainingLog(run, folder.checkpoints, backlog)) as journal:
        require_shared_inputs(inputs, folder.location)
        plan = plan_workers(trainer.device, trainer.workers, most=trainer.batch_size)
        if inputs.sentence_table:
            embed_sentences(inputs.sentence_table, inputs.sentences_by_split(), plan)
        read = video_source(inputs.splits.table, inputs.splits.ids, inputs.config.data.cache_gib)
        with closing(run_workers(inputs, folder, plan, read)) as reports:
            for report in reports:
                journal.show(report)


def _require_replaceable(out: Location) -> None:
    if out.is_file() or out.children():
        try:
            ModelCard.read(out)
        except InputError:
            raise InputError(f"{out}: it exists and is not a model; give a new folder") from None
    # Better to learn now than after training that it cannot be written.
    (out / ".probe").write_bytes(b"")
    (out / ".probe").delete()


def _export(uri: str, out: Location) -> None:
    with tempfile.TemporaryDirectory(prefix="dvcray-") as scratch:
        folder = Location.of(download_model(uri, Path(scratch)))
        # The card goes first and comes last, so an old one never describes new weights.
        card = ModelCard.read(folder)
        for stale in (out / CARD_FILE, out / BACKBONE_FOLDER, folder / CARD_FILE):
            stale.delete()
        folder.copy_folder_to(out)
        card.write(out)
