"""All that a run learns from, checked and ready to be sent to its workers."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_

from dvcray.annotations.mending import mend_events
from dvcray.events import Event
from dvcray.features.frame_cache import FrameCache
from dvcray.models.folder import TrainedTuner
from dvcray.models.seen import SeenVideos
from dvcray.models.spec import ModelInputs
from dvcray.text.embeddings import SentenceTable
from dvcray.training.config import RunConfig
from dvcray.training.parent import Parent
from dvcray.training.segmenter import SegmenterModel
from dvcray.training.splits import Splits, Videos, events_in, ids_in
from dvcray.training.warm_start import WarmStart


@dataclass(frozen=True)
class RunInputs:
    config: RunConfig
    splits: Splits
    tuner: TrainedTuner | None = None
    """What stands, frozen, ahead of the captioner."""
    sentence_table: SentenceTable | None = None
    """Where the sentences' embeddings are, for a kind that `LearnsFromText`."""
    warm_start: WarmStart | None = None
    won_a_sweep: bool = False
    parent: Parent | None = None
    segmenter: SegmenterModel | None = None
    frame_cache: FrameCache | None = None
    """Where the events' encoded frames are, for a kind that `Adapts` a network."""
    found_events: Mapping[str, tuple[Event, ...]] = field(default_factory=dict)
    """The spans that such a model describes in each held-out video."""

    @property
    def epochs(self) -> dict[str, int]:
        """The number of epochs of each phase that is left to train."""
        if not self.config.trainer.epochs:
            return {}
        taken = self.warm_start.phases if self.warm_start else ()
        epochs = self.config.spec.epochs(self.config.trainer.epochs)
        return {name: n for name, n in epochs.items() if n and name not in taken}

    @property
    def fingerprint(self) -> str:
        """A digest of the data, and of the weights that a name in the config now stands for."""
        weights = self.tuner.digest if self.tuner else None
        weights = self.sentence_table.revision if self.sentence_table else weights
        weights = self.warm_start.digest if self.warm_start else weights
        others = (self.parent, self.segmenter.model if self.segmenter else None)
        if digests := [each.digest for each in others if each]:
            weights = " ".join([str(weights), *digests])
        if weights is None:
            return self.splits.fingerprint
        return hashlib.sha256(f"{self.splits.fingerprint} {weights}".encode()).hexdigest()[:16]

    @property
    def former_fingerprint(self) -> str:
        """The fingerprint that releases up to 0.2.0 gave the same files and weights."""
        splits = replace(self.splits, fingerprint=self.splits.former_fingerprint)
        return replace(self, splits=splits).fingerprint

    @property
    def seen(self) -> SeenVideos:
        is_selected = self.won_a_sweep or not self.config.selects_by_training_loss
        selected_on = ids_in(self.splits.val) if is_selected else ()
        own = (
            SeenVideos(tuple(self.splits.train), tuple(selected_on))
            if self.epochs
            else SeenVideos()
        )
        others = (self.warm_start, self.tuner, self.parent, self.segmenter)
        return reduce(or_, (each.seen for each in others if each), own)

    @property
    def for_model(self) -> ModelInputs:
        tuner = self.tuner.network if self.tuner else None
        segmenter = self.segmenter.model if self.segmenter else None
        return ModelInputs(self.splits.table.spec, self.splits.vocabulary, tuner, None, segmenter)

    def mended(self, references: Sequence[Videos]) -> dict[str, tuple[Event, ...]]:
        """Held-out events made fit to pool frames over, as the training events are."""
        durations = self.splits.table.durations
        return {
            video_id: mend_events(events, durations[video_id], Counter())
            for video_id, events in events_in(references).items()
        }

    def sentences_by_split(self) -> list[set[str]]:
        splits = self.splits
        by_split: list[Mapping[str, tuple[Event, ...]]] = [splits.train]
        by_split += map(self.mended, (splits.val, splits.test))
        return [{e.sentence for events in split.values() for e in events} for split in by_split]
