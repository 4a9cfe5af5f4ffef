"""Says where SGR's settings keep it from learning all of the training labels."""

from collections.abc import Collection, Iterator, Sequence

from dvcray.annotations.words import split_words
from dvcray.events import Event
from dvcray.models.sgr.config import SGRConfig


def limits_reached(config: SGRConfig, videos: Collection[Sequence[Event]]) -> Iterator[str]:
    """`videos` holds each training video's events."""
    if crowded := sum(len(events) > config.max_sentences for events in videos):
        yield (
            f"{crowded:,} training videos have more than model.max_sentences="
            f"{config.max_sentences} events; their paragraphs end there"
        )
    lengths = (len(split_words(event.sentence)) for events in videos for event in events)
    if long := sum(length > config.max_words for length in lengths):
        yield f"{long:,} training sentences are cut to model.max_words={config.max_words}"
