"""Corrects timestamp discontinuities: clocks that reset, jump ahead or wrap around."""

from collections import deque
from dataclasses import dataclass

import av

# FFmpeg's own thresholds.
_MAX_GAP_SECONDS = 10.0
_MAX_OVERLAP_SECONDS = 0.1

_MAX_REORDERED_FRAMES = 16


@dataclass(frozen=True)
class _Jump:
    packet_index: int
    expected_seconds: float
    found_seconds: float

    @property
    def correction_seconds(self) -> float:
        return self.expected_seconds - self.found_seconds


class StreamClock:
    """Finds the jumps in one stream's timestamps, given all its packets in order."""

    def __init__(self, container: av.container.InputContainer, usual_seconds: float) -> None:
        """`usual_seconds` is the length of a packet that states none."""
        self.jumps: list[_Jump] = []
        self.num_packets = 0
        self._may_jump = may_jump(container)
        self._usual_seconds = usual_seconds
        self._recent: deque[tuple[float, float]] = deque(maxlen=_MAX_REORDERED_FRAMES + 1)
        self.first_seconds, self.last_seconds = float("inf"), float("-inf")

    def add(self, packet: "av.Packet[av.stream.Stream]") -> None:
        index, self.num_packets = self.num_packets, self.num_packets + 1
        # Matroska stores no decoding times, and FFmpeg's guesses at them go astray after a reset.
        tick = packet.dts if self._may_jump else packet.pts
        if tick is None or packet.is_discard:
            return
        unit = float(packet.time_base)
        start = tick * unit
        if self._recent and self._is_jump(start, packet.is_keyframe):
            self.jumps.append(_Jump(index, max(self._recent)[1], start))
            self._recent.clear()
        self._recent.append((start, start + ((packet.duration or 0) * unit or self._usual_seconds)))
        self.first_seconds = min(self.first_seconds, start)
        self.last_seconds = max(self.last_seconds, start)

    def runs_through(self, jump: _Jump) -> bool:
        """Whether this stream plays on, unbroken, during another's leap ahead."""
        start, end = jump.expected_seconds, jump.found_seconds
        middle = (start + end) / 2
        skips_it = any(own.expected_seconds < middle < own.found_seconds for own in self.jumps)
        return start < end and self.first_seconds < middle < self.last_seconds and not skips_it

    def _is_jump(self, start: float, is_keyframe: bool) -> bool:
        if self._may_jump:
            previous_start, previous_end = self._recent[-1]
            return not (
                previous_start - _MAX_OVERLAP_SECONDS <= start <= previous_end + _MAX_GAP_SECONDS
            )
        # Elsewhere a gap is a frame that stays on show, so only a step back is a jump. B-frames
        # step back too, but only so far, and a keyframe shows after all that was stored before it.
        if is_keyframe:
            return start < max(self._recent)[0] - _MAX_OVERLAP_SECONDS
        is_full = len(self._recent) == self._recent.maxlen
        return is_full and start < min(self._recent)[0] - _MAX_OVERLAP_SECONDS


def may_jump(container: av.container.InputContainer) -> bool:
    """Whether the format allows discontinuities, as MPEG streams and Ogg do."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)


def clock_corrections(video: StreamClock, sound: StreamClock) -> dict[int, float]:
    """Seconds to add to the video's times from a packet onwards, by that packet's index.

    The video goes on where it left off, or where its sound did if that was later.
    """
    jumps = [jump for jump in video.jumps if not sound.runs_through(jump)]
    corrections = {jump.packet_index: jump.correction_seconds for jump in jumps}
    if len(jumps) == len(sound.jumps):
        for jump, heard in zip(jumps, sound.jumps, strict=True):
            if heard.correction_seconds > jump.correction_seconds + _MAX_OVERLAP_SECONDS:
                corrections[jump.packet_index] = heard.correction_seconds
    return corrections
