"""What the decoder makes of a file, and what the ffmpeg program does."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from dvcray.storage.location import Location
from dvcray.video.sampling import Framing
from tests.video.numbered import number_on

INPUTS = Path(__file__).parent / "inputs"
FRAMING = Framing(96, 32)

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


def decode(decoder, file, fps=3, framing=FRAMING):
    batches = list(decoder.frames(Location.of(file), fps, framing, batch_size=5))
    assert [batch.first for batch in batches] == list(range(0, 5 * len(batches), 5))
    return batches[0].duration_seconds, np.concatenate([batch.pixels for batch in batches])


def numbers_on(frames):
    return [number_on(frame) for frame in frames]


def ffmpeg(*arguments):
    command = ["ffmpeg", "-nostdin", "-v", "error", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def ffmpeg_frames(file, fps=3, framing=FRAMING):
    """The frames on show at (i + 0.5) / fps seconds: every other one at twice the rate."""
    filters = f"fps={2 * fps}:round=up,scale={framing.width}:{framing.height}"
    raw = ffmpeg(
        *("-i", file, "-vf", f"setpts=PTS-STARTPTS,{filters}", "-fps_mode", "passthrough"),
        *("-pix_fmt", "rgb24", "-f", "rawvideo", "-"),
    )
    return np.frombuffer(raw, np.uint8).reshape(-1, framing.height, framing.width, 3)[1::2]
