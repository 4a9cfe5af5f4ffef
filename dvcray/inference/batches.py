"""Runs a loaded model on videos' features."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import torch

from dvcray.events import Event
from dvcray.features.record import VideoFeatures
from dvcray.inference.windows import caption_videos
from dvcray.models.folder import TrainedModel
from dvcray.models.frames import Captioned, Finder, FrameCaptioner
from dvcray.models.interface import Example
from dvcray.runtime.groups import in_groups
from dvcray.runtime.hardware import Hardware

log = logging.getLogger(__name__)

Segments = Mapping[str, tuple[Event, ...]]


def caption_stream(
    model: TrainedModel,
    videos: Iterable[VideoFeatures],
    hardware: Hardware,
    segments: Segments | None = None,
    batch_size: int = 1,
) -> Iterator[Captioned]:
    """Captions videos as they come, or describes their `segments` if those are given."""
    captioner = model.captioner
    if isinstance(captioner, FrameCaptioner):
        items = (item for v in videos for item in captioner.decode(with_spans(model, v, segments)))
        batches = in_groups(items, captioner.batch_size(hardware.device.type))
        written = (item for batch in batches for item in captioner.write(batch))
        yield from captioner.gather(written, finder_of(model, segments))
        return
    for group in in_groups(videos, batch_size):
        with torch.no_grad(), hardware.autocast():
            if segments is None:
                found = caption_videos(model, group)
            else:
                found = captioner.describe([Example(video, segments[video.id]) for video in group])
        for video, events in zip(group, found, strict=True):
            yield Captioned(video.id, tuple(events))


def with_spans(model: TrainedModel, video: VideoFeatures, segments: Segments | None) -> Example:
    """Finds the spans to describe. It uses the CPU in float32, so that all processes agree."""
    video = video.as_long_as_in(model.card.features)
    if segments is not None:
        return Example(video, segments[video.id])
    if model.segmenter:
        return Example(video, segmented(model.segmenter, video))
    return Example(video, tuple(model.captioner.find_events([video])[0]))


@torch.no_grad()
def segmented(segmenter: TrainedModel, video: VideoFeatures) -> tuple[Event, ...]:
    [events] = caption_videos(segmenter, [video])
    return tuple(Event(e.start_seconds, e.end_seconds, "", e.confidence) for e in events)


def finder_of(model: TrainedModel, segments: Segments | None) -> Finder:
    return "user" if segments is not None else "segmenter" if model.segmenter else "model"


def unfamiliar_ids(model: TrainedModel, videos: Sequence[VideoFeatures]) -> list[str]:
    model = model if model.domain or not model.segmenter else model.segmenter
    domain, spec = model.domain, model.card.features
    return [video.id for video in videos if domain and domain.excludes(video.as_in(spec))]


def warn_of_unfamiliar(model: TrainedModel, ids: Collection[str]) -> None:
    if ids:
        others = f" and {len(ids) - 1:,} more are" if len(ids) > 1 else " is"
        log.warning(
            f"the video {min(ids)!r}{others} far from all that the model {model.card.name!r} "
            "trained on, so distrust the captions, whatever their confidence. The model "
            "`pretrained` is for any footage"
        )
