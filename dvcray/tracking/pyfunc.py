"""Lets `mlflow.pyfunc.load_model` caption with a registered model, or run a registered tuner."""

import json
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema, TensorSpec

from dvcray.inference.raw_video import VideoCaptioner
from dvcray.models.card import ModelCard
from dvcray.models.folder import load_model, load_tuner
from dvcray.outputs.predictions import as_records
from dvcray.runtime.hardware import Hardware
from dvcray.storage.location import Location


def signature_of(card: ModelCard) -> ModelSignature:
    if shape := card.tuned_shape:
        features = Schema([TensorSpec(np.dtype(np.float32), (-1, *shape))])
        return ModelSignature(features, features)
    return ModelSignature(
        Schema([ColSpec("string", "video")]), Schema([ColSpec("string", "events")])
    )


class _Captioner:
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
