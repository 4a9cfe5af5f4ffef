"""The speed and memory of captions with no labels, in one process and through Ray.

Targets: on two cores with bfloat16, twice as fast as the video plays, in under 4 GB; through Ray,
85% of that rate; and no more memory for an hour than for ten minutes.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import dvcray
from benchmarks.extraction import save_tiny_backbone
from benchmarks.large_videos import write_video
from benchmarks.pdvc import print_profile
from benchmarks.processes import run_measured
from dvcray.outputs.captions import render
from dvcray.runtime.hardware import Hardware
from dvcray.video.discovery import find_videos
from dvcray.video.synthetic import render_shapes_video
from tests.footage import save_tiny_describer


def in_one_process(videos: Path, precision: str) -> float:
    started, hardware = time.perf_counter(), Hardware.choose("auto", precision)
    model, loaded = dvcray.load(precision=precision), time.perf_counter()
    events = model.caption(videos).events
    seconds = time.perf_counter() - loaded
    played = sum(each[-1].end_seconds for each in events.values())
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(render(events, "text"))
    print(
        f"caption, {hardware}: {played:.0f} s of video in {seconds:.0f} s, {played / seconds:.2f} "
        f"times as fast as it plays, after {loaded - started:.0f} s of loading; {peak_gb:.2f} GB"
    )
    return seconds


def profile(video: Path, precision: str) -> None:
    model = dvcray.load(precision=precision)
    print_profile(lambda: model.caption(video))


def through_ray(videos: Path, folder: Path, precision: str, bare_seconds: float) -> None:
    """Start-up is the time that one second of video takes."""
    (brief := folder / "brief").mkdir()
    write_video(brief / "brief.mp4", 320, 240, 1)
    seconds = []
    for source in (brief, videos):
        started = time.perf_counter()
        dvcray.predict("pretrained", source, folder / f"{source.name}.json", precision=precision)
        seconds.append(time.perf_counter() - started)
    share = bare_seconds / (seconds[1] - seconds[0])
    print(
        f"predict: {seconds[1]:.0f} s, of which {seconds[0]:.0f} start-up; {share:.0%} of that rate"
    )


def long_and_short(folder: Path) -> None:
    """With tiny networks on full-sized frames, since weights take the same memory for any video."""
    keys = [f"data.backbone={save_tiny_backbone(folder / 'backbone')}"]
    keys += [f"model.describer.name={save_tiny_describer(folder / 'describer')}"]
    for minutes in (10, 60):
        write_video(video := folder / f"{minutes}.mp4", 320, 240, 60 * minutes)
        usage = run_measured([sys.executable, "-m", "dvcray", "caption", str(video), *keys])
        print(f"{minutes} minutes: {usage}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=Path, help="a folder; default: eight rendered videos")
    parser.add_argument("--precision", default="auto")
    rows = ["profile", "ray", "length"]
    parser.add_argument("--rows", nargs="*", choices=rows, default=rows, help="beside the rate")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="dvcray-") as scratch:
        os.environ["DVCRAY_WORKSPACE"], folder = scratch, Path(scratch)
        if (videos := options.videos) is None:
            for number in range(8):
                render_shapes_video((videos := folder / "shapes") / f"{number}.mp4")
        seconds = in_one_process(videos, options.precision)
        if "profile" in options.rows:
            profile(Path(next(iter(find_videos(videos).values())).path), options.precision)
        if "ray" in options.rows:
            through_ray(videos, folder, options.precision, seconds)
        if "length" in options.rows:
            long_and_short(folder)


if __name__ == "__main__":
    main()
