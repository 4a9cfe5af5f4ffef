"""From videos and a file of labels to a fine-tuned writer that challenges `pretrained`.

    python workflows/few_labels.py kitchen --videos videos/ --labels labels.csv --out kitchen/

It registers `pretrained` as a version of NAME, which becomes the champion if there is none. It
trains PDVC-plus to find events, and keeps it only if its F1 beats that of the change points. A
writer is trained with the better finder, and challenges the champion on held-out videos. Run
again, it skips what is finished. The exit status is 3 if the promotion is refused.
"""

import argparse
import hashlib
import json
import sys
from contextlib import suppress

import dvcray
from dvcray.annotations.activitynet import as_activitynet
from dvcray.annotations.files import read_annotations
from dvcray.storage.json_files import write_json
from dvcray.storage.location import Location
from dvcray.tracking.aliases import Alias
from dvcray.tracking.comparison import MIN_VIDEOS


def split(labels: str, out: str) -> tuple[str, str]:
    """Holds out a fifth of people's labels by a hash of the id, and enough for a promotion."""
    videos = read_annotations(labels, "train").values()
    if len(videos) < 2 * MIN_VIDEOS:
        raise dvcray.InputError(f"{labels}: it takes {2 * MIN_VIDEOS} labelled videos, or --val")
    ordered = sorted(videos, key=lambda video: hashlib.sha256(video.id.encode()).digest())
    every = as_activitynet(ordered)
    # Releases up to 0.2.0 wrote the split here, and their runs resume only with these very files.
    with suppress(dvcray.InputError):
        former = f"{out}/train.json", f"{out}/val.json"
        if all(Location.of(file).is_file() for file in former) and every == as_activitynet(
            video for file in former for video in read_annotations(file).values()
        ):
            return former

    eligible = [video.id for video in ordered if not video.is_model_labelled] or list(every)
    val = {key: every[key] for key in eligible[: max(MIN_VIDEOS, len(eligible) // 5)]}
    train = {key: video for key, video in every.items() if key not in val}
    # Other labels get another folder, so no file is ever replaced.
    folder = f"{out}/split-{hashlib.sha256(json.dumps(every).encode()).hexdigest()[:12]}"
    for name, part in {"train": train, "val": val}.items():
        if not (file := Location.of(f"{folder}/{name}.json")).is_file():
            write_json(file, part)
    return f"{folder}/train.json", f"{folder}/val.json"


def run(options: argparse.Namespace) -> int:
    train, val = (
        (options.labels, options.val) if options.val else split(options.labels, options.out)
    )
    shared = {"storage": f"{options.out}/runs", "data.features": f"{options.out}/features"}
    shared |= {"data.videos": options.videos, "data.val": val, "data.backbone": options.backbone}
    named = shared | {"name": options.name, "data.test": options.test}

    untrained = dvcray.train(options.pretrained, named)
    print(f"pretrained: {untrained.model_uri}, F1 {untrained.scores['f1']:.2f}", flush=True)
    if not Alias(options.name, "champion").holders():
        print(dvcray.promote(options.name, untrained.version, metric=options.metric), flush=True)

    finder = {"name": f"{options.name}-segmenter", "data.train": train, "data.min_word_count": 1}
    finder |= {"trainer.epochs": options.segmenter_epochs, "trainer.select_by": "f1"}
    segmenter = dvcray.train(options.segmenter, shared | finder)
    is_better = segmenter.scores["f1"] > untrained.scores["f1"]
    verdict = "it finds the events" if is_better else "the change points find the events"
    print(f"segmenter: F1 {segmenter.scores['f1']:.2f}, so {verdict}", flush=True)

    pair = {"data.train": train, "segmenter": segmenter.model_uri if is_better else None}
    writer = dvcray.train(options.writer, named | pair)
    print(f"writer: {writer.model_uri}", flush=True)
    decision = dvcray.promote(
        options.name, writer.version, metric=options.metric, force=options.force
    )
    print(decision)
    return 3 if decision.outcome == "refused" else 0


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", help="of the registered model")
    parser.add_argument("--videos", nargs="+", required=True)
    parser.add_argument("--labels", required=True)
    parser.add_argument("--val", help="default: a fifth of the videos that people labelled")
    parser.add_argument("--test", help="videos that choose nothing, for the challenge")
    parser.add_argument("--out", required=True, help="a folder for the table and the checkpoints")
    parser.add_argument("--backbone")
    parser.add_argument("--metric", default="meteor+soda_c", help="f1 for other languages")
    parser.add_argument("--pretrained", metavar="CONFIG", default="pretrained")
    parser.add_argument("--segmenter", metavar="CONFIG", default="small/pdvc-plus")
    parser.add_argument("--segmenter-epochs", type=int, default=30)
    parser.add_argument("--writer", metavar="CONFIG", default="small/writer")
    parser.add_argument("--force", action="store_true", help="promote it whatever its scores")
    return parser


if __name__ == "__main__":
    arguments = make_parser().parse_args()
    with dvcray.program():
        sys.exit(run(arguments))
