"""Lets `mlflow.pyfunc.load_model` caption with a registered model."""

import json
from pathlib import PurePath
from typing import Any

from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from dvcray.captioning import VideoCaptioner
from dvcray.hardware import Hardware
from dvcray.models.folder import load_model
from dvcray.outputs.predictions import as_records
from dvcray.storage import Location

SIGNATURE = ModelSignature(
    inputs=Schema([ColSpec("string", "video")]), outputs=Schema([ColSpec("string", "events")])
)


class _Model:
    def __init__(self, folder: str) -> None:
        self._captioner = VideoCaptioner(load_model(folder), Hardware.choose())

    def predict(self, model_input: Any, params: Any = None) -> Any:
        """A table of video paths in, and each video's events as JSON out."""
        found = (
            self._captioner.caption(PurePath(path).stem, Location.of(path))
            for path in model_input["video"]
        )
        texts = [json.dumps(as_records(events), ensure_ascii=False) for events in found]
        return model_input.assign(events=texts)[["events"]]


def _load_pyfunc(data_path: str) -> _Model:
    return _Model(data_path)
