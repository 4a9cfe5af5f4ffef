"""The decoder's own process. It answers `Decoder` over a socket, and holds nothing of value."""

import os
import pickle
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Iterator

import av
import numpy as np
from PIL import Image

from dvcray.runtime.groups import in_groups
from dvcray.video.audio import SoundWindow, sound_of
from dvcray.video.backends import Picture, pictures_of
from dvcray.video.sampling import Framing, Pixels, clip_times
from dvcray.video.timeline import BadVideo, Timeline, read_timeline

_FRAMES_PER_HEARTBEAT = 16
_MAX_LOST_SECONDS = 1.0
_TIME_TOLERANCE_SECONDS = 1e-6


def sample_frames(
    pictures: Iterator[Picture],
    timeline: Timeline,
    times_seconds: Iterable[float],
    framing: Framing,
    heartbeat: Callable[[], None],
) -> Iterator[Pixels]:
    """(height, width, 3) RGB: the frame on show at each of these times, which are in order."""
    current, upcoming = next(pictures), next(pictures, None)
    count = 0
    for seconds in times_seconds:
        while upcoming and upcoming.seconds <= seconds + _TIME_TOLERANCE_SECONDS:
            current, upcoming = upcoming, next(pictures, None)
            if (count := count + 1) % _FRAMES_PER_HEARTBEAT == 0:
                heartbeat()
        if not upcoming and current.seconds < timeline.times_seconds[-1] - _MAX_LOST_SECONDS:
            raise BadVideo(f"it is damaged: no frame decodes after {current.seconds:.1f} s")
        yield _framed(current, timeline, framing)


def _framed(picture: Picture, timeline: Timeline, framing: Framing) -> Pixels:
    pixels, is_sideways = picture.pixels(), timeline.quarter_turns % 2
    if timeline.is_mirrored:
        pixels = np.flip(pixels, axis=is_sideways)
    height, width, _ = pixels.shape
    across, down = framing.kept_fractions(picture.aspect)
    left, top = width * (1 - across) / 2, height * (1 - down) / 2
    box = left, top, width - left, height - top
    size = framing.width, framing.height
    return np.asarray(Image.fromarray(pixels).resize(size, framing.resample, box))


def _frames_of(
    path: str,
    when: float | list[float],
    framing: Framing,
    use_decord: bool,
    *,
    heartbeat: Callable[[], None],
) -> Iterator[float | Pixels]:
    """Yields the duration, and then the frame or the clip of each sample."""
    timeline = read_timeline(path, heartbeat)
    yield (duration := timeline.duration_seconds)
    pictures = pictures_of(path, timeline, use_decord)
    times = when if isinstance(when, list) else clip_times(duration, when, framing.num_frames)
    frames = sample_frames(pictures, timeline, times, framing, heartbeat)
    yield from (
        frames if framing.num_frames == 1 else map(np.stack, in_groups(frames, framing.num_frames))
    )


def _exit_with_parent() -> None:
    """The parent holds our stdin open. This works even while the main thread hangs in decord."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _serve(connection: socket.socket) -> None:
    """Replies with what was asked for, or a reason. None says that work goes on."""

    def send(message: float | Pixels | SoundWindow | str | None = None) -> None:
        connection.sendall(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))

    requests = connection.makefile("rb")
    while True:
        path, *options = pickle.load(requests)
        try:
            replies = (
                _frames_of(path, *options, heartbeat=send) if options else sound_of(path, send)
            )
            for reply in replies:
                send(reply)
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
