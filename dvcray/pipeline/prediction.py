"""Predicts many videos into a journal, and does only those that it lacks."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from dvcray.config.identity import repr_of_0_2_0, stable_repr, without_resources
from dvcray.events import Event
from dvcray.features.naming import StampedVideos
from dvcray.features.result import Failure
from dvcray.features.table import FeatureTable
from dvcray.models.folder import TrainedModel
from dvcray.outputs.journal import Journal, Stamps
from dvcray.pipeline.events import Spans, predict_events
from dvcray.pipeline.tables import Extraction
from dvcray.storage.location import Location

log = logging.getLogger(__name__)


def model_identity(model: TrainedModel, precision: str) -> str:
    """A digest of all that a model's events depend on, apart from the video."""
    inner = model.segmenter and model.segmenter.digest
    config = without_resources(model.card.model)
    return _digest((config, model.card.features, model.digest, inner, precision))


@dataclass(frozen=True)
class Prediction:
    model: TrainedModel
    ids: Sequence[str]
    spans: Spans | None
    videos: StampedVideos
    """The files, if the job was given videos and not a table alone."""
    table: Location | None
    """The user's table. Without one, features are kept in `scratch` until the job has succeeded."""
    scratch: Location

    def run(
        self,
        journal: Journal,
        extraction: Extraction,
        check: Callable[[FeatureTable, Sequence[str]], None],
        batch_size: int,
    ) -> tuple[Stamps, list[Failure]]:
        """Returns the videos that the journal now has, and the failures.

        `check` sees the table and the videos that are due, before any is described.
        """
        stamps = self._stamps()
        done = {key: stamps[key] for key, _ in journal.read(stamps)}
        due, failed = [key for key in self.ids if key not in done], list[Failure]()
        features = self.model.card.features
        place = self.table or self.scratch / f"features-{_digest(features)}"
        if due and self.videos:
            failed += extraction.complete_for(features, place, {k: self.videos[k] for k in due})
            paths, stamps = {failure.path for failure in failed}, self._stamps()
            due = [key for key in due if str(self.videos[key][0]) not in paths]
        if not due:
            if not failed:
                log.info("Nothing is new or changed; --fresh would predict it all again")
            return done, failed
        table = FeatureTable.open(place).subset(due).as_in(features)
        check(table, due)
        with closing(journal):
            for key, events in self._left_by_0_2_0(table):
                journal.add(key, done.setdefault(key, stamps[key]), events)
            if done:
                log.info(f"Resuming: {len(done):,} of {len(self.ids):,} videos are done")
            due, files = (
                [k for k in due if k not in done],
                {k: v[0] for k, v in self.videos.items()},
            )
            arguments = extraction.executor, extraction.resources, self.spans, batch_size
            for record in predict_events(self.model, table, due, files, *arguments) if due else ():
                if isinstance(record.value, Failure):
                    failed.append(record.value)
                else:
                    key = record.video_id
                    journal.add(key, done.setdefault(key, stamps[key]), record.value)
        return done, failed

    def _stamps(self) -> Stamps:
        """A video is known by its file, its row in the user's table, and its given spans."""
        has_table = self.table and FeatureTable.exists(self.table)
        rows = FeatureTable.open(self.table).entries if self.table and has_table else {}
        return {
            key: _digest(
                (
                    key in self.videos and self.videos[key][1],
                    key in rows and rows[key].digest,
                    self.spans and self.spans[key],
                )
            )
            for key in self.ids
        }

    def _left_by_0_2_0(self, table: FeatureTable) -> Iterator[tuple[str, list[Event]]]:
        """Reads the journal that version 0.2.0 kept beside the features of an unfinished job."""
        model, inner = self.model, self.model.segmenter and self.model.segmenter.digest
        identity = f"({repr_of_0_2_0(model.card.model)}, {model.digest!r}, {inner!r})"
        if (folder := self.scratch / f"events-{_digest(identity)}").is_folder():
            spans = self.spans
            stamps = {
                k: _digest((table.fingerprint([k]), spans and spans[k])) for k in table.entries
            }
            yield from Journal(folder).read(stamps)


def _digest(value: object) -> str:
    return hashlib.sha256(stable_repr(value).encode()).hexdigest()[:16]
