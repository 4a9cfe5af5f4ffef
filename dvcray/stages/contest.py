"""Scores a candidate and its rival on the same videos."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from dvcray.errors import InputError
from dvcray.events import match_ids
from dvcray.features.table import FeatureTable
from dvcray.metrics.language import ANY_LANGUAGE, is_english
from dvcray.metrics.scorer import Scorer
from dvcray.metrics.statistics import require_scores
from dvcray.model_source import model_folder
from dvcray.models.folder import TrainedModel, load_model
from dvcray.models.seen import SeenVideos
from dvcray.stages.predict import predicted_events
from dvcray.stages.session import ray_session
from dvcray.storage import PathLike
from dvcray.tracking.aliases import Alias
from dvcray.tracking.decisions import Evidence
from dvcray.training.config import DataConfig
from dvcray.training.splits import Videos, ids_in, load_splits, with_features
from dvcray.validation import validate

log = logging.getLogger(__name__)

MIN_VIDEOS = 5
"""Luck wins on all of four videos one time in 16, and that would pass any bootstrap."""


@dataclass(frozen=True)
class _Entrant:
    version: int
    model: TrainedModel
    seen: SeenVideos
    table: FeatureTable

    @classmethod
    def load(cls, alias: Alias, version: int, table: FeatureTable, is_rival: bool) -> Self:
        uri = f"models:/{alias.model}/{version}"
        with model_folder(uri) as folder:
            model, seen = load_model(folder), SeenVideos.read(folder)
        if model.captioner.needs_segments:
            raise InputError(f"{uri} only describes given segments")
        try:
            model.card.features.require_match(table.spec, f"{table.location}, for {uri}")
        except InputError:
            # When the candidate brings a new backbone, the rival reads its own features.
            if not is_rival:
                raise
            table = FeatureTable.open(_data_of(alias, version).features or table.location)
            model.card.features.require_match(table.spec, f"{table.location}, for {uri}")
        return cls(version, model, seen, table)

    def ids_for(self, ids: Sequence[str]) -> list[str]:
        found = match_ids(ids, self.table.durations)
        if len(found) < len(ids):
            raise InputError(
                f"version {self.version} needs the features in {self.table.location}, which lacks "
                f"{len(ids) - len(found):,} of the {len(ids):,} videos; extract them into it"
            )
        return list(found.values())

    def leaks(self, ids: Sequence[str]) -> Iterator[str]:
        uses = {"was trained on": self.seen.trained_on, "was selected on": self.seen.selected_on}
        for use, seen in uses.items():
            if shared := match_ids(ids, seen):
                yield (
                    f"version {self.version} {use} {len(shared):,} of these {len(ids):,} videos, "
                    "so its score is too high"
                )


@dataclass(frozen=True)
class Contest:
    entrants: Sequence[_Entrant]
    """The candidate, then any rival."""
    ids: Sequence[str]
    scorer: Scorer
    names: Sequence[str]
    """Of the scores whose sum decides."""

    @classmethod
    def of(
        cls,
        alias: Alias,
        version: int,
        rival: int | None,
        references: Sequence[PathLike],
        features: PathLike | None,
        names: Sequence[str],
    ) -> Self:
        videos: Sequence[Videos]
        if references:
            table = FeatureTable.open(features or _data_of(alias, version).features or "")
            videos = [with_features(file, table) for file in references]
        else:
            data = _data_of(alias, version)
            splits = load_splits(replace(data, features=str(features or data.features)))
            table, videos = splits.table, splits.test or splits.val
        ids = ids_in(videos)
        entrants = [_Entrant.load(alias, version, table, is_rival=False)]
        if rival is not None:
            entrants.append(_Entrant.load(alias, rival, table, is_rival=True))
            entrants[-1].ids_for(ids)
            if len(ids) < MIN_VIDEOS:
                raise InputError(f"{len(ids)} videos cannot show a gain; it takes {MIN_VIDEOS}")
        sentences = [e.sentence for each in videos for video in each.values() for e in video.events]
        if not set(names) <= set(ANY_LANGUAGE) and not is_english(sentences):
            raise InputError(
                f"{'+'.join(names)} is for English, and these captions are not; use --metric f1"
            )
        return cls(entrants, ids, Scorer(videos), names)

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(leak for entrant in self.entrants for leak in entrant.leaks(self.ids))

    def recall(self, decisions: Sequence[dict[str, Any]], rival: int | None) -> Evidence | None:
        """The evidence of an earlier decision, if it came from this very contest."""
        terms = self._terms()
        for decision in reversed(decisions):
            evidence = decision["evidence"] or {}
            if decision["rival"] == rival and terms.items() <= evidence.items():
                log.info("These versions have already been scored on these videos")
                return validate(Evidence, evidence, "the recorded evidence")
        return None

    def hold(self, device: str, workers: int | None) -> Evidence:
        statistics = []
        with ray_session():
            for each in self.entrants:
                log.info(f"Scoring version {each.version} on {len(self.ids):,} videos")
                ids = each.ids_for(self.ids)
                events = predicted_events(each.model, each.table, ids, None, device, workers)
                statistics.append(self.scorer.statistics(dict(events)))
        results = [self.scorer.aggregate(each).scores for each in statistics]
        for scores in results:
            require_scores(scores, self.names)
        score, *rival_score = (sum(scores[name] for name in self.names) for scores in results)
        own, *others = statistics
        return Evidence(
            **self._terms(),
            num_videos=len(self.ids),
            score=score,
            rival_score=rival_score[0] if others else None,
            gain=self.scorer.compare_sum(others[0], own, self.names) if others else None,
            warnings=self.warnings,
        )

    def _terms(self) -> dict[str, str]:
        tables = (each.table.fingerprint(each.ids_for(self.ids)) for each in self.entrants)
        return {
            "metric": "+".join(self.names),
            "signature": str(self.scorer.signature),
            "features_fingerprint": " ".join(tables),
        }


def _data_of(alias: Alias, version: int) -> DataConfig:
    return validate(DataConfig, alias.data_of(version), f"the config of version {version}")
