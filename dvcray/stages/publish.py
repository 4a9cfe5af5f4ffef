"""Turns a finished run's checkpoints into a model folder, artifacts and a registered version."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import dvcray
from dvcray.annotations.files import read_predictions
from dvcray.models.card import ModelCard
from dvcray.models.folder import BACKBONE_FOLDER, checksum_backbone, save_model
from dvcray.models.tuner.config import TunerConfig
from dvcray.models.windows import Windows
from dvcray.outputs.report.content import report_content
from dvcray.outputs.report.page import render_page
from dvcray.storage import Location
from dvcray.training.checkpoints import Checkpoints, under
from dvcray.training.inputs import RunInputs

if TYPE_CHECKING:
    from dvcray.tracking.run import TrackedRun


def write_model(inputs: RunInputs, checkpoints: Checkpoints, folder: Location) -> ModelCard:
    config, splits = inputs.config, inputs.splits
    best, verdict = checkpoints.state().best()
    weights, words = checkpoints.weights(best), splits.vocabulary.words
    if isinstance(config.model, TunerConfig):
        weights, words = under("network.", weights), ()
    card = ModelCard(
        name=config.name,
        dvcray_version=dvcray.__version__,
        model=config.model,
        features=splits.table.spec,
        scores=verdict.scores,
        score_signature=verdict.signature,
        data_fingerprint=inputs.fingerprint,
        num_training_videos=len(splits.train),
        vocabulary=words,
        tuner=inputs.tuner.network.config if inputs.tuner else None,
        windows=Windows.fitting([splits.table.durations[key] for key in splits.train]),
    )
    save_model(folder, card, weights, inputs.seen)
    return card


def publish(inputs: RunInputs, checkpoints: Checkpoints, run: "TrackedRun") -> int:
    """Registers the model last, so a registered run is complete. Returns its version."""
    from dvcray.tracking.registry import register_model, registered_version

    if (version := registered_version(run, inputs.config.name)) is not None:
        return version
    state = checkpoints.state()
    best, _ = state.best()
    files = {
        "checkpoints/best.safetensors": checkpoints.file(best),
        "checkpoints/last.safetensors": checkpoints.file(state.history[-1]),
        "predictions/validation.json": checkpoints.validation_file(best),
    }
    if state.test:
        files["predictions/test.json"] = checkpoints.test_file
    with tempfile.TemporaryDirectory(prefix="dvcray-") as scratch:
        artifacts, model = Path(scratch) / "artifacts", Path(scratch) / "model"
        for name, file in files.items():
            Location.of(artifacts / name).write_bytes(file.read_bytes())
        if not inputs.config.trains_tuner:
            predictions = {inputs.config.name: read_predictions(checkpoints.validation_file(best))}
            page = render_page(report_content(predictions, inputs.splits.val))
            (artifacts / "report.html").write_bytes(page)
        run.log_folder(artifacts)
        card = write_model(inputs, checkpoints, Location.of(model))
        if inputs.config.bundle_backbone:
            from dvcray.video.featurizer import bundle_backbone

            bundle_backbone(card.features, model / BACKBONE_FOLDER)
            checksum_backbone(Location.of(model))
        return register_model(run, model, card)
