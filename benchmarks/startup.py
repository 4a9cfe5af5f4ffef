"""How long a user waits for the smallest jobs, for the demo, and for a caption."""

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

from benchmarks.extraction import save_tiny_backbone
from benchmarks.pipeline import make_set

_IMPORTS = "import torch, transformers, ray, mlflow"


def python_seconds(*arguments: str | Path) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started


def seconds_of(*arguments: str | Path, repeats: int) -> float:
    return statistics.median(python_seconds("-m", "dvcray", *arguments) for _ in range(repeats))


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


def smallest_jobs(folder: Path, repeats: int) -> None:
    """Each time is also given in units of importing the libraries, which no job can avoid."""
    write_video(video := folder / "short.mp4", seconds=4)
    extract = ["extract", video, "--backbone", save_tiny_backbone(folder / "backbone"), "--out"]
    train = ["train", "small/pdvc", *make_set(folder / "set", 8, (45, 768), num_events=4)]
    rounds = [
        (
            python_seconds("-c", _IMPORTS),
            seconds_of(*extract, folder / f"table{number}", repeats=1),
            seconds_of(*train, "trainer.epochs=1", "--fresh", repeats=1),
        )
        for number in range(repeats)
    ]
    unit, *jobs = np.median(rounds, axis=0)
    print(f"importing torch, transformers, Ray and MLflow: {unit:.1f} s")
    for name, seconds in zip(("extract of a short video", "train for a step"), jobs, strict=True):
        print(f"dvcray {name}: {seconds:.1f} s, {seconds / unit:.2f} times that")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=["jobs", "demo"], default=["jobs", "demo"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--model", help="the demo's model folder; without it, the demo is run")
    options = parser.parse_args()
    print(f"dvcray --help: {seconds_of('--help', repeats=7):.2f} s (target 0.5)")
    with tempfile.TemporaryDirectory(prefix="dvcray-") as scratch:
        os.environ |= {"DVCRAY_WORKSPACE": scratch, "MLFLOW_DISABLE_TELEMETRY": "true"}
        for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "RAY_ADDRESS"):
            os.environ.pop(name, None)
        if "jobs" in options.rows:
            smallest_jobs(Path(scratch), options.repeats)
        if "demo" not in options.rows:
            return
        if options.model is None:
            print(f"dvcray demo: {seconds_of('demo', repeats=1):.0f} s (target 300)")
        write_video(video := Path(scratch) / "video.mp4", seconds=30)
        model = options.model or Path(scratch) / "demo" / "model"
        seconds = seconds_of("caption", model, video, repeats=options.repeats)
        print(f"dvcray caption, 30 s of 720p video: {seconds:.1f} s (target 15)")


if __name__ == "__main__":
    main()
