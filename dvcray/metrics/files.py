"""Reads and scores files, and warns of problems in them that the scores would not show."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from dvcray.annotations.files import read_annotations, read_predictions
from dvcray.annotations.mending import describe_mending, mend_events
from dvcray.annotations.units import misfit_with_durations, misfit_with_references
from dvcray.errors import InputError
from dvcray.events import AnnotatedVideo, Event, match_ids
from dvcray.features.sources import Sources, as_locations
from dvcray.metrics.average_precision import score_activities
from dvcray.metrics.blind import BlindBaseline, duration_of
from dvcray.metrics.challenge import NUM_COUNTED_EVENTS
from dvcray.metrics.language import ANY_LANGUAGE, is_english
from dvcray.metrics.limits import check_events
from dvcray.metrics.paragraphs import read_paragraphs
from dvcray.metrics.repetition import Videos, distinct_share
from dvcray.metrics.results import BlindScores, Evaluation
from dvcray.metrics.scorer import Scorer, Statistics
from dvcray.storage.location import Location, PathLike

log = logging.getLogger(__name__)

_Annotated = Mapping[str, AnnotatedVideo]

MODEL_LABELLED = (
    "the references are model-labelled, so scores measure agreement with that model, not the truth"
)


def is_model_labelled(videos: Iterable[AnnotatedVideo]) -> bool:
    return any(video.is_model_labelled for video in videos)


def read_for_scoring(
    predictions: Sequence[Location], references: Sources
) -> tuple[list[Videos], list[dict[str, AnnotatedVideo]]]:
    """Reads and checks every file. There may be no references."""
    predicted = [(file, read_predictions(file)) for file in predictions]
    annotated = {file: read_annotations(file, "val") for file in distinct_files(references)}
    for file, videos in annotated.items():
        _check_events(file, _events_of(videos))
        if is_model_labelled(videos.values()):
            log.warning(f"{file}: {MODEL_LABELLED}")
        if not is_english([event.sentence for video in videos.values() for event in video.events]):
            log.warning(f"{file}: it is not English; only {', '.join(ANY_LANGUAGE)} hold for it")
    for file, events in predicted:
        _check_events(file, events)
        if annotated:
            _require_common_videos(file, events, set().union(*annotated.values()))
        for other, videos in annotated.items():
            if not match_ids(events, videos):
                log.warning(f"{other}: {file.name} has none of its videos, so SODA_c leaves it out")
    _warn_of_units(dict(predicted), annotated)
    return [events for _, events in predicted], list(annotated.values())


def warn_of_unshared_videos(ids: Collection[str]) -> None:
    if ids:
        log.warning(
            f"only one of the two files has {_some(ids)}, so their SODA_c scores are means over "
            "different videos"
        )


def _warn_of_units(
    predicted: Mapping[Location, Videos], annotated: Mapping[Location, _Annotated]
) -> None:
    """Warns of times that are not seconds. A poor system's are as far off, and are scored."""
    for other, videos in annotated.items():
        references = _events_of(videos)
        durations = {key: v.duration_seconds for key, v in videos.items() if v.duration_seconds}
        if misfit := misfit_with_durations(references, durations):
            log.warning(f"{other}: {misfit}")
            continue
        for file, events in predicted.items():
            if misfit := misfit_with_references(events, references):
                log.warning(f"{file} and {other}: {misfit}")
            elif misfit := misfit_with_durations(events, durations):
                log.warning(f"{file}: {misfit}")


def _events_of(videos: _Annotated) -> Videos:
    return {key: video.events for key, video in videos.items()}


class ScoredFile(NamedTuple):
    statistics: Statistics
    evaluation: Evaluation


def score_files(
    predictions: Sequence[PathLike], references: Sources, toolkit: int, paragraphs: Sources
) -> tuple[Scorer, Sequence[_Annotated], list[ScoredFile]]:
    """Reads and checks every file before it scores any."""
    files = list(map(Location.of, predictions))
    predicted, annotated = read_for_scoring(files, references)
    texts = {file: read_paragraphs(file) for file in distinct_files(paragraphs)}
    scorer = Scorer(annotated, toolkit, list(texts.values()))
    for file, by_video in texts.items():
        _require_common_videos(file, by_video, scorer.video_ids)
    if extra := scorer.all_ids - scorer.video_ids:
        log.warning(f"only the paragraph files have {_some(extra)}; paragraph scores count them")
    for file, events in zip(files, predicted, strict=True):
        _check_coverage(file, events, scorer)
    by_a_model = any(is_model_labelled(videos.values()) for videos in annotated)
    scored = []
    for file, events in zip(files, predicted, strict=True):
        try:
            statistics = scorer.statistics(events)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
        distinct = distinct_share({key: events[key] for key in match_ids(events, scorer.video_ids)})
        evaluation = replace(
            scorer.aggregate(statistics),
            distinct_sentences=distinct,
            model_labelled=by_a_model,
            activities=score_activities(events, [*map(_events_of, annotated)]),
        )
        scored.append(ScoredFile(statistics, evaluation))
    return scorer, annotated, scored


def score_blind(
    files: Sequence[Location], references: Sequence[_Annotated], scorer: Scorer
) -> BlindScores:
    training: list[AnnotatedVideo] = []
    tally: Counter[str] = Counter()
    for file in files:
        videos = read_annotations(file, "train")
        _warn_of_units({}, {file: videos})
        mended = [
            AnnotatedVideo(v.id, duration_of(v), mend_events(v.events, duration_of(v), tally))
            for v in videos.values()
        ]
        if not any(video.events for video in mended):
            raise InputError(f"{file}: it has no events to fit a blind baseline to")
        if shared := match_ids(videos, scorer.video_ids):
            log.warning(f"{file}: {_some(shared)} are among the references, which favours blind")
        _warn_of_missing_durations(str(file), videos.values())
        training += mended
    if tally:
        log.warning(f"training events mended: {describe_mending(tally)}")
    baseline = BlindBaseline.fit(training)
    every = [video for videos in references for video in videos.values()]
    scored = {
        v.id: v for v in sorted(every, key=lambda v: (v.duration_seconds or 0, duration_of(v)))
    }
    _warn_of_missing_durations("the references", scored.values())
    statistics = scorer.statistics({key: baseline.caption(video) for key, video in scored.items()})
    return BlindScores(baseline.spans, baseline.sentence, scorer.aggregate(statistics).scores)


def _warn_of_missing_durations(source: str, videos: Collection[AnnotatedVideo]) -> None:
    if undated := [video.id for video in videos if not video.duration_seconds]:
        log.warning(
            f"{source}: no duration for {_some(undated)}, so the blind baseline takes each to end "
            "with its last event"
        )


def distinct_files(files: Sources) -> list[Location]:
    locations = as_locations(files)
    for place, location in enumerate(locations):
        if location in locations[:place]:
            raise InputError(f"{location}: given twice, which would count its sentences double")
    return locations


def _check_events(file: Location, videos: Videos) -> None:
    check_events(videos, str(file))
    reversed_places = [
        f"video {video_id!r}, event {number}: [{event.start_seconds:g}, {event.end_seconds:g}]"
        for video_id, events in videos.items()
        for number, event in enumerate(events, 1)
        if event.start_seconds > event.end_seconds
    ]
    # Real systems' files have these, and the published tools score them, so they are not refused.
    if reversed_places:
        others = f", as do {len(reversed_places) - 1:,} more" if reversed_places[1:] else ""
        log.warning(
            f"{file}: {reversed_places[0]} ends before it starts{others}; a reversed span is "
            "scored as overlapping nothing"
        )
    if foreign := [key for key, events in videos.items() if any(map(_is_unreadable, events))]:
        log.warning(
            f"{file}: sentences in {_some(foreign)} are mostly outside ASCII; the metrics are for "
            "English, and read such characters as spaces"
        )


def _is_unreadable(event: Event) -> bool:
    if event.sentence.isascii():
        return False
    letters = [character for character in event.sentence if character.isalpha()]
    return 2 * sum(map(str.isascii, letters)) < len(letters)


def _check_coverage(file: Location, videos: Videos, scorer: Scorer) -> None:
    matched = match_ids(sorted(videos), scorer.all_ids)
    if missing := scorer.video_ids - set(matched.values()):
        log.warning(
            f"{file}: lacks {_some(missing)} of the references' {len(scorer.video_ids):,}; SODA_c "
            "skips a missing video, and every other score counts it as empty"
        )
    if unknown := videos.keys() - matched.keys():
        log.warning(f"{file}: ignoring {_some(unknown)} that the references lack")
    if crowded := [key for key in matched if len(videos[key]) > NUM_COUNTED_EVENTS]:
        log.warning(
            f"{file}: over {NUM_COUNTED_EVENTS:,} events in {_some(crowded)}; only SODA_c and the "
            "paragraph scores count the later ones"
        )


def _require_common_videos(file: Location, ids: Collection[str], known: Collection[str]) -> None:
    if not match_ids(ids, known):
        raise InputError(
            f"{file}: no video in common with the references: it has {_some(ids)}, and they have "
            f"{_some(known)}"
        )


def _some(video_ids: Collection[str]) -> str:
    """Gives a count and the first few, as in "5 videos ('a', 'b', 'c', ...)"."""
    if not video_ids:
        return "no videos"
    first = [f"{video_id!r:.60}" for video_id in sorted(video_ids)[:3]]
    shown = ", ".join([*first, "..."] if len(video_ids) > len(first) else first)
    return f"{len(video_ids):,} video{'s' * (len(video_ids) > 1)} ({shown})"
