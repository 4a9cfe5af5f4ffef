"""A video as a row for each second, and the events that those rows' probabilities give."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
from scipy import ndimage

from dvcray.events import Event, Floats
from dvcray.features.record import Stream, VideoFeatures, l2_normalised

Matrix = npt.NDArray[np.float32]

_CONTEXT_SECONDS = 45
"""How much of a video any second's result depends on, so a video may have any length."""
_SHARE_OF_PEAK = 0.25


def edges_of(video: VideoFeatures) -> Floats:
    """(seconds + 1,) whole seconds, and then the video's end."""
    return np.append(np.arange(max(round(video.duration_seconds), 1)), video.duration_seconds)


def seconds_of(span: tuple[float, float], edges: Floats) -> slice:
    """Gives the seconds whose middles are in the span, or else the one at its middle."""
    first, after = (edges[:-1] + np.diff(edges) / 2).searchsorted(span).tolist()
    if first < after:
        return slice(first, after)
    middle = int(edges[1:-1].searchsorted(sum(span) / 2))
    return slice(middle, middle + 1)


def inputs_of(
    video: VideoFeatures, smoothing_seconds: float
) -> tuple[Matrix, npt.NDArray[np.bool_]]:
    """Gives (seconds, 2 * width) inputs, and (seconds,) whether any stream has a row there.

    The inputs are the smoothed, L2-normalised streams, and their difference from the mean around.
    """
    edges = edges_of(video)

    def each_second(stream: Stream) -> npt.NDArray[np.float16]:
        if len(stream) > len(edges):
            return stream.means_between(edges)[0]
        borders = stream.times_seconds[:-1] + np.diff(stream.times_seconds) / 2
        return stream.features[borders.searchsorted(edges[:-1] + np.diff(edges) / 2)]

    ends = np.cumsum([stream.features.shape[1] for stream in video.streams.values()])
    *streams, _masks = np.split(video.aligned(edges, each_second).astype(np.float32), ends, axis=1)
    rows = np.concatenate([*map(l2_normalised, streams)], axis=1)
    smooth = ndimage.gaussian_filter1d(rows, smoothing_seconds, axis=0, mode="nearest")
    context = ndimage.uniform_filter1d(rows, _CONTEXT_SECONDS, axis=0)
    return np.concatenate([smooth, smooth - context], axis=1), np.count_nonzero(rows, axis=1) > 0


def events_of(
    probabilities: Matrix,
    edges: Floats,
    activities: Sequence[str],
    threshold: float,
    contends: npt.NDArray[np.bool_],
) -> list[Event]:
    """An event peaks at the threshold or above, and lasts until it falls far below a nearby peak.

    `probabilities` is (seconds, activities). Each activity is taken alone, so events may overlap,
    but each needs a second at which it `contends`, which has the same shape.
    """
    events = []
    for number in np.flatnonzero(probabilities.max(axis=0) >= threshold).tolist():
        own = probabilities[:, number]
        peaks = ndimage.maximum_filter1d(own, _CONTEXT_SECONDS).clip(min=threshold)
        runs, _ = ndimage.label(own >= _SHARE_OF_PEAK * peaks)
        for [run] in ndimage.find_objects(runs):
            if (peak := float(own[run].max())) >= threshold and contends[run, number].any():
                start, end = edges[[run.start, run.stop]].tolist()
                events.append(Event(start, end, activities[number], peak))
    return sorted(events, key=lambda event: (event.start_seconds, -event.end_seconds))
