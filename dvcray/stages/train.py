"""`train`: from a config to a registered model."""

import dataclasses
import logging
import os
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dvcray
from dvcray.config_files import Overrides, read_config
from dvcray.errors import InputError
from dvcray.metrics import scorer
from dvcray.models.card import CARD_FILE, ModelCard
from dvcray.models.folder import BACKBONE_FOLDER, save_model
from dvcray.models.pdvc.limits import limits_reached
from dvcray.stages.train_log import TrainingLog
from dvcray.storage import Location, PathLike
from dvcray.tracking.registry import download_model, register_model, registered_version
from dvcray.tracking.run import TrackedRun
from dvcray.training.checkpoints import Checkpoints
from dvcray.training.config import RunConfig
from dvcray.training.history import EpochRecord, Verdict, best_epoch
from dvcray.training.runs import RunFolder
from dvcray.training.splits import Splits, load_splits
from dvcray.validation import validate

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainResult:
    run_id: str
    model_uri: str
    version: int
    scores: dict[str, float]
    """Of the best checkpoint, on the validation videos."""
    test_scores: dict[str, float] | None

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}


def train(
    config: PathLike, overrides: Overrides = (), *, out: PathLike | None = None, fresh: bool = False
) -> TrainResult:
    """Train a model and register it, or go on from where the same run stopped.

    `config` is a YAML file or a shipped name. `overrides` are `key=value` texts, or a mapping from
    dotted keys. `out` also gets the model folder. `fresh` starts anew although nothing changed.
    """
    settings = validate(RunConfig, read_config(config, overrides), os.fspath(config))
    if out is not None:
        _require_replaceable(Location.of(out))
    splits = load_splits(settings.data)
    if settings.bundle_backbone and not all(s.backbone for s in splits.table.spec.streams):
        raise InputError(f"bundle_backbone: {splits.table.location} names no backbone")
    folder = RunFolder.find(settings, splits.fingerprint, fresh)
    run = TrackedRun.reopen(folder.mlflow_run_id()) or _new_run(settings, splits, folder)

    version = registered_version(run, settings.name)
    if version is not None and folder.checkpoints.state().finished:
        log.info("This run has already finished; --fresh would train it again")
    else:
        with run.running():
            _train_to_the_end(settings, splits, folder, run)
            version = _publish(settings, splits, folder.checkpoints, run)

    uri = f"models:/{settings.name}/{version}"
    if out is not None:
        _export(uri, Location.of(out))
    test = folder.checkpoints.state().test
    _, verdict = _best(folder.checkpoints)
    return TrainResult(run.id, uri, version, verdict.scores, test.scores if test else None)


def _new_run(config: RunConfig, splits: Splits, folder: RunFolder) -> TrackedRun:
    tags = {
        "dvcray.version": dvcray.__version__,
        "dvcray.data_fingerprint": splits.fingerprint,
        "dvcray.features": str(splits.table.spec),
        "dvcray.storage": str(folder.location),
    }
    run = TrackedRun.create(config.experiment, config.name, dataclasses.asdict(config), tags)
    folder.remember(run.id)
    return run


def _train_to_the_end(
    config: RunConfig, splits: Splits, folder: RunFolder, run: TrackedRun
) -> None:
    with ExitStack() as stack:
        journal = stack.enter_context(closing(TrainingLog(run, folder.checkpoints)))
        state = folder.checkpoints.state()
        if not state.finished:
            from dvcray.stages.session import ray_session
            from dvcray.stages.train_workers import run_workers

            if state.history:
                log.info(f"Resuming run {run.id} after epoch {state.history[-1].epoch}")
            for note in limits_reached(config.model, splits.train.values()):
                log.warning(note)
            scorer.prepare()
            stack.enter_context(ray_session())
            for report in stack.enter_context(closing(run_workers(config, splits, folder))):
                journal.show(report)
        journal.catch_up()


def _publish(config: RunConfig, splits: Splits, checkpoints: Checkpoints, run: TrackedRun) -> int:
    """Registers the model last, so a registered run is complete."""
    state = checkpoints.state()
    best, verdict = _best(checkpoints)
    summary = {f"best/{name}": score for name, score in verdict.scores.items()}
    files = {
        "checkpoints/best.safetensors": checkpoints.file(best),
        "checkpoints/last.safetensors": checkpoints.file(state.history[-1]),
        "predictions/validation.json": checkpoints.validation_file(best),
    }
    if state.test:
        summary |= {f"test/{name}": score for name, score in state.test.scores.items()}
        files["predictions/test.json"] = checkpoints.test_file
    run.log_metrics(summary | {"best/epoch": best.epoch}, len(state.history))
    run.set_tag("dvcray.score_signature", verdict.signature)

    card = ModelCard(
        name=config.name,
        dvcray_version=dvcray.__version__,
        model=config.model,
        features=splits.table.spec,
        scores=verdict.scores,
        score_signature=verdict.signature,
        data_fingerprint=splits.fingerprint,
        num_training_videos=len(splits.train),
        vocabulary=splits.vocabulary.words,
    )
    with tempfile.TemporaryDirectory(prefix="dvcray-") as scratch:
        artifacts, model = Path(scratch) / "artifacts", Path(scratch) / "model"
        for name, file in files.items():
            Location.of(artifacts / name).write_bytes(file.read_bytes())
        run.log_folder(artifacts)
        if config.bundle_backbone:
            from dvcray.video.featurizer import bundle_backbone

            bundle_backbone(card.features, model / BACKBONE_FOLDER)
        save_model(model, card, checkpoints.weights(best))
        return register_model(run, model, card)


def _best(checkpoints: Checkpoints) -> tuple[EpochRecord, Verdict]:
    best = best_epoch(checkpoints.state().history)
    assert best and best.verdict, "the last epoch is always validated"  # noqa: PT018
    return best, best.verdict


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
