"""Predicts many videos into a journal, and does only those that it lacks."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import closing

from dvcray.config.identity import repr_of_0_2_0, stable_repr, without_resources
from dvcray.events import Event
from dvcray.features.naming import StampedVideos
from dvcray.features.result import Failure
from dvcray.features.table import FeatureTable
from dvcray.models.folder import TrainedModel
from dvcray.outputs.journal import Journal, Stamps
from dvcray.pipeline.events import Spans, predict_events
from dvcray.pipeline.executor import Resources, StageExecutor
from dvcray.pipeline.tables import Extraction
from dvcray.storage.location import Location

log = logging.getLogger(__name__)


def model_identity(model: TrainedModel, precision: str) -> str:
    """A digest of all that a model's events depend on, apart from the video."""
    card, inner = model.card, model.segmenter and model_identity(model.segmenter, precision)
    config = without_resources(card.model)
    versions = [each.dist.version for each in card.plugins if each.dist]
    return _digest((config, card.features, card.windows, model.digest, inner, precision, *versions))


def journal_of_0_2_0(model: TrainedModel, scratch: Location) -> Location:
    """Where that version kept the events of an unfinished job, beside its features."""
    inner = model.segmenter and model.segmenter.digest
    identity = f"({repr_of_0_2_0(model.card.model)}, {model.digest!r}, {inner!r})"
    return scratch / f"events-{_digest(identity)}"


class Prediction:
    def __init__(
        self,
        model: TrainedModel,
        ids: Sequence[str],
        spans: Spans | None,
        videos: StampedVideos,
        table: Location | None,
        scratch: Location,
        journal: Journal,
    ) -> None:
        """`videos` is empty for a job on a table alone. With no table, `scratch` holds features."""
        self._model, self._ids, self._spans, self._videos = model, ids, spans, videos
        self._table, self._scratch, self._journal = table, scratch, journal
        known = FeatureTable.open(table) if table and FeatureTable.exists(table) else None
        stamps = self._stamps(known)
        self.done = {key: stamps[key] for key, _ in journal.read(stamps)}
        """The stamps of the videos that the journal has."""
        self.failed: list[Failure] = []

    def features_due(self, extraction: Extraction) -> FeatureTable | None:
        """Gives the features of the videos that are left to do, and extracts any that it must."""
        due = [key for key in self._ids if key not in self.done]
        if not due:
            log.info("Nothing is new or changed; --fresh would predict it all again")
            return None
        features = self._model.card.features
        table = self._table or self._scratch / f"features-{_digest(features)}"
        if self._videos:
            videos = {key: self._videos[key] for key in due}
            self.failed += extraction.complete_for(features, table, videos)
            unusable = {failure.path for failure in self.failed}
            due = [key for key, (file, _) in videos.items() if str(file) not in unusable]
        return FeatureTable.open(table).subset(due).as_in(features) if due else None

    def run(
        self, table: FeatureTable, executor: StageExecutor, resources: Resources, batch_size: int
    ) -> None:
        """Adds the table's videos to the journal, or to `failed`."""
        stamps = self._stamps(table if self._table else None)
        files = {key: file for key, (file, _) in self._videos.items()}

        def add(key: str, events: Sequence[Event]) -> None:
            self._journal.add(key, stamps[key], events)
            self.done[key] = stamps[key]

        with closing(self._journal):
            for key, events in self._left_by_0_2_0(table):
                add(key, events)
            if self.done:
                log.info(f"Resuming: {len(self.done):,} of {len(self._ids):,} videos are done")
            due = [key for key in table.entries if key not in self.done]
            for record in predict_events(
                self._model, table, due, files, executor, resources, self._spans, batch_size
            ):
                if isinstance(record.value, Failure):
                    self.failed.append(record.value)
                else:
                    add(record.video_id, record.value)

    def _stamps(self, table: FeatureTable | None) -> Stamps:
        """A video is known by its file, its row in the user's table, and its given spans."""
        entries, spans = table.entries if table else {}, self._spans
        rows = {key: entry.digest for key, entry in entries.items()}
        files = {key: stamp for key, (_, stamp) in self._videos.items()}
        return {k: _digest((files.get(k), rows.get(k), spans and spans[k])) for k in self._ids}

    def _left_by_0_2_0(self, table: FeatureTable) -> Iterator[tuple[str, list[Event]]]:
        spans = self._spans
        if (folder := journal_of_0_2_0(self._model, self._scratch)).is_folder():
            yield from Journal(folder).read(
                {k: _digest((table.fingerprint([k]), spans and spans[k])) for k in table.entries}
            )


def _digest(value: object) -> str:
    return hashlib.sha256(stable_repr(value).encode()).hexdigest()[:16]
