"""Records a finished run's artifacts in MLflow, and registers its model."""

from pathlib import Path

from dvcray.annotations.files import read_predictions
from dvcray.outputs.report.content import report_content
from dvcray.outputs.report.page import render_page
from dvcray.storage.location import Location
from dvcray.tracking.registry import register_model, registered_version
from dvcray.tracking.run import TrackedRun
from dvcray.training.checkpoints import Checkpoints
from dvcray.training.export import add_backbone, write_model
from dvcray.training.history import RunState
from dvcray.training.inputs import RunInputs


def publish(
    inputs: RunInputs, checkpoints: Checkpoints, state: RunState, run: TrackedRun, folder: Path
) -> int:
    """Builds the model in `folder` and registers it last, so a registered run is complete.

    Returns its version. A run that is already registered is left as it is.
    """
    if (version := registered_version(run, inputs.config.name)) is not None:
        return version
    best, _ = state.best()
    files = {}
    if inputs.splits.val:
        files["predictions/validation.json"] = checkpoints.validation_file(best)
    if inputs.config.needs_training:
        files["checkpoints/best.safetensors"] = checkpoints.file(best)
        files["checkpoints/last.safetensors"] = checkpoints.file(state.history[-1])
    if state.test:
        files["predictions/test.json"] = checkpoints.test_file
    with run.new_artifacts() as artifacts:
        for name, file in files.items():
            (artifacts / name).write_bytes(file.read_bytes())
        if inputs.config.spec.writes_captions and inputs.splits.val:
            predictions = read_predictions(artifacts / "predictions/validation.json")
            page = render_page(report_content({inputs.config.name: predictions}, inputs.splits.val))
            (artifacts / "report.html").write_bytes(page)
    card = write_model(inputs, checkpoints, state, Location.of(folder))
    if inputs.config.bundle_backbone:
        add_backbone(inputs, folder)
    return register_model(run, folder, card)
