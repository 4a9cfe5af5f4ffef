"""Builds a dense captioning set by joining pieces of captioned clips, such as MSR-VTT's.

    dvcray extract TestVideo/ --limit 849 --out clips
    python workflows/stitch_clips.py clips test_videodatainfo.json --out stitched

A video is 3 to 6 events. An event is 4 to 16 seconds of one clip's features, under one of that
clip's captions. No clip is in both splits. OUT gets the table `features`, `train.json` and
`val.json`, and the same clips and seed give the same set.
"""

import argparse
import json
import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet

import dvcray

log = logging.getLogger("dvcray")

MIN_EVENTS, MAX_EVENTS = 3, 6
MIN_SECONDS, MAX_SECONDS = 4, 16
VAL_SHARE = 0.177
"""Holds out 150 of 849 clips, as in the set that docs/results.md reports on."""


@dataclass(frozen=True)
class Clip:
    features: np.ndarray
    """Of shape (seconds, width)."""
    captions: list[str]


def read_captions(file: Path) -> dict[str, list[str]]:
    """Reads each clip's captions from a file in MSR-VTT's format."""
    captions: dict[str, list[str]] = {}
    try:
        for entry in json.loads(file.read_bytes())["sentences"]:
            captions.setdefault(entry["video_id"], []).append(entry["caption"])
    except (OSError, ValueError) as error:
        raise dvcray.InputError(f"{file}: {error}") from None
    except (KeyError, TypeError):
        form = '{"sentences": [{"video_id": ..., "caption": ...}, ...]}'
        raise dvcray.InputError(f"{file}: it is not in MSR-VTT's format, {form}") from None
    return captions


def read_backbone(table: Path) -> str | None:
    """Checks that the table has one row a second, and returns the backbone to credit, if any."""
    streams = dvcray.inspect(table).get("spec", {}).get("streams", ())
    if [(stream["name"], stream["fps"]) for stream in streams] != [("features", 1)]:
        raise dvcray.InputError(f"{table}: give a table as `dvcray extract --fps 1` makes it")
    # An import cannot record an image size, so `caption` would use the wrong one.
    return None if streams[0]["image_size"] else streams[0]["backbone"]


def read_clips(table: Path, captions: dict[str, list[str]]) -> list[Clip]:
    """Returns the clips that have captions and are long enough for an event, in order of id."""
    rows = pyarrow.parquet.read_table(table, columns=["id", "features"]).sort_by("id")
    clips = [
        Clip(cell.values.flatten().to_numpy().reshape(len(cell), -1), captions[clip_id])
        for clip_id, cell in zip(rows["id"].to_pylist(), rows["features"], strict=True)
        if clip_id in captions and len(cell) >= MIN_SECONDS
    ]
    if left_out := len(rows) - len(clips):
        log.warning(f"clips left out, with no caption or under {MIN_SECONDS} s long: {left_out:,}")
    return clips


def draw_video(clips: list[Clip], random: np.random.Generator) -> tuple[np.ndarray, dict[str, Any]]:
    """Returns one video's features, and its labels in ActivityNet Captions' format."""
    pieces, timestamps, sentences, now = [], [], [], 0
    num_events = random.integers(MIN_EVENTS, MAX_EVENTS, endpoint=True)
    for index in random.choice(len(clips), num_events, replace=False):
        features, captions = clips[index].features, clips[index].captions
        seconds = int(random.integers(MIN_SECONDS, min(MAX_SECONDS, len(features)), endpoint=True))
        offset = random.integers(len(features) - seconds, endpoint=True)
        pieces.append(features[offset : offset + seconds])
        timestamps.append([now, now + seconds])
        sentences.append(captions[random.integers(len(captions))])
        now += seconds
    labels = {"duration": now, "timestamps": timestamps, "sentences": sentences}
    return np.concatenate(pieces), labels


def stitch(table: Path, captions: Path, out: Path, num_train: int, num_val: int, seed: int) -> None:
    if out.exists():
        raise dvcray.InputError(f"{out}: it exists; give a new folder")
    if min(num_train, num_val) < 1 or seed < 0:
        raise dvcray.InputError("each split needs a video or more, and the seed cannot be negative")
    backbone = read_backbone(table)
    clips = read_clips(table, read_captions(captions))
    num_held_out = round(VAL_SHARE * len(clips))
    if num_held_out < MAX_EVENTS:
        raise dvcray.InputError(
            f"{table}: {len(clips)} usable clips are too few to hold out {MAX_EVENTS}. "
            f"A clip's id must be its video_id in {captions}"
        )
    random = np.random.default_rng(seed)
    clips = [clips[index] for index in random.permutation(len(clips))]
    splits = {"train": (clips[num_held_out:], num_train), "val": (clips[:num_held_out], num_val)}
    labels: dict[str, dict[str, Any]] = {split: {} for split in splits}
    with tempfile.TemporaryDirectory() as arrays:
        for split, (pool, num_videos) in splits.items():
            for video_id in (f"{split}{number}" for number in range(num_videos)):
                features, labels[split][video_id] = draw_video(pool, random)
                np.save(Path(arrays, video_id), features)
        dvcray.import_features(arrays, out / "features", fps=1, backbone=backbone)
    for split, (pool, num_videos) in splits.items():
        (out / f"{split}.json").write_text(json.dumps(labels[split]))
        print(f"{out / split}.json: {num_videos:,} videos from {len(pool):,} clips")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", type=Path, help="the clips' feature table, on this machine")
    parser.add_argument("captions", type=Path, help="their captions, in MSR-VTT's JSON")
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    parser.add_argument("--num-train", type=int, default=1000, help="training videos to make")
    parser.add_argument("--num-val", type=int, default=200, help="validation videos to make")
    parser.add_argument("--seed", type=int, default=0)
    with dvcray.program():
        stitch(**vars(parser.parse_args()))
