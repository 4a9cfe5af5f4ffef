"""What Ray costs a training epoch, and how `train` and `predict` grow with the data."""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import dvcray
from benchmarks.processes import run_measured
from dvcray.config.files import read_config
from dvcray.config.validation import validate
from dvcray.distributed.session import ray_session
from dvcray.runtime.hardware import Hardware, claim_cores
from dvcray.tracking.store import connect
from dvcray.training.assembly import model_and_phases
from dvcray.training.batches import make_batches, plan_epoch, read_examples
from dvcray.training.config import RunConfig
from dvcray.training.inputs import RunInputs
from dvcray.training.splits import load_splits
from dvcray.training.step import TrainingStep

_NUM_VALIDATION_VIDEOS = 4


def make_set(folder: Path, num_videos: int, shape: tuple[int, int], num_events: int) -> list[str]:
    """Random features, with nine-word sentences over 1,400 words. Returns the data's overrides."""
    random = np.random.default_rng(0)
    (folder / "arrays").mkdir(parents=True)
    edges = np.linspace(0, shape[0], num_events + 1).tolist()
    for split, count in {"train": num_videos, "val": _NUM_VALIDATION_VIDEOS}.items():
        labels = {}
        for video_id in (f"{split}{number}" for number in range(count)):
            rows = random.standard_normal(shape, np.float32).astype(np.float16)
            np.save(folder / "arrays" / video_id, rows)
            words = random.integers(1400, size=(num_events, 9))
            labels[video_id] = {
                "duration": shape[0],
                "timestamps": [edges[index : index + 2] for index in range(num_events)],
                "sentences": [" ".join(f"w{word}" for word in row) for row in words],
            }
        (folder / f"{split}.json").write_text(json.dumps(labels))
    dvcray.import_features(folder / "arrays", folder / "table", fps=1)
    files = [f"data.{split}={folder / split}.json" for split in ("train", "val")]
    return [f"data.features={folder / 'table'}", "data.min_word_count=1", *files]


def bare_rate(name: str, overrides: list[str]) -> float:
    """Videos a second of the step alone, on batches that are already made."""
    config = validate(RunConfig, read_config(name, overrides), name)
    splits = load_splits(config.data)
    _, [phase] = model_and_phases(RunInputs(config, splits))
    step = TrainingStep(phase, Hardware.choose("cpu"))
    shares = plan_epoch(list(splits.train), config.trainer.batch_size, [0], 0, 1)
    ids = [video_id for share in shares for video_id in share.ids]
    examples = read_examples(splits.table.read, ids, splits.train)
    steps = list(make_batches(phase, examples, shares, [0], 1, pinned=False))
    for batches in steps[:3]:
        step(batches, config.optimizer.learning_rate)
    started = time.perf_counter()
    for batches in steps:
        step(batches, config.optimizer.learning_rate)
    return len(ids) / (time.perf_counter() - started)


def epochs_through_ray(folder: Path) -> None:
    print("An epoch through Ray against the bare step (targets: 85% or more, under 10% waiting)")
    workloads = {
        "youcook2/pdvc": make_set(folder / "large", 128, (200, 3072), num_events=8),
        "small/pdvc": make_set(folder / "small", 600, (45, 768), num_events=4),
    }
    common = ["trainer.epochs=2", "trainer.batch_size=8", "trainer.workers=1", "trainer.device=cpu"]
    with ray_session():
        for name, data in workloads.items():
            # Taken before and after each run, since a shared machine's speed drifts.
            bare = [bare_rate(name, data + common)]
            for feeding, cache_gib in {"cached": 2, "streamed": 0}.items():
                result = dvcray.train(name, [*data, *common, f"data.cache_gib={cache_gib}"])
                bare.append(bare_rate(name, data + common))
                last, around = connect().get_run(result.run_id).data.metrics, bare[-2:]
                rate = last["train/videos_per_second"]
                print(
                    f"  {name}, {feeding}: {rate:.1f} against {statistics.mean(around):.1f} "
                    f"videos/s, {rate / statistics.mean(around):.0%}; "
                    f"{last['train/data_wait_fraction']:.1%} waiting"
                )


def growth(folder: Path, num_videos: int) -> None:
    print("Ten times the videos, streamed (targets: about ten times the time, level memory)")
    for count in (num_videos, 10 * num_videos):
        home = folder / str(count)
        data = make_set(home, count, (45, 768), num_events=4)
        options = ["trainer.epochs=1", "trainer.batch_size=32", "data.cache_gib=0"]
        commands = {
            "train": ["small/demo", *data, *options, "--out", f"{home}/model"],
            "predict": [f"{home}/model", f"{home}/table", "--out", f"{home}/predictions.json"],
        }
        for name, arguments in commands.items():
            usage = run_measured([sys.executable, "-m", "dvcray", name, *arguments])
            print(f"  {name}, {count:,} videos: {usage}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["epoch", "growth"])
    parser.add_argument("--videos", type=int, default=1000, help="the smaller size for growth")
    arguments = parser.parse_args()
    claim_cores(min(8, os.cpu_count() or 1))
    print(f"Device: {Hardware.choose('cpu')}; {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory(prefix="dvcray-") as scratch:
        os.environ["DVCRAY_WORKSPACE"] = scratch
        for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "RAY_ADDRESS"):
            os.environ.pop(name, None)
        if arguments.only != "growth":
            epochs_through_ray(Path(scratch))
        if arguments.only != "epoch":
            growth(Path(scratch), arguments.videos)


if __name__ == "__main__":
    main()
