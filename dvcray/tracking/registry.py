"""Puts model folders into MLflow's registry, and gets them back."""

import re
import shutil
import tempfile
import warnings
from importlib.metadata import EntryPoint
from pathlib import Path

import mlflow.artifacts
from mlflow.exceptions import MlflowException

import dvcray
from dvcray.errors import InputError
from dvcray.models.card import ModelCard
from dvcray.storage.location import Location
from dvcray.tracking.requirements import copy_plugins, requirements_of
from dvcray.tracking.run import TrackedRun
from dvcray.tracking.store import connect, explained

MODEL_DATA = "data/model"
"""Where an MLflow model holds our folder."""

_VERSION_URI = re.compile(r"models:/(?P<name>[^/@]+)(?:@(?P<alias>[^/]+)|/(?P<version>\w+))/?")


def registered_version(run: TrackedRun, name: str) -> int | None:
    """Returns the version that this run has already registered, if any."""
    versions = run.client.search_model_versions(f"run_id = '{run.id}'")
    return max((int(found.version) for found in versions if found.name == name), default=None)


def register_model(run: TrackedRun, folder: Path, card: ModelCard) -> int:
    """Logs the folder as an MLflow model of the run, and returns its new version."""
    client = run.client
    with run.new_artifacts() as artifacts:
        _save_mlflow_model(folder, card, artifacts / "model")
    try:
        client.create_registered_model(card.name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    scores = ", ".join(f"{name} {value:.2f}" for name, value in card.scores.items()) or "none"
    description = (
        f"Features: {card.features}\n\nData fingerprint: {card.data_fingerprint}\n\n"
        f"Validation scores: {scores}\n\nSignature: {card.score_signature}"
    )
    source = f"{client.get_run(run.id).info.artifact_uri}/model"
    tags = {"dvcray.table": card.table, "dvcray.table_fingerprint": card.table_fingerprint}
    tags = {name: value for name, value in tags.items() if value}
    return int(
        client.create_model_version(card.name, source, run.id, tags, None, description).version
    )


def download_model(uri: str, destination: Path) -> Path:
    """Downloads the model folder behind a `models:/` or `runs:/` URI."""
    client = connect()
    with explained(uri):
        source = uri
        if not uri.startswith("runs:/"):
            source = client.get_model_version_download_uri(*_version_of(uri, client))
        path = mlflow.artifacts.download_artifacts(
            source, dst_path=str(destination), tracking_uri=client.tracking_uri
        )
    if not (Path(path) / MODEL_DATA).is_dir():
        raise InputError(f"{uri}: this is not a model that dvcray made")
    return Path(path) / MODEL_DATA


def pinned_uri(uri: str) -> str:
    """Names the version that an alias or `latest` stands for now."""
    if uri.startswith("runs:/"):
        return uri
    with explained(uri):
        return "models:/{}/{}".format(*_version_of(uri, connect()))


def _version_of(uri: str, client: mlflow.MlflowClient) -> tuple[str, str]:
    if not (parts := _VERSION_URI.fullmatch(uri)):
        raise InputError(
            f"{uri}: write models:/NAME/VERSION, models:/NAME/latest or models:/NAME@ALIAS"
        )
    name, version = parts["name"], parts["version"]
    if parts["alias"]:
        version = client.get_model_version_by_alias(name, parts["alias"]).version
    elif version == "latest":
        newest = client.get_registered_model(name).latest_versions
        version = str(max((int(found.version) for found in newest), default=1))
    return name, str(version)


def _save_mlflow_model(folder: Path, card: ModelCard, destination: Location) -> None:
    """Saves a standard MLflow model. It carries our code, since no package index has dvcray."""
    import mlflow.pyfunc

    from dvcray.tracking import pyfunc

    plugins = _plugins_in(Location.of(folder))
    with tempfile.TemporaryDirectory(prefix="dvcray-") as scratch, warnings.catch_warnings():
        # An example would be a video's path, which means nothing on another machine.
        warnings.filterwarnings("ignore", ".*input example was not provided")
        code = shutil.copytree(
            Path(dvcray.__file__).parent,
            Path(scratch) / "dvcray",
            ignore=shutil.ignore_patterns("__pycache__"),
        )
        mlflow.pyfunc.save_model(
            str(destination),
            loader_module=pyfunc.__name__,
            data_path=str(folder),
            code_paths=[str(code), *map(str, copy_plugins(plugins, Path(scratch)))],
            signature=pyfunc.signature_of(card),
            pip_requirements=requirements_of(plugins),
        )


def _plugins_in(folder: Location) -> list[EntryPoint]:
    """Lists the parts that other packages add to a model, and to any segmenter inside it."""
    from dvcray.models.folder import SEGMENTER_FOLDER

    card = ModelCard.read(folder)
    inner = _plugins_in(folder / SEGMENTER_FOLDER) if card.has_segmenter else []
    return [*card.plugins, *inner]
