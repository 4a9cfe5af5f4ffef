"""Search: its speed and memory on 1,000 hours (target: 5 s), or its recall on labelled videos."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np

import dvcray
from dvcray.events import spans_of, temporal_iou
from dvcray.features.record import Stream, VideoFeatures
from dvcray.features.spec import DEFAULT_BACKBONE, FeatureSpec, StreamSpec
from dvcray.features.table import FeatureTable
from dvcray.features.table_writer import TableWriter
from dvcray.storage.location import Location
from dvcray.training.splits import with_features

SPEC = FeatureSpec((StreamSpec("features", 768, 1.0, DEFAULT_BACKBONE),))


def write_table(folder: str, videos, spec: FeatureSpec = SPEC) -> None:
    with TableWriter(Location.of(folder)) as writer:
        writer.use_spec(spec)
        for video in videos:
            writer.add(video)


def random_videos(hours: float, seconds: int):
    """Each is of noisy scenes that last 4 to 12 s."""
    rng, times = np.random.default_rng(0), np.arange(seconds, dtype=np.float32) + 0.5
    scenes = rng.normal(size=(500, 1, 768)) + 0.3 * rng.normal(size=(500, 12, 768))
    scenes = scenes.astype(np.float16)
    for number in range(round(hours * 3600 / seconds)):
        picks = zip(
            rng.integers(500, size=seconds // 4 + 1), rng.integers(4, 13, seconds), strict=False
        )
        rows = np.concatenate([scenes[scene, :length] for scene, length in picks])[:seconds]
        yield VideoFeatures(f"v{number:07}", seconds, "", {"features": Stream(rows, times)})


def time_searches(table: str, tiny: str) -> None:
    dvcray.search(tiny, "load the text model")
    for name in ("first search, which indexes", "second", "third"):
        wall, cpu = time.perf_counter(), time.process_time()
        dvcray.search(table, "a person drinks from a cup")
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"  {name}: {wall:.1f} s, {cpu:.1f} CPU-s, peak {peak_mib:.0f} MiB", flush=True)


def recall(features: str, labels: str, folder: str) -> None:
    """Each true sentence is a query, in a table of the labelled videos alone."""
    table = FeatureTable.open(features)
    videos = with_features(labels, table)
    write_table(folder, table.read(videos), table.spec)
    found = []
    for key, video in videos.items():
        for event in video.events:
            hits = dvcray.search(folder, event.sentence)
            overlaps = temporal_iou(spans_of([event]), spans_of(hits))[0] >= 0.5 - 1e-6
            right = overlaps & np.array([hit.video == key for hit in hits])
            found.append((right[0], right.any()))
    first, anywhere = 100 * np.mean(found, axis=0)
    print(f"{len(found)} sentences: first for {first:.1f}%, in the top ten for {anywhere:.1f}%")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, nargs="+", default=[100, 1000])
    parser.add_argument("--seconds", type=int, default=180, help="the length of each video")
    parser.add_argument("--recall", nargs=2, metavar=("TABLE", "LABELS"))
    parser.add_argument("--time", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.time:
        return time_searches(*options.time)
    with tempfile.TemporaryDirectory() as folder:
        if options.recall:
            return recall(*options.recall, folder)
        write_table(tiny := f"{folder}/tiny", random_videos(0.05, 180))
        for hours in options.hours:
            write_table(table := f"{folder}/{hours}", random_videos(hours, options.seconds))
            print(f"{hours:,g} hours, in videos of {options.seconds} s", flush=True)
            # In a process of its own, so that the peak is this search's.
            command = [sys.executable, "-m", "benchmarks.search", "--time", table, tiny]
            subprocess.run(command, check=True)
    return None


if __name__ == "__main__":
    main()
