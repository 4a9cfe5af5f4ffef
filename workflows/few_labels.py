"""From videos and a file of labels to a fine-tuned writer that challenges `pretrained`.

    python workflows/few_labels.py kitchen --videos videos/ --labels labels.csv --out kitchen/

It registers `pretrained` as a version of NAME, which becomes the champion if there is none. It
trains PDVC-plus to find events, and keeps it only if its F1 beats that of the change points. A
writer is trained with the better finder, and challenges the champion on held-out videos. Run
again, it skips what is finished. The exit status is 3 if the promotion is refused.
"""

import argparse
import hashlib
import sys

import dvcray
from dvcray.annotations.activitynet import as_activitynet
from dvcray.annotations.files import read_annotations
from dvcray.storage.json_files import write_json
from dvcray.storage.location import Location
from dvcray.tracking.aliases import Alias
from dvcray.tracking.comparison import MIN_VIDEOS


def split(labels: str, out: str) -> tuple[str, str]:
    """Holds out a fifth of the videos by a hash of the id, and enough for a promotion."""
    videos = read_annotations(labels, "train").values()
    ordered = sorted(videos, key=lambda video: hashlib.sha256(video.id.encode()).digest())
    count = max(MIN_VIDEOS, len(ordered) // 5)
    if len(ordered) < 2 * count:
        raise dvcray.InputError(f"{labels}: it takes {2 * count} labelled videos, or --val")
    for name, part in {"train": ordered[count:], "val": ordered[:count]}.items():
        write_json(Location.of(f"{out}/{name}.json"), as_activitynet(part))
    return f"{out}/train.json", f"{out}/val.json"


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
    decision = dvcray.promote(options.name, writer.version, metric=options.metric)
    print(decision)
    return 3 if decision.outcome == "refused" else 0


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", help="of the registered model")
    parser.add_argument("--videos", nargs="+", required=True)
    parser.add_argument("--labels", required=True)
    parser.add_argument("--val", help="default: a fifth of the labelled videos")
    parser.add_argument("--test", help="videos that choose nothing, for the challenge")
    parser.add_argument("--out", required=True, help="a folder for the table and the checkpoints")
    parser.add_argument("--backbone")
    parser.add_argument("--metric", default="meteor+soda_c", help="f1 for other languages")
    parser.add_argument("--pretrained", metavar="CONFIG", default="pretrained")
    parser.add_argument("--segmenter", metavar="CONFIG", default="small/pdvc-plus")
    parser.add_argument("--segmenter-epochs", type=int, default=30)
    parser.add_argument("--writer", metavar="CONFIG", default="small/writer")
    return parser


if __name__ == "__main__":
    arguments = make_parser().parse_args()
    with dvcray.program():
        sys.exit(run(arguments))
