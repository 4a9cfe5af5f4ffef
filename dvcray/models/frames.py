"""Captioners that look at frames. Their steps can run apart: decoding, writing and gathering."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np
import numpy.typing as npt

from dvcray.events import Event
from dvcray.features.frame_cache import Encodings
from dvcray.features.record import VideoFeatures
from dvcray.features.result import Failure, UnusableFile
from dvcray.models.interface import Captioner, Example
from dvcray.runtime.groups import in_groups
from dvcray.runtime.hardware import memory_advice
from dvcray.runtime.progress import Progress
from dvcray.storage.location import Location
from dvcray.video.decoder import Decoder
from dvcray.video.sampling import Framing, Pixels

_decoder = cache(Decoder)

Finder = Literal["model", "segmenter", "user"]
"""Who chose a video's spans. The model's own may be merged, and a user's all stay."""


@dataclass(frozen=True)
class Candidate:
    sentence: str
    confidence: float | None


@dataclass(frozen=True)
class Clip:
    """One event on its way to a sentence. It has pixels at first, and then candidates."""

    video_id: str
    index: int
    count: int
    """The number of the video's events."""
    event: Event
    features: npt.NDArray[np.float32]
    """(width,) the direction of the event's mean features."""
    pixels: Pixels | None = None
    """(frames, height, width, 3)"""
    candidates: tuple[Candidate, ...] = ()
    """The best comes first."""
    source: str = ""
    speech: str = ""
    """What is said around the event, if the model listens."""
    has_frames: bool = True


@dataclass(frozen=True)
class Captioned:
    """A video's events, or why it has none."""

    video_id: str
    events: tuple[Event, ...] = ()
    failure: Failure | None = None


class FrameCaptioner(Captioner):
    """Describes an event from its pixels, which it decodes from the video's `source`."""

    @property
    @abstractmethod
    def framing(self) -> Framing:
        """The size of the frames that it wants."""

    @abstractmethod
    def load(self) -> None:
        """Loads its networks now, so that a bad name is found before any video is read."""

    @abstractmethod
    def batch_size(self, device: str) -> int:
        """How many clips to write about at once."""

    @abstractmethod
    def frame_times(self, example: Example) -> list[list[float]]:
        """Chooses each event's frames, by their times in seconds. Speech may stand in for all."""

    @abstractmethod
    def speech_of(self, example: Example, event: Event) -> str:
        """Gives what is said around an event, or nothing if the model does not listen."""

    @abstractmethod
    def candidates(self, clips: Sequence[Clip]) -> Sequence[list[Candidate] | str]:
        """Writes one or more sentences for each clip, best first, or says why it cannot."""

    @abstractmethod
    def settle(self, clips: Sequence[Clip], finder: Finder) -> list[Event]:
        """Picks the sentences of a whole video, so that neighbours do not repeat."""

    def encode(self, pixels: Pixels) -> Encodings:
        """Runs the frozen part of a model whose spec names a `frame_encoder`."""
        raise NotImplementedError

    def describe(self, examples: Sequence[Example]) -> list[list[Event]]:
        return self._in_this_process(examples, finder="user")

    def caption(self, videos: Sequence[VideoFeatures]) -> list[list[Event]]:
        found = zip(videos, self.find_events(videos), strict=True)
        examples = [Example(video, tuple(events)) for video, events in found]
        return self._in_this_process(examples, finder="model")

    def _in_this_process(self, examples: Sequence[Example], finder: Finder) -> list[list[Event]]:
        items = (item for example in examples for item in self.decode(example))
        written = (
            item for some in in_groups(items, self.batch_size("cpu")) for item in self.write(some)
        )
        outcomes = {each.video_id: each for each in self.gather(written, finder)}
        if failure := next((each.failure for each in outcomes.values() if each.failure), None):
            raise UnusableFile(failure.path, failure.reason)
        return [list(outcomes[example.video.id].events) for example in examples]

    def decode(self, example: Example) -> Iterator[Clip | Captioned]:
        """Yields each event's clip as soon as its frames are there. It needs no weights."""
        video, times = example.video, self.frame_times(example)
        if not times:
            yield Captioned(video.id)
            return
        try:
            with Progress("Describing", len(times), "events") as progress:
                for index, pixels in _pixels_at(video, times, self.framing):
                    yield replace(self.clip_of(example, index), pixels=pixels)
                    progress.advance()
        except UnusableFile as error:
            yield Captioned(video.id, failure=error.failure)

    def clip_of(self, example: Example, index: int) -> Clip:
        video, event = example.video, example.events[index]
        total = video.first_stream.unit_rows(rows_of(example, event)).sum(0)
        direction = total / max(float(np.linalg.norm(total)), 1e-12)
        clip = Clip(video.id, index, len(example.events), event, direction, source=video.source)
        return replace(clip, speech=self.speech_of(example, event))

    def write(self, items: Sequence[Clip | Captioned]) -> list[Clip | Captioned]:
        """Swaps each clip's pixels for its candidates."""
        clips = [item for item in items if isinstance(item, Clip)]
        with memory_advice("Lower model.describer.batch_size"):
            written = self.candidates(clips)
        return [item for item in items if isinstance(item, Captioned)] + [
            Captioned(clip.video_id, failure=Failure(clip.source, own))
            if isinstance(own, str)
            else replace(clip, pixels=None, candidates=tuple(own))
            for clip, own in zip(clips, written, strict=True)
        ]

    def gather(self, items: Iterable[Clip | Captioned], finder: Finder) -> Iterator[Captioned]:
        """Yields each video once, as soon as it is whole. Items may come twice and in any order."""
        waiting: dict[str, dict[int, Clip]] = {}
        ended = set()
        for item in items:
            if item.video_id in ended:
                continue
            if isinstance(item, Clip):
                clips = waiting.setdefault(item.video_id, {})
                clips[item.index] = item
                if len(clips) < item.count:
                    continue
                events = self.settle([clips[index] for index in range(item.count)], finder)
                item = Captioned(item.video_id, tuple(events))
            waiting.pop(item.video_id, None)
            ended.add(item.video_id)
            yield item


def rows_of(example: Example, event: Event) -> slice:
    """Finds the rows of the first stream that lie in an event, or else the one nearest to it."""
    times, span = example.video.first_stream.times_seconds, example.span_of(event)
    first, after = times.searchsorted(span).tolist()
    if first == after and len(times):
        first = int(np.abs(times - sum(span) / 2).argmin())
        after = first + 1
    return slice(first, after)


def frames_at(video: VideoFeatures, times: list[float], framing: Framing) -> Iterator[Pixels]:
    """Decodes the frames at these times, which are in order. Raises UnusableFile."""
    if not (video.has_pixels and Location(video.source).is_file()):
        cause = "it is no longer there" if video.has_pixels else "it is no video"
        raise UnusableFile(
            video.source, f"the model needs frames, and {cause}; give the videos too"
        )
    for frames in _decoder().frames(Location(video.source), times, framing, 1):
        yield frames.pixels[0]


def _pixels_at(
    video: VideoFeatures, times: Sequence[Sequence[float]], framing: Framing
) -> Iterator[tuple[int, Pixels]]:
    """Decodes once, and holds a frame only while an event still waits for it."""
    if not any(times):
        none = np.empty((0, framing.height, framing.width, 3), np.uint8)
        yield from ((index, none) for index in range(len(times)))
        return
    uses = Counter(time for own in times for time in own)
    due = sorted(range(len(times)), key=lambda index: -times[index][-1])
    held: dict[float, Pixels] = {}
    for time, frame in zip(sorted(uses), frames_at(video, sorted(uses), framing), strict=True):
        held[time] = frame
        while due and times[due[-1]][-1] == time:
            own = times[index := due.pop()]
            yield index, np.stack([held[each] for each in own])
            uses.subtract(own)
            held = {key: value for key, value in held.items() if uses[key]}
