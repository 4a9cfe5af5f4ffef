"""A tiny labelled set whose features say plainly what happens when."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

import dvcray
from dvcray.config.files import read_config
from dvcray.config.validation import validate
from dvcray.training.config import RunConfig

SENTENCES = ["a dog runs.", "a cat sleeps.", "the man cooks rice.", "two birds sing loudly."]

TINY_MODEL = {
    "model.num_frames": 16,
    "model.width": 32,
    "model.num_heads": 2,
    "model.num_levels": 2,
    "model.num_norm_groups": 4,
    "model.feedforward_width": 32,
    "model.dropout": 0.1,
    "model.num_queries": 5,
    "model.caption.width": 32,
    "model.caption.max_words": 6,
    "model.count_by": "mode",
    "trainer.precision": "float32",
    "trainer.device": "cpu",
    "trainer.epochs": 2,
    "trainer.batch_size": 4,
    "data.min_word_count": 1,
    "optimizer.learning_rate": 3e-3,
}
TINY_TUNER = {
    "model.num_frames": 12,
    "model.transformer": {"width": 8, "num_heads": 2},
    "trainer.precision": "float32",
    "trainer.device": "cpu",
    "trainer.epochs": 2,
    "trainer.batch_size": 4,
    "data.min_word_count": 1,
    "optimizer.learning_rate": 1e-2,
}
TINY_SGR = {
    "model.width": 32,
    "model.num_heads": 2,
    "model.feedforward_width": 32,
    "model.max_words": 6,
    "model.max_sentences": 4,
    "model.localiser.width": 16,
    "model.refine.epochs": 2,
    "model.reinforce.epochs": 2,
    "trainer.precision": "float32",
    "trainer.device": "cpu",
    "trainer.epochs": 24,
    "trainer.validate_every": 12,
    "trainer.batch_size": 4,
    "data.min_word_count": 1,
    "optimizer.learning_rate": 5e-3,
}
RECIPE_COUNT = {"model.count_by": "confidence"}
"""Puts back what `TINY_MODEL` overrides in `small/pdvc-plus`."""
NO_DROPOUT = {"model.dropout": 0, "model.caption.dropout": 0}


@dataclass(frozen=True)
class ToySet:
    folder: Path

    @classmethod
    def make(cls, folder, train=9, val=5, test=3):
        """The first training video has no events."""
        random = np.random.default_rng(0)
        (folder / "arrays").mkdir(parents=True)
        for split, count in {"train": train, "val": val, "test": test}.items():
            labels = {}
            for number in range(count):
                kinds = random.permutation(4)[: random.integers(1, 4)]
                lengths = random.integers(4, 9, len(kinds))
                rows = np.eye(8)[kinds.repeat(lengths)]
                rows += random.normal(0, 0.05, rows.shape)
                np.save(folder / "arrays" / f"{split}{number}.npy", rows)
                ends = lengths.cumsum()
                keep = 0 if (split, number) == ("train", 0) else len(kinds)
                labels[f"{split}{number}"] = {
                    "duration": int(ends[-1]),
                    "timestamps": np.stack([ends - lengths, ends], 1).tolist()[:keep],
                    "sentences": [SENTENCES[kind] for kind in kinds][:keep],
                }
            (folder / f"{split}.json").write_text(json.dumps(labels))
        dvcray.import_features(folder / "arrays", folder / "table", fps=1)
        return cls(folder)

    @property
    def table(self):
        return self.folder / "table"

    def labels(self, split):
        return json.loads((self.folder / f"{split}.json").read_text())

    def relabel(self, split, labels):
        (self.folder / f"{split}.json").write_text(json.dumps(labels))

    @cached_property
    def text_encoder(self):
        from tests.text.encoders import save_tiny_encoder

        save_tiny_encoder(self.folder / "encoder", "bert")
        return self.folder / "encoder"

    @property
    def data(self):
        labels = {f"data.{split}": self.folder / f"{split}.json" for split in ("train", "val")}
        return labels | {"data.features": self.table}

    def overrides(self, changes=None):
        return TINY_MODEL | self.data | (changes or {})

    def tuner_overrides(self, changes=None):
        return TINY_TUNER | self.data | {"model.text_encoder": self.text_encoder} | (changes or {})

    def sgr_overrides(self, changes=None):
        return TINY_SGR | self.data | (changes or {})

    def arguments(self, changes=None):
        return [f"{key}={value}" for key, value in self.overrides(changes).items()]

    def config(self, changes=None, name="small/pdvc"):
        return validate(RunConfig, read_config(name, self.overrides(changes)), "toy")
