"""Simulates labelling: does a model gain more from videos chosen by doubt and novelty than by lot?

A first model learns from a few random videos and captions the rest. Each order then picks as many
more, whose true labels stand in for a person's. A model is trained on each set, and is scored at
its last epoch.
"""

import argparse
import tempfile
from dataclasses import replace

import numpy as np
from scipy import stats

from benchmarks.folds import SCORES
from dvcray.config.files import read_config
from dvcray.config.validation import validate
from dvcray.models.folder import load_model
from dvcray.pipeline.events import event_stages
from dvcray.pipeline.executor import LocalPipeline
from dvcray.pipeline.stage import Record, results_of
from dvcray.runtime.hardware import Hardware, claim_cores
from dvcray.storage.location import Location
from dvcray.text.vocabulary import Vocabulary
from dvcray.training.assembly import assemble_loop
from dvcray.training.checkpoints import Checkpoints
from dvcray.training.config import RunConfig
from dvcray.training.export import write_model
from dvcray.training.inputs import RunInputs
from dvcray.training.splits import load_splits

CPU = Hardware.choose("cpu", "float32")


def train_on(ids, config, splits, videos, pool=()):
    """Gives the validation scores, and the predictions for `pool`."""
    train = {key: splits.train[key] for key in sorted(ids)}
    words = Vocabulary.from_sentences([e.sentence for own in train.values() for e in own], 1)
    inputs = RunInputs(config, replace(splits, train=train, vocabulary=words))
    with tempfile.TemporaryDirectory() as folder:
        checkpoints, saved = Checkpoints(Location.of(folder)), Location.of(folder) / "model"
        assemble_loop(inputs, lambda ids: map(videos.get, ids), checkpoints, CPU, bool).run()
        scores = checkpoints.state().history[-1].evaluation.scores
        write_model(inputs, checkpoints, checkpoints.state(), saved)
        pipeline = LocalPipeline(event_stages(load_model(saved), batch_size=50), CPU)
        captioned = pipeline(Record(key, key, videos[key]) for key in pool)
        return [scores[name] for name in SCORES], dict(results_of(captioned))


def event_features(video, events):
    """(events, width) the row in the middle of each, at length 1."""
    stream = video.first_stream
    middles = [(event.start_seconds + event.end_seconds) / 2 for event in events]
    return stream.unit_rows(stream.times_seconds[:-1].searchsorted(middles))


def most_worth(count, predictions, videos, labelled, by_doubt, by_novelty):
    """Greedy k-centre selection over events, weighted by least confidence."""
    ids = list(predictions)
    doubt = np.array([1 - np.mean([e.confidence for e in predictions[key]]) for key in ids])
    worth = stats.rankdata(doubt) if by_doubt else np.ones(len(ids))
    features = [event_features(videos[key], predictions[key]) for key in ids]
    owners = np.repeat(range(len(ids)), [*map(len, features)])
    every = np.concatenate(features)
    nearest, chosen = (every @ labelled.T).max(1), []
    for _ in range(count):
        novelty = np.bincount(owners, 1 - nearest) / np.bincount(owners) if by_novelty else 1
        chosen.append(best := int((worth * novelty).argmax()))
        worth[best] = -np.inf
        nearest = np.minimum(np.maximum(nearest, (every @ features[best].T).max(1)), 0.9999)
    return [ids[index] for index in chosen]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--first", type=int, default=15, help="videos that the first model has")
    parser.add_argument("--more", type=int, default=25, help="videos that each order adds")
    parser.add_argument("--seeds", type=int, default=6)
    options = parser.parse_args()
    claim_cores(1)
    values = read_config(options.config, ["trainer.validate_every=1000", *options.overrides])
    base = validate(RunConfig, values, options.config)
    splits = load_splits(base.data)
    videos = {video.id: video for video in splits.table.read(splits.ids)}
    rows = {"random": [], "doubt": [], "doubt and novelty": []}
    for seed in range(options.seeds):
        config = replace(base, seed=seed)
        shuffled = np.random.default_rng(seed).permutation(sorted(splits.train)).tolist()
        first, pool = shuffled[: options.first], shuffled[options.first :]
        _, predictions = train_on(first, config, splits, videos, pool)
        labelled = np.concatenate([event_features(videos[key], splits.train[key]) for key in first])
        orders = [pool[: options.more]] + [
            most_worth(options.more, predictions, videos, labelled, True, by_novelty)
            for by_novelty in (False, True)
        ]
        for (name, own), more in zip(rows.items(), orders, strict=True):
            own.append(train_on(first + more, config, splits, videos)[0])
            num_events = sum(len(splits.train[key]) for key in more)
            print(f"seed {seed}, {name}, {num_events} events:", np.round(own[-1], 2), flush=True)
    print(f"\nmeans of {', '.join(SCORES)}, and gains over random with their 95% intervals")
    for name, own in rows.items():
        gains = np.subtract(own, rows["random"])
        margins = stats.sem(gains) * stats.t.ppf(0.975, len(gains) - 1)
        cells = zip(np.mean(own, 0), gains.mean(0), margins, strict=True)
        print(name, *("{:.2f} ({:+.2f} ± {:.2f})".format(*cell) for cell in cells), sep=" | ")


if __name__ == "__main__":
    main()
