"""The memory that `extract` takes for a two-hour video and for a 4K one (target: under 2 GB)."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import av
import numpy as np

from benchmarks.extraction import save_tiny_backbone
from benchmarks.processes import run_measured

_RATE = 30
_VIDEOS = {"4K, 30 seconds": (3840, 2160, 30), "360p, two hours": (640, 360, 7200)}


def write_video(file: Path, width: int, height: int, seconds: int) -> None:
    """One second of a panning texture is encoded, and its packets are repeated."""
    texture = np.random.default_rng(0).integers(256, size=(height // 40, width // 40, 3))
    picture = texture.astype(np.uint8).repeat(40, axis=0).repeat(40, axis=1)
    with av.open(file, "w") as container:
        stream = container.add_stream("libx264", _RATE, {"preset": "ultrafast"})
        stream.width, stream.height = width, height
        container.start_encoding()
        frames = (av.VideoFrame.from_ndarray(np.roll(picture, 2 * n, axis=1)) for n in range(_RATE))
        packets = [packet for frame in (*frames, None) for packet in stream.encode(frame)]
        for index in range(seconds * _RATE):
            original = packets[index % _RATE]
            packet = av.Packet(bytes(original))
            packet.stream, packet.is_keyframe = stream, original.is_keyframe
            packet.time_base, packet.pts, packet.dts = original.time_base, index, index
            container.mux(packet)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", help="default: a tiny one, on full-sized frames")
    backbone = parser.parse_args().backbone
    with tempfile.TemporaryDirectory(prefix="dvcray-") as folder:
        os.environ["DVCRAY_WORKSPACE"] = folder
        backbone = backbone or save_tiny_backbone(Path(folder) / "tiny")
        for number, (name, size) in enumerate(_VIDEOS.items()):
            write_video(video := Path(folder) / f"{number}.mp4", *size)
            options = ["--out", f"{folder}/table{number}", "--backbone", backbone]
            usage = run_measured([sys.executable, "-m", "dvcray", "extract", str(video), *options])
            print(f"{name}: {usage}", flush=True)


if __name__ == "__main__":
    main()
