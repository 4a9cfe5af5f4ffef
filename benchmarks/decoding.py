"""Decoding to one frame a second, against FFmpeg's `fps=1` on one thread, in CPU time."""

import argparse
import math
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from dvcray.video.frames import frames_of
from dvcray.video.sampling import WHOLE, FrameRequest, Framing

_SECONDS = 32
_FRAMING = Framing(224, 224)
_ROWS = {
    "every frame": (1.0, "pyav", False),
    "needed frames": (1.0, "auto", False),
    "keyframes": (1.0, "auto", True),
    "a frame in eight seconds, as a describer asks": (1 / 8, "auto", False),
}
_KINDS = {
    "1080p, 12 Mbit/s, no B-frames, a keyframe a second": ("1920x1080", "-b:v 12M -bf 0 -g 30"),
    "720p, 2 Mbit/s, B-frames, long groups": ("1280x720", "-b:v 2M -bf 3 -g 250"),
}


def ffmpeg_seconds(*arguments: object) -> float:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *map(str, arguments)], check=True)
    return used() - before


def write_video(file: Path, source: Path | None, size: str, options: str) -> None:
    pattern = ["-f", "lavfi", "-i", f"testsrc2=s={size}:r=30,noise=alls=6:allf=t"]
    footage = ["-stream_loop", -1, "-i", source] if source else pattern
    encoding = ["-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p", *options.split()]
    ffmpeg_seconds(*footage, "-t", _SECONDS, "-an", "-r", 30, "-s", size, *encoding, file)


def decode(file: Path, fps: float, backend: str, keyframes: bool) -> tuple[float, list]:
    request, started = FrameRequest(fps, _FRAMING, keyframes, WHOLE, backend), time.process_time()
    _, *frames = frames_of(str(file), request, lambda: None)
    return time.process_time() - started, frames


def compare(name: str, file: Path, repeats: int) -> None:
    """The rows take turns, since a shared machine's speed drifts. Each keeps its best time."""
    filters = f"fps=1,scale={_FRAMING.width}:{_FRAMING.height},format=rgb24"
    arguments = ["-threads", 1, "-i", file, "-an", "-filter_threads", 1, "-vf", filters]
    theirs, ours, frames = math.inf, dict.fromkeys(_ROWS, math.inf), {}
    for _ in range(repeats):
        theirs = min(theirs, ffmpeg_seconds(*arguments, "-f", "null", "-"))
        for row, options in _ROWS.items():
            seconds, frames[row] = decode(file, *options)
            ours[row] = min(ours[row], seconds)
    is_same = np.array_equal(frames["needed frames"], frames["every frame"])
    print(f"{name}: FFmpeg takes {theirs:.2f} s; {'the same' if is_same else 'DIFFERENT'} pixels")
    for row, seconds in ours.items():
        print(f"  {row}: {seconds:.2f} s, {theirs / seconds:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, help="footage to encode; default: a noisy pattern")
    parser.add_argument("--videos", type=Path, nargs="+", help="files to decode as they are")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for file in options.videos or ():
        compare(file.name, file, options.repeats)
    with tempfile.TemporaryDirectory(prefix="dvcray-") as folder:
        for name, kind in () if options.videos else _KINDS.items():
            write_video(file := Path(folder, f"{kind[0]}.mp4"), options.source, *kind)
            compare(name, file, options.repeats)


if __name__ == "__main__":
    main()
