"""`train`: from a config to a registered model."""

import dataclasses
import logging
import os
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dvcray.api.train_segmenter import with_trained_segmenter
from dvcray.config.files import Overrides, read_config
from dvcray.config.validation import validate
from dvcray.distributed import forking
from dvcray.errors import InputError
from dvcray.storage.location import PathLike
from dvcray.tracking.backlog import Backlog
from dvcray.tracking.datasets import record_datasets
from dvcray.tracking.model_source import model_folder
from dvcray.tracking.publish import publish
from dvcray.tracking.registry import registered_version
from dvcray.tracking.run import TrackedRun
from dvcray.tracking.training_log import TrainingLog, record_blind_scores, record_outcome, run_tags
from dvcray.training.blind_check import check_against_blind
from dvcray.training.collapse import check_for_collapse
from dvcray.training.config import RunConfig
from dvcray.training.history import RunState
from dvcray.training.inputs import RunInputs
from dvcray.training.model_output import ModelOutput
from dvcray.training.preflight import load_run_inputs, warn_of_limits
from dvcray.training.runs import RunFolder
from dvcray.training.splits import has_model_labels

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainResult:
    run_id: str
    model_uri: str
    version: int
    scores: dict[str, float]
    """The best checkpoint's scores on the validation videos."""
    test_scores: dict[str, float] | None
    blind_scores: dict[str, float] | None = None
    """The validation scores of a baseline that never sees the video. A tuner has none."""
    distinct_sentences: float | None = None
    """The percentage of the validation captions that are distinct."""
    best_phase: str | None = None
    stopping_point: str | None = None
    """What the model is, where the run chose among phases and stopping points."""
    model_labelled: bool | None = None
    test_model_labelled: bool | None = None
    """Whether the validation scores, and the test scores, are against a model's labels."""

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}


@forking.stopped_if_unused()
def train(
    config: PathLike,
    overrides: Overrides = (),
    *,
    out: PathLike | None = None,
    fresh: bool = False,
    overwrite: bool = False,
) -> TrainResult:
    """Train a model and register it, or go on from where the same run stopped.

    `config` is a YAML file or a shipped name. `overrides` are `key=value` texts, or a mapping from
    dotted keys. `out` also gets the model folder; only `overwrite` replaces another config's model
    there. `fresh` starts anew although nothing changed. A model that needs no training is scored
    on any `data.val`, and registered.
    """
    values = read_config(config, overrides)
    if "sweep" in values:
        raise InputError(f"{config}: this is a sweep; run it with `dvcray sweep`")
    if isinstance(values.get("tuner"), dict):
        raise InputError(
            "tuner: `train` takes a trained tuner's folder or URI; only `sweep` trains one first"
        )
    output = None if out is None else ModelOutput(out, values, overwrite)
    source = os.fspath(config)
    values = with_trained_segmenter(values, source, lambda own: train_segmenter(own, fresh))
    return _run(validate(RunConfig, values, source), output, fresh)


@forking.stopped_if_unused()
def train_segmenter(settings: RunConfig, fresh: bool = False) -> str:
    """Gives its URI. Its own sentences will not be used, so nothing is said of them."""
    return _run(settings, None, fresh, checks_captions=False).model_uri


def _run(
    settings: RunConfig, out: ModelOutput | None, fresh: bool, checks_captions: bool = True
) -> TrainResult:
    if settings.data.videos:
        from dvcray.api.train_videos import with_table

        settings = with_table(settings)
    if not settings.spec.needs_training:
        return _without_training(settings, out, fresh)
    forking.preload(*forking.FOR_TRAINING)
    if settings.spec.reads_frames or settings.spec.text_encoder:
        forking.preload(*forking.FOR_PRETRAINED)
    inputs = load_run_inputs(settings, model_folder, fresh)
    splits = inputs.splits
    with (
        RunFolder.locked(inputs.config, inputs.fingerprint, fresh) as folder,
        tempfile.TemporaryDirectory(prefix="dvcray-") as scratch,
    ):
        run = TrackedRun.reopen(folder.mlflow_run_id()) or _new_run(inputs, folder)
        built, state = Path(scratch) / "model", folder.checkpoints.state()
        if registered_version(run, settings.name) and state.finished:
            log.info("This run has already finished; --fresh would train it again")
        else:
            if out is not None:
                out.check()
            with run.running():
                state = _train_and_publish(inputs, folder, run, built)
        version = registered_version(run, settings.name)
        assert version is not None
        uri = f"models:/{settings.name}/{version}"
        if out is not None:
            with model_folder(built if built.is_dir() else uri) as model:
                out.write(model)

    scores, choice = state.best()[1].scores, state.choice
    if choice:
        log.info(
            f"The best on validation is epoch {state.best()[0].epoch} of {choice.phase}, with "
            f"model.stop_after={choice.stopping_point}"
        )
    test_scores = state.test.scores if state.test else None
    blind_scores = distinct = None
    if settings.spec.writes_captions and checks_captions:
        blind_scores = check_against_blind(inputs, scores)
        distinct = check_for_collapse(folder.checkpoints.validation_file(state.best()[0]), splits)
    record_blind_scores(run, blind_scores)
    return TrainResult(
        run.id,
        uri,
        version,
        scores,
        test_scores,
        blind_scores,
        distinct,
        choice.phase if choice else None,
        choice.stopping_point if choice else None,
        has_model_labels(splits.val),
        has_model_labels(splits.test),
    )


def _without_training(config: RunConfig, out: ModelOutput | None, fresh: bool) -> TrainResult:
    from dvcray.api.train_untrained import register_untrained

    run, version, scores, references = register_untrained(config, fresh)
    uri = f"models:/{config.name}/{version}"
    if out is not None:
        with model_folder(uri) as model:
            out.write(model)
    return TrainResult(
        run.id,
        uri,
        version,
        scores.get("val", {}),
        scores.get("test"),
        model_labelled=has_model_labels(references.get("val", ())),
        test_model_labelled=has_model_labels(references.get("test", ())),
    )


def _new_run(inputs: RunInputs, folder: RunFolder) -> TrackedRun:
    config, tags = inputs.config, run_tags(inputs, folder)
    run = TrackedRun.create(config.experiment, config.name, dataclasses.asdict(config), tags)
    folder.remember(run.id)
    return run


def _train_and_publish(
    inputs: RunInputs, folder: RunFolder, run: TrackedRun, model: Path
) -> RunState:
    backlog, state = Backlog(), folder.checkpoints.last_sound_state()
    backlog.put("datasets", lambda: record_datasets(run, inputs.config.data, inputs.splits.table))
    if not state.finished:
        if history := state.history:
            last = history[-1]
            log.info(f"Resuming run {run.id} after epoch {last.epoch} of {last.phase}")
        warn_of_limits(inputs)
        with closing(TrainingLog(run, inputs.config, state, backlog)) as training_log:
            from dvcray.distributed import train_job

            with closing(train_job.train_on_ray(inputs, folder, run.id)) as reports:
                for report in reports:
                    training_log.show(report)
        state = training_log.state
    backlog.put("outcome", lambda: record_outcome(run, inputs.config, state))
    backlog.put("model", lambda: publish(inputs, folder.checkpoints, state, run, model))
    backlog.drain()
    return state
