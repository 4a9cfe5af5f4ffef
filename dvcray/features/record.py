"""One video's features: a row of the table, in memory."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt


@dataclass(frozen=True)
class Stream:
    features: npt.NDArray[np.float16]
    """(rows, width), at the stream's native rate."""
    times_seconds: npt.NDArray[np.float32]
    """(rows,)"""

    def unit_rows(
        self, rows: slice | npt.NDArray[np.int64] = slice(None)
    ) -> npt.NDArray[np.float32]:
        """Gives these rows at length 1, so that their products are cosines."""
        features = self.features[rows].astype(np.float32)
        unit: npt.NDArray[np.float32] = features / np.linalg.norm(
            features, axis=1, keepdims=True
        ).clip(1e-12)
        return unit


@dataclass(frozen=True)
class VideoFeatures:
    id: str
    duration_seconds: float
    source: str
    streams: Mapping[str, Stream]
    """The streams by name, in the order of the table's spec."""

    @property
    def is_imported(self) -> bool:
        return self.source.lower().endswith((".npy", ".npz", ".h5", ".hdf5"))

    @property
    def first_stream(self) -> Stream:
        return next(iter(self.streams.values()))

    def resampled(self, num_frames: int) -> npt.NDArray[np.float16]:
        """(num_frames, total width): each stream resampled alone, then all side by side."""
        parts = [
            stream.features[nearest_rows(len(stream.features), num_frames)]
            for stream in self.streams.values()
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def nearest_rows(num_rows: int, num_frames: int) -> npt.NDArray[np.int64]:
    """PDVC's resampling: frame i takes row ceil(i (n - 1) / (T - 1) - 1/2), so ties go down."""
    gaps = max(num_frames - 1, 1)
    # In integers, since rounding error would decide the ties.
    return -((gaps - 2 * np.arange(num_frames, dtype=np.int64) * (num_rows - 1)) // (2 * gaps))
