"""Says where PDVC's settings keep it from learning all of the training labels."""

from collections.abc import Collection, Iterator, Sequence

from dvcray.annotations.words import split_words
from dvcray.events import Event
from dvcray.models.pdvc.config import PDVCConfig
from dvcray.text.vocabulary import UNKNOWN, Vocabulary


def limits_reached(
    config: PDVCConfig, videos: Collection[Sequence[Event]], vocabulary: Vocabulary
) -> Iterator[str]:
    """`videos` holds each training video's events."""
    if crowded := sum(len(events) > config.max_events for events in videos):
        yield (
            f"{crowded:,} training videos have more than model.max_events={config.max_events} "
            "events; each epoch uses a fresh random subset of theirs"
        )
    most, keys = min(config.num_queries, config.max_count), "model.num_queries and model.max_count"
    if config.count_by == "confidence":
        most, keys = config.num_queries, "model.num_queries"
    if not config.given_segments and (over := sum(len(events) > most for events in videos)):
        yield (
            f"{over:,} training videos have more than the {most} events that this model can find; "
            f"the limit is set by {keys}"
        )
    most = config.consensus.max_sentences
    if config.consensus.enabled and (num_events := sum(map(len, videos))) > most:
        yield (
            f"of {num_events:,} training sentences, a sample of "
            f"model.consensus.max_sentences={most} serves as references for reranking"
        )
    if config.consensus.enabled:
        barred = [UNKNOWN in vocabulary.encode(e.sentence) for events in videos for e in events]
        if sum(barred) > len(barred) / 4:
            yield (
                f"{sum(barred):,} of {len(barred):,} training sentences have a word that is too "
                "rare to be written, so they cannot be chosen; data.min_word_count=1 lets them"
            )
    most = config.caption.max_training_words
    lengths = (len(split_words(event.sentence)) for events in videos for event in events)
    if long := sum(length > most for length in lengths):
        yield f"{long:,} training sentences are cut to model.caption.max_training_words={most}"
