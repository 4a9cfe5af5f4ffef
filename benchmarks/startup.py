"""How long a user waits for `--help`, for the demo, and for a caption from a cold process."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np


def seconds_of(*arguments: str | Path, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        command = [sys.executable, "-m", "dvcray", *map(str, arguments)]
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def write_video(file: Path, seconds: int) -> None:
    """720p at 30 frames a second, of a texture that pans."""
    texture = np.random.default_rng(0).integers(256, size=(45, 80, 3), dtype=np.uint8)
    picture = texture.repeat(16, axis=0).repeat(16, axis=1)
    with av.open(file, "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "ultrafast"})
        stream.width, stream.height = 1280, 720
        for index in range(30 * seconds):
            frame = av.VideoFrame.from_ndarray(np.roll(picture, 2 * index, axis=1), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="the demo's model folder; without it, the demo is run")
    model = parser.parse_args().model
    print(f"dvcray --help: {seconds_of('--help', repeats=7):.2f} s (target 0.5)")
    with tempfile.TemporaryDirectory(prefix="dvcray-") as scratch:
        if model is None:
            os.environ["DVCRAY_WORKSPACE"] = scratch
            os.environ.pop("MLFLOW_TRACKING_URI", None)
            print(f"dvcray demo: {seconds_of('demo', repeats=1):.0f} s (target 300)")
            model = Path(scratch) / "demo" / "model"
        video = Path(scratch) / "video.mp4"
        write_video(video, seconds=30)
        seconds = seconds_of("caption", model, video, repeats=3)
        print(f"dvcray caption, 30 s of 720p video: {seconds:.1f} s (target 15)")


if __name__ == "__main__":
    main()
