"""A video as a row of snippets, and times as places on that row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import numpy.typing as npt
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from dvcray.events import Floats
from dvcray.features.record import Stream, VideoFeatures, nearest_rows
from dvcray.models.interface import Batch
from dvcray.models.sgr.config import SGRConfig

Indices = npt.NDArray[np.int64]


@dataclass(frozen=True)
class Grid:
    """Snippet t reaches half a step to either side of t steps, as in section 3.4.

    The step is stretched a little, so that the last snippet is centred on the video's end.
    """

    num_snippets: int
    duration_seconds: float

    @classmethod
    def of(cls, video: VideoFeatures, config: SGRConfig) -> Self:
        num_steps = max(1, round(video.duration_seconds / config.snippet_seconds))
        return cls(min(num_steps + 1, config.max_snippets), max(video.duration_seconds, 1e-6))

    @property
    def step_seconds(self) -> float:
        return self.duration_seconds / (self.num_snippets - 1)

    def seconds(self, spans: Indices) -> Floats:
        """(..., 2) starts and ends, from first and last snippets. None is empty."""
        single = spans[..., :1] == spans[..., 1:]
        widened: Floats = (spans + single * np.array([-0.5, 0.5])) * self.step_seconds
        return widened.clip(0, self.duration_seconds)

    @property
    def edges_seconds(self) -> Floats:
        edges = (np.arange(self.num_snippets + 1) - 0.5) * self.step_seconds
        return edges.clip(0, self.duration_seconds)

    def pool(self, stream: Stream) -> npt.NDArray[np.float16]:
        """(snippets, width) means over time, in which a moment belongs to the nearest row."""
        times = stream.times_seconds.astype(np.float64)
        rows = np.concatenate([[-np.inf], (times[:-1] + times[1:]) / 2, [np.inf]])
        edges = self.edges_seconds
        overlaps = np.diff(rows.clip(edges[:-1, None], edges[1:, None]), axis=1)
        weights = sparse.csr_array(overlaps / np.diff(edges)[:, None], dtype=np.float32)
        return np.asarray(weights @ stream.features.astype(np.float32), dtype=np.float16)


@dataclass(frozen=True)
class Snippets(Batch):
    features: Tensor
    """(videos, snippets, feature_width) in half precision, or a tuner's frames in their place."""
    mask: Tensor
    """(videos, snippets), false on padding."""
    tuned_rows: Tensor | None
    """(videos, snippets): the frame of a tuner's output that stands for each snippet."""
    grids: tuple[Grid, ...]

    @classmethod
    def collate(
        cls, videos: Sequence[VideoFeatures], config: SGRConfig, num_tuner_frames: int | None
    ) -> Self:
        grids = tuple(Grid.of(video, config) for video in videos)
        mask = padded([np.ones(grid.num_snippets, dtype=bool) for grid in grids])
        if num_tuner_frames:
            frames = padded([video.resampled(num_tuner_frames) for video in videos])
            rows = padded([nearest_rows(num_tuner_frames, grid.num_snippets) for grid in grids])
            return cls(frames, mask, rows, grids)
        pooled = [
            video.aligned(grid.edges_seconds, grid.pool)
            for video, grid in zip(videos, grids, strict=True)
        ]
        return cls(padded(pooled), mask, None, grids)


def padded(arrays: Sequence[npt.NDArray[np.generic]]) -> Tensor:
    """Stacked, with zeros after the end of each one's first axis."""
    return pad_sequence([torch.from_numpy(array) for array in arrays], batch_first=True)
