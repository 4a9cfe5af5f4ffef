"""Reads from small frames what features do not show: blanks, fades, still pictures and cuts."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise, repeat
from typing import Self

import numpy as np
import numpy.typing as npt
from PIL import Image

from dvcray.events import Floats
from dvcray.features.record import Stream, VideoFeatures
from dvcray.video.sampling import Framing, Pixels

Flags = npt.NDArray[np.bool_]

# Averaging down to this size, with Pillow's box filter, removes a camera's noise and keeps a word.
THUMBNAIL = Framing(128, 72, resample=4)
# A change shows at this share of a picture's peak, within these levels, so dim footage has some.
_VISIBLE_SHARE, _MIN_LEVELS, _VISIBLE_LEVELS = 1 / 6, 8, 24
# Means over blocks have next to no noise, so they show a scene that is too dim for its pixels to.
_BLOCK_PIXELS, _BLOCK_LEVELS = 8, 4
_PAGE_SHARE = 0.4
_VISIBLE_PIXELS = 6
_SLIDE_SECONDS = 2.5
"""A still or blank picture counts as one once it lasts this long."""
_FADE_SECONDS = 4.5
_FADE_LEVELS = 6
_FADE_RESIDUAL = 0.4
_FLASH_LEVELS = 50
_CUT_RATIO = 3
_ROUNDING_SECONDS = 1e-6


@dataclass(frozen=True)
class Survey:
    """What the frames of a stream's rows show. Flashes and fades are left out of `rows`."""

    rows: npt.NDArray[np.int64]
    is_blank: Flags
    """(rows,) like the others below. A blank picture has one colour all over."""
    is_repeat: Flags
    """Whether a row shows the same picture as the one before."""
    is_break: Flags
    """Whether a blank begins or ends ahead of a row, or one still picture replaces another."""
    is_new_page: Flags
    """Whether a row has changed, and is mostly one flat colour, as a slide with a pointer is."""

    @classmethod
    def of(cls, frames: Iterable[Pixels], times_seconds: Floats) -> Self:
        step = max(float(np.median(np.diff(times_seconds))), 1e-3) if times_seconds[1:].size else 1
        looks = np.array([*_looks(frames, max(round(2 / step), 1))])
        is_blank, is_blend, is_page, changes = looks.T
        is_blank, is_blend = is_blank > 0, is_blend > 0
        is_long_blank = is_blank & (
            (_run_lengths(is_blank) * step > _SLIDE_SECONDS) | is_blank.all()
        )
        is_passing = (is_blank | is_blend) & ~is_long_blank
        rows = np.flatnonzero(~is_passing | (_run_lengths(is_passing) * step > _FADE_SECONDS))
        rows = rows if len(rows) else np.arange(len(is_blank))
        is_blank, changes = is_blank[rows], changes[rows]
        is_edge = np.r_[False, is_blank[1:] != is_blank[:-1]]
        is_repeat = np.r_[False, ((changes <= 1) & ~is_edge)[1:]]
        lengths = _run_lengths((~is_repeat).cumsum())
        is_still = (lengths > 1) & (lengths * step > _SLIDE_SECONDS)
        is_slide = np.r_[False, is_still[1:] & is_still[:-1]] & (changes >= _VISIBLE_PIXELS)
        is_new_page = (is_page[rows] > 0) & (changes >= _VISIBLE_PIXELS)
        return cls(rows, is_blank, is_repeat, is_edge | (is_slide & ~is_repeat), is_new_page)

    def steadied(self, video: VideoFeatures) -> VideoFeatures:
        """Keeps `rows` of the first stream, and gives those of one picture their mean features."""
        stream, firsts = video.first_stream, np.flatnonzero(~self.is_repeat)
        counts = np.diff(firsts, append=len(self.rows))
        means = np.add.reduceat(stream.unit_rows(self.rows), firsts) / counts[:, None]
        steady = Stream(means.astype(np.float16).repeat(counts, 0), stream.times_seconds[self.rows])
        return replace(video, streams={**video.streams, next(iter(video.streams)): steady})


def cuts_within(
    frames: Iterable[tuple[float, Pixels]], spans: Sequence[tuple[float, float]]
) -> list[float | None]:
    """Finds each span's hard cut, if it has one, from all of its frames and their times."""
    steps = [
        (time, _distance(before, after), _num_changed(before, after))
        for (_, before), (time, after) in pairwise(frames)
    ]
    times, distances, changes = np.array(steps).reshape(-1, 3).T
    cuts: list[float | None] = []
    for first, after in times.searchsorted(np.add(spans, _ROUNDING_SECONDS), "right"):
        own = distances[first:after]
        if not len(own):
            cuts.append(None)
            continue
        others, best = (own.sum() - own.max()) / max(len(own) - 1, 1), first + own.argmax()
        is_cut = own.max() > _CUT_RATIO * others and changes[best] >= _VISIBLE_PIXELS
        cuts.append(float(times[best]) if is_cut else None)
    return cuts


def _looks(frames: Iterable[Pixels], reach: int) -> Iterator[tuple[bool, bool, bool, int]]:
    """Yields whether each frame is blank, a blend or a page, and how many pixels changed."""
    padded = chain(repeat(None, reach), frames, repeat(None, reach))
    window = deque(islice(padded, 2 * reach), 2 * reach + 1)
    # Blanks are compared apart, so that a flash does not end the picture around it.
    earlier: dict[bool, tuple[Pixels, Pixels]] = {}
    for upcoming in padded:
        window.append(upcoming)
        frame, ends = window[reach], [each for each in (window[0], upcoming) if each is not None]
        assert frame is not None
        ground = np.median(frame[::4, ::4], axis=(0, 1))
        is_blank = _is_blank(frame, ground)
        is_page = _num_over(frame, ground, 2) < (1 - _PAGE_SHARE) * frame[..., 0].size
        is_blend = not is_blank and _is_blend(frame, ends)
        changes = 2
        if not is_blend:
            first, latest = earlier.get(is_blank, (frame, frame))
            changes = _num_changed(frame, first)
            earlier[is_blank] = first if changes <= 1 else frame, frame
            # A slow drift ends a still picture too, but only a sudden change begins a slide.
            changes = changes if changes <= 1 else max(_num_changed(frame, latest), 2)
        yield is_blank, is_blend, is_page, changes


def _is_blank(frame: Pixels, ground: Floats) -> bool:
    if _num_over(frame, ground, _VISIBLE_LEVELS) >= _VISIBLE_PIXELS:
        return False
    blocks = np.asarray(Image.fromarray(frame).reduce(_BLOCK_PIXELS))
    return _num_over(blocks, ground, _BLOCK_LEVELS) < _VISIBLE_PIXELS


def _is_blend(frame: Pixels, others: Sequence[Pixels]) -> bool:
    """Whether a frame is unlike the others, and yet a mix of them and a grey, or a flash."""
    own, *sources = (each[::2, ::2].ravel().astype(np.float32) for each in (frame, *others))
    nearest = min((_distance(own, each) for each in sources), default=0)
    if nearest < _FADE_LEVELS:
        return False
    is_brighter = all((own - each).mean() > max(0.9 * nearest, _FLASH_LEVELS) for each in sources)
    if is_brighter and len(sources) == 2 and _distance(*sources) < _FADE_RESIDUAL * nearest:
        return True
    basis = np.stack([*sources, np.ones_like(own)], axis=1)
    residual = _distance(own, basis @ np.linalg.lstsq(basis, own, rcond=None)[0])
    return residual < _FADE_RESIDUAL * min(nearest, _distance(own, own.mean()))


def _distance(first: npt.ArrayLike, second: npt.ArrayLike) -> float:
    return float(np.abs(np.subtract(first, second, dtype=np.float32)).mean())


def _num_changed(first: Pixels, second: Pixels) -> int:
    levels = _VISIBLE_SHARE * max(first.max(), second.max())
    return _num_over(first, second, float(np.clip(levels, _MIN_LEVELS, _VISIBLE_LEVELS)))


def _num_over(first: Pixels, second: npt.ArrayLike, levels: float) -> int:
    is_changed = np.abs(np.subtract(first, second, dtype=np.float32)) > levels
    return int(np.count_nonzero(is_changed[..., 0] | is_changed[..., 1] | is_changed[..., 2]))


def _run_lengths(values: npt.NDArray[np.generic]) -> npt.NDArray[np.int64]:
    """Gives each item the length of its run of equal ones."""
    runs = np.r_[0, (values[1:] != values[:-1]).cumsum()]
    lengths: npt.NDArray[np.int64] = np.bincount(runs)[runs]
    return lengths
