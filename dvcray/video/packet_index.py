"""Which packet of a video holds each frame, and which keyframe it is decoded from."""

from dataclasses import dataclass
from typing import Self

import av
import numpy as np
import numpy.typing as npt

Numbers = npt.NDArray[np.int64]

# These store a time with each packet, and in these codecs a packet is one frame that shows.
_CONTAINERS = {"mov", "matroska", "flv"}
_CODECS = ("h264", "hevc", "vp8", "vp9", "av1", "prores", "mjpeg")


@dataclass(frozen=True)
class PacketIndex:
    """Packets are numbered in the order in which they are stored."""

    ticks: Numbers
    """(packets,) when each shows, in the stream's own unit."""
    keyframes: Numbers
    in_showing_order: Numbers
    """(frames,) the packet of each frame, without those that an edit list hides."""

    @classmethod
    def of(
        cls,
        stream: av.VideoStream,
        ticks: Numbers,
        is_keyframe: npt.NDArray[np.bool_],
        is_shown: npt.NDArray[np.bool_],
    ) -> Self | None:
        """Gives None if the packets cannot be trusted to tell what the frames will be."""
        keyframes, shown = np.flatnonzero(is_keyframe), np.flatnonzero(is_shown)
        is_trusted = (
            _CONTAINERS.intersection(stream.container.format.name.split(","))
            and stream.codec_context.codec.canonical_name in _CODECS
            and is_keyframe[0]
            and len(np.unique(ticks)) == len(ticks)
            and (np.diff(ticks[keyframes]) > 0).all()
        )
        return cls(ticks, keyframes, shown[ticks[shown].argsort()]) if is_trusted else None

    def keyframes_of(self, packets: Numbers) -> Numbers:
        """In an open group, a frame that shows before its keyframe needs the group before."""
        stored_before = self.keyframes.searchsorted(packets, "right")
        shown_before = self.ticks[self.keyframes].searchsorted(self.ticks[packets], "right")
        keyframes: Numbers = self.keyframes[(np.minimum(stored_before, shown_before) - 1).clip(0)]
        return keyframes
