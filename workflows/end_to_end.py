"""From raw videos and annotations to a promoted model.

    ray job submit --working-dir workflows -- python end_to_end.py kitchen \\
        --videos s3://BUCKET/videos --train s3://BUCKET/train.json --val s3://BUCKET/val.json \\
        --test s3://BUCKET/test.json --out s3://BUCKET/kitchen

It extracts features and trains the recommended recipe, which becomes a version of NAME and
challenges the champion, on the test videos if there are any. With --sgr it trains SGR too, and the
model that is better on the validation videos is the challenger. With --tuner it first trains a
tuner, which goes ahead of each. Submitted again, it skips what is finished. The exit status is 3
if too many videos fail or the promotion is refused. A promotion takes five held-out videos, and the
first champion must beat the blind baseline; --force promotes the model anyway.
"""

import argparse
import sys

import dvcray


def captioner_configs(options: argparse.Namespace) -> list[str]:
    # Plain PDVC is the only captioner that a tuner is known to help.
    pdvc = options.pdvc or ("small/pdvc" if options.tuner else "small/pdvc-plus")
    return [pdvc, options.sgr] if options.sgr else [pdvc]


def run(options: argparse.Namespace) -> int:
    table = f"{options.out}/features"
    update = dvcray.extract(
        options.videos,
        table,
        backbone=options.backbone,
        image_size=options.image_size,
        max_failed=options.max_failed,
    )
    print(f"features: {update.written} written, {update.skipped} already there", flush=True)
    for failure in update.failed:
        print(f"failed: {failure.path}: {failure.reason}", file=sys.stderr)
    if update.too_many_failed:
        return 3

    shared = [f"data.features={table}", f"data.train={options.train}", f"data.val={options.val}"]
    shared += [f"storage={options.out}/runs", *options.overrides]
    if options.tuner:
        tuner = dvcray.train(options.tuner, [*shared, f"name={options.name}-tuner"])
        print(f"{options.tuner}: {tuner.model_uri}", flush=True)
        shared += [f"tuner={tuner.model_uri}"]

    shared += [f"name={options.name}"]
    shared += [f"data.test={options.test}"] if options.test else []
    objectives = {}
    for config in captioner_configs(options):
        result = dvcray.train(config, shared)
        objectives[result.version] = sum(result.scores[name] for name in options.metric.split("+"))
        validation = f"validation {options.metric} {objectives[result.version]:.2f}"
        print(f"{config}: {result.model_uri}, {validation}", flush=True)

    best = max(objectives, key=objectives.__getitem__)
    decision = dvcray.promote(options.name, best, metric=options.metric, force=options.force)
    print(decision)
    return 3 if decision.outcome == "refused" else 0


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", help="of the registered model")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="for every run")
    parser.add_argument("--videos", nargs="+", required=True)
    parser.add_argument("--train", required=True)
    parser.add_argument("--val", required=True)
    parser.add_argument("--test")
    parser.add_argument("--out", required=True, help="a folder for the table and the checkpoints")
    parser.add_argument("--backbone", default="google/siglip2-base-patch16-224")
    parser.add_argument("--image-size", type=int)
    parser.add_argument("--max-failed", type=int, default=0)
    parser.add_argument(
        "--metric",
        choices=["meteor+soda_c", "meteor", "soda_c", "cider", "f1"],
        default="meteor+soda_c",
        help="decides between the models; f1 for captions that are not English",
    )
    parser.add_argument(
        "--pdvc", metavar="CONFIG", help="default: small/pdvc-plus, or small/pdvc with --tuner"
    )
    parser.add_argument("--sgr", metavar="CONFIG", help="train SGR too, such as small/sgr")
    parser.add_argument("--tuner", metavar="CONFIG", help="train one first, such as small/tuner")
    parser.add_argument("--force", action="store_true", help="promote it whatever its scores")
    return parser


if __name__ == "__main__":
    arguments = make_parser().parse_intermixed_args()
    with dvcray.program():
        sys.exit(run(arguments))
