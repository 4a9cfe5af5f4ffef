"""The decoder's own process. It answers `Decoder` over a socket, and holds nothing of value."""

import os
import pickle
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial

import av
import av.filter
import decord
import numpy as np
from PIL import Image

from dvcray.video.sampling import Framing, Pixels, sample_times
from dvcray.video.timeline import BadVideo, Timeline, open_video, read_timeline

Picture = tuple[float, Callable[[], Pixels]]
"""When a frame first shows, and how to get its pixels, which few frames are asked for."""

_FRAMES_PER_HEARTBEAT = 16
_MAX_REPEATED_FRAMES = 2
_MAX_LOST_SECONDS = 1.0
_MAX_DECORD_BYTES = 768 * 2**20
_TIME_TOLERANCE_SECONDS = 1e-6


def sample_frames(
    pictures: Iterator[Picture],
    timeline: Timeline,
    fps: float,
    framing: Framing,
    heartbeat: Callable[[], None],
) -> Iterator[Pixels]:
    """(height, width, 3) RGB: the frame on show at each sample time."""
    current, upcoming = next(pictures), next(pictures, None)
    count = 0
    for seconds in sample_times(timeline.duration_seconds, fps):
        while upcoming and upcoming[0] <= seconds + _TIME_TOLERANCE_SECONDS:
            current, upcoming = upcoming, next(pictures, None)
            if (count := count + 1) % _FRAMES_PER_HEARTBEAT == 0:
                heartbeat()
        if not upcoming and current[0] < timeline.times_seconds[-1] - _MAX_LOST_SECONDS:
            raise BadVideo(f"it is damaged: no frame decodes after {current[0]:.1f} s")
        yield _framed(current[1](), timeline.aspect, framing)


def pictures_of(path: str, timeline: Timeline) -> Iterator[Picture]:
    """Every frame, in order.

    decord decodes ahead of its reader with no bound, gigabytes ahead on a minute of still 720p. So
    it gets only the videos that could sit in memory whole.
    """
    whole_bytes = len(timeline.times_seconds) * timeline.width * timeline.height * 3
    is_safe = timeline.suits_decord and whole_bytes <= _MAX_DECORD_BYTES
    return (decord_pictures if is_safe else pyav_pictures)(path, timeline)


def decord_pictures(path: str, timeline: Timeline) -> Iterator[Picture]:
    # decord works out the channels from the padded row, and gets more than three in narrow ones.
    width = timeline.width if timeline.width > 192 else -(-timeline.width // 64) * 64
    # When frames run out it repeats the last, in silence unless it is given a tolerance.
    reader = decord.VideoReader(
        path, width=width, height=timeline.height, num_threads=1, fault_tol=_MAX_REPEATED_FRAMES
    )
    # `skip_frames` and `get_batch` seek, and land on wrong frames in AVI, open-GOP and
    # variable-rate files.
    for seconds in timeline.times_seconds:
        try:
            yield seconds, reader.next().asnumpy
        except (decord.DECORDError, decord.DECORDLimitReachedError, StopIteration):
            raise BadVideo(f"it is damaged: decoding fails near {seconds:.1f} s") from None


def pyav_pictures(path: str, timeline: Timeline) -> Iterator[Picture]:
    def pixels_of(frame: av.VideoFrame) -> Pixels:
        # FFmpeg's filter, as in decord. PyAV's own conversion gives other colours at 10 bits.
        graph = av.filter.Graph()
        source = graph.add_buffer(
            width=frame.width, height=frame.height, format=frame.format, time_base=stream.time_base
        )
        graph.link_nodes(source, graph.add("format", "rgb24"), graph.add("buffersink")).configure()
        graph.vpush(frame)
        stored = graph.vpull().to_ndarray()
        return np.ascontiguousarray(np.rot90(stored, timeline.quarter_turns), np.uint8)

    container, stream = open_video(path)
    with container:
        stream.thread_count = 1
        frames = container.decode(stream)
        # AVI stores no times, and FFmpeg's guesses follow the order of decoding, not of showing.
        if container.format.name == "avi":
            timed = zip(timeline.times_seconds, frames, strict=False)
            yield from ((seconds, partial(pixels_of, frame)) for seconds, frame in timed)
            return
        for frame in frames:
            if frame.time is not None:
                yield frame.time - timeline.origin_seconds, partial(pixels_of, frame)


def _framed(pixels: Pixels, aspect: float, framing: Framing) -> Pixels:
    height, width, _ = pixels.shape
    across, down = framing.kept_fractions(aspect)
    left, top = width * (1 - across) / 2, height * (1 - down) / 2
    box = left, top, width - left, height - top
    size = framing.width, framing.height
    return np.asarray(Image.fromarray(pixels).resize(size, framing.resample, box))


def _exit_with_parent() -> None:
    """The parent holds our stdin open. This works even while the main thread hangs in decord."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _serve(connection: socket.socket) -> None:
    """Replies with a duration and then frames, or a reason. None says that work goes on."""

    def send(message: float | Pixels | str | None = None) -> None:
        connection.sendall(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))

    requests = connection.makefile("rb")
    while True:
        path, fps, framing = pickle.load(requests)
        try:
            timeline = read_timeline(path, send)
            send(timeline.duration_seconds)
            for frame in sample_frames(pictures_of(path, timeline), timeline, fps, framing, send):
                send(frame)
        except BadVideo as error:
            send(str(error))
        except av.FFmpegError as error:
            send(f"it is damaged: {error.strerror}")
        except OSError as error:
            send(f"cannot be read: {error.strerror}")
        except Exception as error:
            send(f"cannot be decoded: {type(error).__name__}: {str(error).strip()[:200]}")


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _serve(socket.socket(fileno=int(sys.argv[1])))
