"""Records what a run learnt from: its data sets as MLflow inputs, and its label files."""

import hashlib
import json

from mlflow.entities import Dataset, DatasetInput, InputTag

from dvcray.annotations.activitynet import as_activitynet
from dvcray.annotations.files import read_annotations
from dvcray.features.table import FeatureTable
from dvcray.storage.location import Location
from dvcray.tracking.run import TrackedRun
from dvcray.training.config import DataConfig

_CONTEXTS = {"train": "training", "val": "validation", "test": "test"}


def record_datasets(run: TrackedRun, data: DataConfig, table: FeatureTable) -> None:
    datasets = [_dataset(table.location, table.fingerprint(), "features")]
    with run.new_artifacts() as artifacts:
        for split, context in _CONTEXTS.items():
            for number, source in enumerate(getattr(data, split), 1):
                name, content = _label_file(Location.of(source), split)
                (artifacts / f"labels/{split}/{number}/{name}").write_bytes(content)
                digest = hashlib.sha256(content).hexdigest()[:16]
                datasets.append(_dataset(Location.of(source), digest, context))
    run.client.log_inputs(run.id, datasets)


def _label_file(source: Location, split: str) -> tuple[str, bytes]:
    """Gives a file as it is. A folder, or one subset of a file, becomes ActivityNet's JSON."""
    if source.is_file():
        return source.name, source.read_bytes()
    labels = as_activitynet(read_annotations(source, split).values())
    return "labels.json", json.dumps(labels, ensure_ascii=False).encode()


def _dataset(source: Location, digest: str, context: str) -> DatasetInput:
    kind = "local" if source.is_local else "s3"
    # MLflow keeps one source for a name and a digest, so a copy elsewhere needs its own name.
    dataset = Dataset(source.uri[-200:], digest, kind, json.dumps({"uri": source.uri}))
    return DatasetInput(dataset, [InputTag("mlflow.data.context", context)])
