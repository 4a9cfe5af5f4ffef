"""One stream of one video: vectors with their times, and for speech the sentences too."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import numpy.typing as npt

from dvcray.features.spec import StreamSpec

Floats = npt.NDArray[np.float64]
Rows = slice | npt.NDArray[np.int64]

# A subtitle often stays until the next one, so a sentence ends at the latest as if said slowly.
_SLOW_LETTERS_PER_SECOND = 9.0
_USUAL_LETTERS_PER_SECOND = 15.0
_LEAST_SECONDS = 0.1


@dataclass(frozen=True)
class Stream:
    features: npt.NDArray[np.float16]
    """(rows, width), at the stream's native rate."""
    times_seconds: npt.NDArray[np.float32]
    """(rows,) in order. A sentence's time is its start."""
    ends_seconds: npt.NDArray[np.float32] | None = None
    texts: tuple[str, ...] | None = None
    """Only speech has these two. Its rows are sentences."""

    @classmethod
    def empty(cls, spec: StreamSpec) -> Self:
        features, times = np.empty((0, spec.width), np.float16), np.empty(0, np.float32)
        return cls(features, times, times, ()) if spec.is_speech else cls(features, times)

    def __len__(self) -> int:
        return len(self.features)

    def unit_rows(self, rows: Rows = slice(None)) -> npt.NDArray[np.float32]:
        """Gives these rows L2-normalised, so that their dot products are cosines."""
        return l2_normalised(self.features[rows].astype(np.float32))

    def part(self, rows: slice, origin_seconds: float = 0.0) -> Self:
        """Gives these rows, on a clock that starts at `origin_seconds`."""
        origin = np.float32(origin_seconds)
        return type(self)(
            self.features[rows],
            self.times_seconds[rows] - origin,
            None if self.ends_seconds is None else self.ends_seconds[rows] - origin,
            None if self.texts is None else self.texts[rows],
        )

    def held_until(self, end_seconds: float) -> Self:
        """Repeats the last row at the stream's own rate, as a player holds the last frame."""
        if self.texts is not None or not len(self):
            return self
        times = self.times_seconds
        step = max(float(np.diff(times).mean()) if len(self) > 1 else 1.0, _LEAST_SECONDS)
        later = np.arange(times[-1] + step, end_seconds, step, dtype=np.float32)
        features = np.pad(self.features, ((0, len(later)), (0, 0)), "edge")
        return type(self)(features, np.concatenate([times, later]))

    def is_even(self, duration_seconds: float, has_mask: bool = False) -> bool:
        """Whether the rows come at a steady rate, from about the video's start to about its end.

        A model with no mask would take zeros for features, so its rows are stretched further.
        """
        if self.texts is not None or len(self) < 2:
            return self.texts is None and len(self) == 1
        times, gaps = self.times_seconds, np.diff(self.times_seconds)
        step = float(gaps.mean())
        drift = np.abs(times - times[0] - step * np.arange(len(times))).max()
        margin = max(times[0], duration_seconds - times[-1])
        is_steady = drift <= max(step / 2, 0.002 * duration_seconds)
        return bool(
            is_steady and margin <= max(2 * step, duration_seconds / (10 if has_mask else 3))
        )

    def spans(self) -> tuple[Floats, Floats]:
        """(rows,) starts and ends of the times that the rows stand for."""
        times = self.times_seconds.astype(np.float64)
        if self.ends_seconds is not None:
            longest = 1 + self._num_letters() / _SLOW_LETTERS_PER_SECOND
            return times, times + np.clip(self.ends_seconds - times, _LEAST_SECONDS, longest)
        gaps = np.diff(times)
        reach = max(float(np.median(gaps)) if len(gaps) else 1.0, _LEAST_SECONDS)
        # A row reaches halfway to its neighbour, but not far into a gap.
        halves = np.r_[reach, np.where(gaps > 2 * reach, reach, gaps), reach] / 2
        return times - halves[: len(times)], times + halves[1 : len(times) + 1]

    def means_between(
        self, edges_seconds: Floats
    ) -> tuple[npt.NDArray[np.float16], npt.NDArray[np.bool_]]:
        """(cells, width) means over time, and (cells,) whether any row reaches into each cell."""
        means = np.zeros((len(edges_seconds) - 1, self.features.shape[1]), np.float16)
        mask = np.zeros(len(means), bool)
        starts, ends = self.spans()
        firsts = np.maximum.accumulate(ends).searchsorted(edges_seconds[:-1], side="right")
        afters = starts.searchsorted(edges_seconds[1:])
        for cell in np.flatnonzero(firsts < afters):
            rows, (low, high) = slice(firsts[cell], afters[cell]), edges_seconds[cell : cell + 2]
            shared = (ends[rows].clip(max=high) - starts[rows].clip(min=low)).clip(0)
            if (total := shared.sum()) > 1e-6:
                means[cell], mask[cell] = (shared / total) @ self.features[rows], True
        return means, mask

    def rhythm_between(self, edges_seconds: Floats) -> npt.NDArray[np.float16]:
        """(cells, 2): whether a sentence starts in each cell, and the pace of speech."""
        starts, ends = self.spans()
        begun = np.histogram(starts, edges_seconds)[0].clip(max=1)
        shares = ((edges_seconds[:, None] - starts) / (ends - starts)).clip(0, 1)
        letters = np.diff(shares @ self._num_letters())
        pace = letters / np.diff(edges_seconds).clip(1e-6) / _USUAL_LETTERS_PER_SECOND
        return np.stack([begun, pace.clip(max=3)], axis=1).astype(np.float16)

    def _num_letters(self) -> Floats:
        """In bytes, so that a script with a sign for each syllable counts about as it sounds."""
        return np.array([len(text.encode()) for text in self.texts or ()], np.float64)


def l2_normalised(vectors: npt.NDArray[np.float32]) -> npt.NDArray[np.float32]:
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    normalised: npt.NDArray[np.float32] = vectors / norms.clip(1e-12)
    return normalised
