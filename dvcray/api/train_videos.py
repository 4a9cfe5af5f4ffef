"""Gives a run that names its videos a table of their features."""

import hashlib
import logging
from dataclasses import replace

from dvcray.annotations.files import read_annotations
from dvcray.config.identity import stable_repr
from dvcray.distributed.extraction import Extraction
from dvcray.errors import InputError
from dvcray.features.naming import named_as_in
from dvcray.features.spec import FeatureSpec
from dvcray.features.table import FeatureTable
from dvcray.models.card import ModelCard
from dvcray.storage.location import Location
from dvcray.tracking.model_source import model_folder
from dvcray.training.config import RunConfig
from dvcray.training.preflight import require_lasting_storage
from dvcray.training.splits import open_table
from dvcray.training.untrained import features_for, require_backbone, with_speech
from dvcray.video.discovery import find_stamped_videos, match_videos

log = logging.getLogger(__name__)


def with_table(config: RunConfig) -> RunConfig:
    """Extracts the labelled videos of `data.videos` into `data.features`, or a table in storage."""
    data = config.data
    if not data.videos:
        return config
    videos, wanted = find_stamped_videos(data.videos), set[str]()
    if not (data.train or data.val or data.test):
        return config
    require_lasting_storage(config)
    features = _features_of(config)
    require_backbone(data.backbone, features)
    key = hashlib.sha256(stable_repr((data.videos, features)).encode()).hexdigest()[:12]
    table = Location.of(data.features or config.storage_location / f"features-{key}")
    if FeatureTable.exists(table):
        videos = named_as_in(FeatureTable.open(table), videos)
    for subset in ("train", "val", "test"):
        for file in getattr(data, subset):
            if not (found := match_videos(read_annotations(file, subset), videos)):
                raise InputError(f"{file}: none of its videos is in {', '.join(data.videos)}")
            wanted.update(found.values())
    extraction = Extraction(config.trainer.device, precision=config.trainer.precision)
    for failure in extraction.complete(table, {k: videos[k] for k in sorted(wanted)}, features):
        log.warning(f"{failure.path}: {failure.reason}")
    return replace(config, data=replace(data, features=str(table)))


def _features_of(config: RunConfig) -> FeatureSpec:
    if config.data.features and FeatureTable.exists(config.data.features):
        return with_speech(config, open_table(config.data).spec.streams)
    if model := next(iter(config.other_models), None):
        with model_folder(model) as folder:
            return with_speech(config, ModelCard.read(folder).features.streams)
    return features_for(config)
