"""Lets `mlflow.pyfunc.load_model` caption with a registered model, or run a registered tuner."""

import json
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas
import torch
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema, TensorSpec

from dvcray.errors import InputError
from dvcray.features.result import Failure
from dvcray.models.card import ModelCard
from dvcray.models.folder import load_model, load_tuner
from dvcray.outputs.predictions import as_records
from dvcray.pipeline.captioner import VideoCaptioner
from dvcray.runtime.hardware import Hardware
from dvcray.storage.location import Location
from dvcray.tracking.served_roots import ServedRoots


def signature_of(card: ModelCard) -> ModelSignature:
    if shape := card.tuned_shape:
        features = Schema([TensorSpec(np.dtype(np.float32), (-1, *shape))])
        return ModelSignature(features, features)
    answers = [ColSpec("string", name, required=False) for name in ("events", "error")]
    return ModelSignature(Schema([ColSpec("string", "video")]), Schema([*answers]))


class _Captioner:
    def __init__(self, folder: str) -> None:
        self._roots = ServedRoots.from_environment()
        self._captioner = VideoCaptioner(load_model(folder), Hardware.choose())

    def predict(self, model_input: Any, params: Any = None) -> Any:
        """Takes a table of video paths, and gives each row its events as JSON, or its error."""
        rows = [self._answer(path) for path in model_input["video"]]
        return pandas.DataFrame(rows, model_input.index, ["events", "error"], dtype=object)

    def _answer(self, path: object) -> tuple[str | None, str | None]:
        try:
            file = self._roots.admit(path)
            [video] = self._captioner.caption({PurePath(file.name).stem: file})
        except InputError as error:
            return None, str(error)
        if isinstance(video.value, Failure):
            return None, f"{video.value.path}: {video.value.reason}"
        return json.dumps(as_records(video.value), ensure_ascii=False), None


class _Tuner:
    def __init__(self, folder: str) -> None:
        self._network = load_tuner(folder).network

    @torch.no_grad()
    def predict(self, model_input: Any, params: Any = None) -> Any:
        """(videos, frames, width) features in, and the tuned ones out."""
        return self._network(torch.tensor(model_input)).numpy()


def _load_pyfunc(data_path: str) -> _Captioner | _Tuner:
    spec = ModelCard.read(Location.of(data_path)).spec
    return _Captioner(data_path) if spec.writes_captions else _Tuner(data_path)
