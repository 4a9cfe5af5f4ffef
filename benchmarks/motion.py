"""Can a linear probe tell the demo's growing shapes from its shrinking ones, by each backbone?"""

import argparse
import tempfile
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dvcray.runtime.hardware import Hardware
from dvcray.storage.location import Location
from dvcray.video.backbone import Backbone
from dvcray.video.decoder import Decoder
from dvcray.video.synthetic import render_shapes_video

NUM_STILLS = 4


def events_that(action, folder):
    for number in count():
        file = folder / f"motion{number}.mp4"
        events = render_shapes_video(file).events
        yield from ((Location.of(file), each) for each in events if action in each.sentence)


def features_of(backbone, decoder, file, event, seconds):
    """One clip of the event's middle, or the mean of stills from it."""
    num_frames = backbone.framing.num_frames
    shares = np.arange(num_frames if num_frames > 1 else NUM_STILLS) + 0.5
    middle = (event.start_seconds + event.end_seconds) / 2
    times = (middle + seconds * (shares / len(shares) - 0.5)).tolist()
    [frames] = decoder.frames(file, times, replace(backbone.framing, num_frames=1), len(times))
    return backbone.embed(frames.pixels.reshape(-1, *backbone.framing.shape)).mean(0, np.float64)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--backbones", nargs="+", default=["facebook/dinov2-small", "microsoft/xclip-base-patch32"]
    )
    parser.add_argument("--events", type=int, default=30, help="of each action")
    options, decoder = parser.parse_args(), Decoder()
    with tempfile.TemporaryDirectory() as folder:
        events = [
            each
            for action in ("grows", "shrinks")
            for each in islice(events_that(action, Path(folder)), options.events)
        ]
        grows = ["grows" in event.sentence for _, event in events]
        for name in options.backbones:
            backbone = Backbone(name, Hardware.choose())
            for seconds in (1, 4):
                rows = [features_of(backbone, decoder, *each, seconds) for each in events]
                probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
                accuracy = cross_val_score(probe, rows, grows, cv=10).mean()
                print(f"{name}, the middle {seconds} s: {accuracy:.0%} right", flush=True)


if __name__ == "__main__":
    main()
