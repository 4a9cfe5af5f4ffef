"""Scores a challenger and the champion, or the blind baseline, on the same videos."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from dvcray.annotations.mending import mend_events
from dvcray.config.validation import validate
from dvcray.errors import InputError
from dvcray.events import Event, match_ids
from dvcray.features.table import FeatureTable
from dvcray.metrics.files import MODEL_LABELLED
from dvcray.metrics.language import ANY_LANGUAGE, is_english
from dvcray.metrics.scorer import Scorer
from dvcray.metrics.statistics import require_scores
from dvcray.models.card import ModelCard
from dvcray.models.folder import TrainedModel, load_model
from dvcray.models.seen import SeenVideos
from dvcray.pipeline.events import predict_events
from dvcray.pipeline.executor import Resources, StageExecutor
from dvcray.pipeline.stage import results_of
from dvcray.storage.location import Location, PathLike
from dvcray.tracking.aliases import Alias
from dvcray.tracking.decisions import Evidence
from dvcray.tracking.model_source import model_folder
from dvcray.training.blind_check import fit_blind, score_blind
from dvcray.training.config import DataConfig
from dvcray.training.splits import (
    Videos,
    events_in,
    has_model_labels,
    ids_in,
    load_splits,
    prefer_reviewed,
    video_files,
    with_features,
)

log = logging.getLogger(__name__)

_Labels = tuple[Mapping[str, tuple[Event, ...]], Mapping[str, float]]
"""Each video's events, and each video's duration."""

MIN_VIDEOS = 5
"""Luck wins on all of four videos one time in 16, and that would pass any bootstrap."""


class TooFewVideosError(InputError):
    """There are references, but too few to decide by."""


@dataclass(frozen=True)
class _Version:
    version: int
    model: TrainedModel
    seen: SeenVideos
    table: FeatureTable

    @classmethod
    def load(
        cls, alias: Alias, version: int, table: FeatureTable, is_champion: bool, kept: ExitStack
    ) -> Self:
        uri = f"models:/{alias.model}/{version}"
        folder = kept.enter_context(model_folder(uri))
        model, seen = load_model(folder), SeenVideos.read(folder)
        if model.card.spec.needs_segments:
            raise InputError(f"{uri} only describes given segments")
        try:
            table = table.as_in(model.card.features, f"{table.location}, for {uri}")
        except InputError:
            # When the challenger brings a new backbone, the champion reads its own features.
            if not is_champion:
                raise
            table = FeatureTable.open(_data_of(alias, version).features or table.location)
            table = table.as_in(model.card.features, f"{table.location}, for {uri}")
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
        for use, seen in self.seen.uses.items():
            if shared := match_ids(ids, seen):
                yield (
                    f"version {self.version} {use} {len(shared):,} of these {len(ids):,} videos, "
                    "so its score is too high"
                )


@dataclass(frozen=True)
class ModelComparison:
    versions: Sequence[_Version]
    """The challenger, then any champion."""
    ids: Sequence[str]
    scorer: Scorer
    names: Sequence[str]
    """The scores whose sum decides."""
    is_model_labelled: bool
    files: Mapping[str, Location]
    """The videos that the challenger's run named, for a model that looks at frames."""
    blind_score: float | None
    """What a trained challenger must beat where there is no champion."""

    @classmethod
    def of(
        cls,
        alias: Alias,
        version: int,
        champion: int | None,
        references: Sequence[PathLike],
        features: PathLike | None,
        names: Sequence[str],
        kept: ExitStack,
    ) -> Self:
        """`kept` holds the models' folders, from which they load bundled networks later."""
        videos: Sequence[Videos]
        training_labels: _Labels | None = None
        has_own_table = features is None
        if references:
            if not (features := features or _data_of(alias, version).features):
                raise InputError(f"version {version} was saved without a table; give --features")
            table = FeatureTable.open(features)
            videos = [with_features(file, table) for file in references]
        else:
            data = _data_of(alias, version)
            if not (data.train or data.val or data.test):
                raise InputError(f"version {version} was saved without labels; give --references")
            data = replace(data, features=str(features or data.features))
            if data.train:
                splits = load_splits(replace(data, streams=()))
                table, videos = splits.table, splits.test or splits.val
                training_labels = splits.train, table.durations
            else:
                table = FeatureTable.open(str(data.features))
                subset = "test" if data.test else "val"
                videos = [with_features(file, table, subset) for file in getattr(data, subset)]
        videos = prefer_reviewed(videos, "the references")
        ids = ids_in(videos)
        versions = [_Version.load(alias, version, table, False, kept)]
        if champion is not None:
            versions.append(_Version.load(alias, champion, table, True, kept))
            versions[-1].ids_for(ids)
        faces_blind = champion is None and _has_learnt(versions[0].model.card, versions[0].seen)
        if (faces_blind or champion is not None) and len(ids) < MIN_VIDEOS:
            rival = "the blind baseline" if faces_blind else f"version {champion}"
            raise TooFewVideosError(
                f"it takes {MIN_VIDEOS} held-out videos to show a gain over {rival}, and it has "
                f"{len(ids)}"
            )
        sentences = [e.sentence for each in videos for video in each.values() for e in video.events]
        if not set(names) <= set(ANY_LANGUAGE) and not is_english(sentences):
            raise InputError(
                f"{'+'.join(names)} is for English, and these captions are not; use --metric f1"
            )
        files = {}
        # A model that decodes no frames does without its videos, if they are gone.
        with suppress(InputError):
            files = video_files(_data_of(alias, version)) if has_own_table else {}
        blind_score = None
        if faces_blind:
            training_labels = training_labels or _training_labels(alias, version, table, videos)
            blind_score = _blind_score(training_labels, videos, table, names)
        is_model_labelled = bool(has_model_labels(videos))
        return cls(versions, ids, Scorer(videos), names, is_model_labelled, files, blind_score)

    @property
    def warnings(self) -> tuple[str, ...]:
        leaks = (leak for each in self.versions for leak in each.leaks(self.ids))
        return (*leaks, *[MODEL_LABELLED] * self.is_model_labelled)

    def recall(self, decisions: Sequence[dict[str, Any]], champion: int | None) -> Evidence | None:
        """Finds the evidence of an earlier decision, if it came from this very comparison."""
        terms = self._terms()
        for decision in reversed(decisions):
            evidence = decision["evidence"] or {}
            if decision["rival"] == champion and terms.items() <= evidence.items():
                log.info("These versions have already been scored on these videos")
                recorded = validate(Evidence, evidence, "the recorded evidence")
                return replace(recorded, blind_score=self.blind_score)
        return None

    def run(self, executor: StageExecutor, resources: Resources) -> Evidence:
        statistics = []
        for each in self.versions:
            log.info(f"Scoring version {each.version} on {len(self.ids):,} videos")
            ids = each.ids_for(self.ids)
            records = predict_events(each.model, each.table, ids, self.files, executor, resources)
            statistics.append(self.scorer.statistics(dict(results_of(records))))
        results = [self.scorer.aggregate(each).scores for each in statistics]
        for scores in results:
            require_scores(scores, self.names)
        score, *champion_score = (sum(scores[name] for name in self.names) for scores in results)
        own, *others = statistics
        return Evidence(
            **self._terms(),
            num_videos=len(self.ids),
            score=score,
            rival_score=champion_score[0] if others else None,
            gain=self.scorer.compare_sum(others[0], own, self.names) if others else None,
            warnings=self.warnings,
            blind_score=self.blind_score,
        )

    def _terms(self) -> dict[str, str]:
        tables = (each.table.fingerprint(each.ids_for(self.ids)) for each in self.versions)
        return {
            "metric": "+".join(self.names),
            "signature": str(self.scorer.signature),
            "features_fingerprint": " ".join(tables),
        }


def has_nothing_to_show(alias: Alias, version: int) -> bool:
    """Whether the version has learnt nothing from labels, and was saved with none to score it."""
    data = _data_of(alias, version)
    if data.train or data.val or data.test:
        return False
    with model_folder(f"models:/{alias.model}/{version}") as folder:
        return not _has_learnt(ModelCard.read(folder), SeenVideos.read(folder))


def _has_learnt(card: ModelCard, seen: SeenVideos) -> bool:
    """`pretrained` has too, if a trained segmenter finds its events."""
    return bool(card.spec.epochs(1) or seen.trained_on)


def _training_labels(
    alias: Alias, version: int, table: FeatureTable, references: Sequence[Videos]
) -> _Labels:
    """Gives the version's labels or, without them, the references, which are harder to beat."""
    try:
        splits = load_splits(replace(_data_of(alias, version), streams=()))
        return splits.train, splits.table.durations
    except InputError:
        log.info(f"Version {version} has no training labels at hand to fit the blind baseline to")
    events = events_in(references).items()
    mended = {key: mend_events(own, table.durations[key], Counter()) for key, own in events}
    if not any(mended.values()):
        raise InputError("the references have no events")
    return mended, table.durations


def _blind_score(
    labels: _Labels, references: Sequence[Videos], table: FeatureTable, names: Sequence[str]
) -> float:
    scores = score_blind(fit_blind(*labels), references, table.durations)
    require_scores(scores, names)
    score = sum(scores[name] for name in names)
    log.info(f"With no champion, the score to beat is the blind baseline's, {score:.2f}")
    return score


def _data_of(alias: Alias, version: int) -> DataConfig:
    return validate(DataConfig, alias.data_of(version), f"the config of version {version}")
