"""F1 on twenty videos joined end to end, against captioning them one by one (target: within 5)."""

import argparse
from dataclasses import replace

import numpy as np

from dvcray.events import AnnotatedVideo
from dvcray.features.record import Stream, VideoFeatures
from dvcray.features.table import FeatureTable
from dvcray.metrics.scorer import Scorer
from dvcray.models.folder import load_model
from dvcray.models.windows import caption_videos
from dvcray.runtime.groups import in_groups
from dvcray.tracking.model_source import model_folder
from dvcray.training.splits import with_features


def joined_features(videos, offsets):
    streams = {
        name: Stream(
            np.concatenate([video.streams[name].features for video in videos]),
            np.concatenate(
                [v.streams[name].times_seconds + o for v, o in zip(videos, offsets, strict=False)],
                dtype=np.float32,
            ),
        )
        for name in videos[0].streams
    }
    return VideoFeatures("joined", offsets[-1], "", streams)


def joined_events(by_video, offsets):
    return tuple(
        replace(e, start_seconds=e.start_seconds + offset, end_seconds=e.end_seconds + offset)
        for events, offset in zip(by_video, offsets, strict=False)
        for e in events
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "features", "annotations"):
        parser.add_argument(name)
    options = parser.parse_args()
    with model_folder(options.model) as folder:
        model = load_model(folder.uri)
    table = FeatureTable.open(options.features)
    labels = with_features(options.annotations, table)
    rows = []
    for ids in in_groups(sorted(labels), 20):
        videos = list(table.read(ids))
        offsets = np.cumsum([0, *(video.duration_seconds for video in videos)]).tolist()
        truth = joined_events([labels[video.id].events for video in videos], offsets)
        scorer = Scorer([{"joined": AnnotatedVideo("joined", offsets[-1], truth)}])
        [in_windows] = caption_videos(model, [joined_features(videos, offsets)])
        found = (joined_events(caption_videos(model, videos), offsets), in_windows)
        rows.append(
            [scorer.aggregate(scorer.statistics({"joined": e})).scores["f1"] for e in found]
        )
        print("one by one {:.1f}, in windows {:.1f}".format(*rows[-1]), flush=True)
    print("mean: one by one {:.1f}, in windows {:.1f}".format(*np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
