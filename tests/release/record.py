"""Records what a release stores and offers, as the fixtures that later versions are held to.

    python -m tests.release.record tests/release/VERSION

It uses the public API alone, so it runs against any release that is first on the path.
"""

import json
import logging
import os
import shutil
import sys
import tarfile
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import av
import numpy as np
import torch
import yaml

import dvcray
from dvcray.video.synthetic import render_shapes_video
from tests.release import surface
from tests.text.encoders import save_tiny_encoder
from tests.toy_set import SENTENCES
from tests.video.backbones import save_tiny_backbone

# A run's identity includes the paths of its data, so tests put the data back in this place.
DATA = Path(f"/tmp/dvcray-{dvcray.__version__}")
SENTENCE_BY_COLOUR = dict(zip(["red", "green", "blue", "yellow"], SENTENCES, strict=True))

COMMON = {
    "data": {"features": f"{DATA}/table", "min_word_count": 1}
    | {split: f"{DATA}/{split}.json" for split in ("train", "val")},
    "trainer": {"device": "cpu", "precision": "float32", "workers": 1, "batch_size": 4}
    | {"epochs": 16, "validate_every": 8},
    # A large epsilon keeps Adam from blowing up one CPU's rounding into another loss curve.
    "optimizer": {"learning_rate": 2e-2, "epsilon": 1e-3, "max_gradient_norm": 100},
}
WIDTHS = {"width": 16, "num_heads": 2, "feedforward_width": 16}
PDVC = WIDTHS | {"num_frames": 16, "num_levels": 2, "num_norm_groups": 4, "num_queries": 5}
PDVC |= {"dropout": 0.1, "caption": {"width": 16, "max_words": 6}}
SGR = WIDTHS | {"num_layers": 1, "max_words": 6, "max_sentences": 4, "localiser": {"width": 8}}
SGR |= {"refine": {"epochs": 2}, "reinforce": {"epochs": 2}}
TUNER = {"num_frames": 12, "text_encoder": f"{DATA}/encoder", "residual": True}
RATES = {"optimizer.learning_rate": {"log_uniform": [1e-3, 1e-2]}}
CONFIGS = {
    "tuner": {"extends": "small/tuner", "model": TUNER},
    "pdvc": {"extends": "small/pdvc", "model": PDVC, "tuner": "models:/tuner/1"},
    "plus": {"extends": "small/pdvc-plus", "model": PDVC, "bundle_backbone": True},
    "sgr": {"extends": "small/sgr", "model": SGR},
    "finished-sweep": {
        "extends": "small/pdvc",
        "model": PDVC,
        "sweep": {"space": {"model.caption.head": {"grid": ["standard", "light"]}}},
    },
    "unfinished-run": {
        "extends": "small/pdvc",
        "model": PDVC,
        "trainer": COMMON["trainer"] | {"epochs": 24},
    },
    "unfinished-sweep": {
        "extends": "small/pdvc",
        "model": PDVC,
        "tuner": {"extends": "small/tuner", "model": TUNER, "data": {"min_word_count": 1}},
        "sweep": {"space": RATES, "samples": 2, "concurrency": 1, "early_stopping": None},
    },
}
FLOAT32 = "--precision float32 --device cpu"
COMMANDS = [
    "train {data}/tuner.yaml --out {stored}/tuner",
    "train {data}/pdvc.yaml --out {stored}/pdvc",
    "train {data}/plus.yaml --out {stored}/plus",
    "train {data}/sgr.yaml --out {stored}/sgr",
    "sweep {data}/finished-sweep.yaml",
    *(f"caption {{stored}}/{kind} {{data}}/val0.mp4 {FLOAT32}" for kind in ("pdvc", "plus", "sgr")),
    f"ground {{stored}}/sgr {{data}}/val0.mp4 dog birds {FLOAT32}",
    *(f"inspect {{stored}}/{kind}" for kind in ("tuner", "pdvc", "plus", "sgr")),
    "inspect {data}/table",
    "inspect {data}/val.json --features {data}/table",
    "evaluate {stored}/plus.json {data}/val.json --intervals --blind-from {data}/train.json",
    "compare {stored}/plus.json {stored}/sgr.json {data}/val.json",
    "report {stored}/plus.json --out {scratch}/report.html",
    "import-features {data}/array.npy --out {scratch}/imported --fps 1",
    "promote plus --version 1",
    "promote plus --version 1 --alias staging --dry-run",
]
"""Each prints the same when it is run again, without Ray, on what was stored."""


def save_backbone():
    """A random network gives every frame nearly one vector, so its output is standardised."""
    model, processor = save_tiny_backbone(DATA / "backbone", "dinov2")
    frames = []
    for file in sorted(DATA.glob("videos/train*")):
        with av.open(file) as video:
            frames += [frame.to_image() for frame in video.decode()][::6]
    with torch.no_grad():
        spread, mean = torch.std_mean(
            model(**processor(frames, return_tensors="pt")).pooler_output, 0
        )
        model.layernorm.weight.copy_(1 / spread)
        model.layernorm.bias.copy_(-mean / spread)
    model.save_pretrained(DATA / "backbone")


def write_data():
    shutil.rmtree(DATA, ignore_errors=True)
    for split, count in {"train": 12, "val": 5}.items():
        labels = {}
        for number in range(count):
            video = render_shapes_video(DATA / "videos" / f"{split}{number}.mp4")
            labels[video.id] = {
                "duration": video.duration_seconds,
                "timestamps": [[event.start_seconds, event.end_seconds] for event in video.events],
                "sentences": [SENTENCE_BY_COLOUR[e.sentence.split()[1]] for e in video.events],
            }
        (DATA / f"{split}.json").write_text(json.dumps(labels))
    save_backbone()
    save_tiny_encoder(DATA / "encoder", "bert")
    np.save(DATA / "array.npy", np.eye(3))
    for name, config in CONFIGS.items():
        text = yaml.safe_dump(json.loads(json.dumps(COMMON | config | {"name": name})))
        (DATA / f"{name}.yaml").write_text(text)


@contextmanager
def interrupted_at(text):
    def interrupt(record):
        if record.getMessage().startswith(text):
            raise KeyboardInterrupt
        return True

    [handler] = logging.getLogger("dvcray").handlers
    handler.addFilter(interrupt)
    with suppress(KeyboardInterrupt):
        yield
        raise AssertionError(f"{text!r} was never logged")
    handler.removeFilter(interrupt)


def prune(workspace):
    """Deletes logs, and the larger checkpoints of finished runs, to keep the fixture small."""
    shutil.rmtree(workspace / "logs", ignore_errors=True)
    for file in workspace.glob("**/checkpoints/*.safetensors"):
        is_needed = "unfinished-run" in str(file) or file.match("unfinished*/*/*/*/*/*0016*")
        if not is_needed and file.stat().st_size > 150_000:
            file.unlink()


def record(out, scratch):
    stored, printed = scratch / "stored", {}
    os.environ["DVCRAY_WORKSPACE"] = str(stored / "workspace")

    def run(command):
        arguments = command.format(data=DATA, stored=stored, scratch=scratch).split()
        printed[command] = surface.printed_json(*arguments)

    write_data()
    run(f"extract {{data}}/videos --out {{data}}/table --backbone {{data}}/backbone {FLOAT32}")
    shutil.copy(DATA / "videos" / "val0.mp4", DATA)
    shutil.rmtree(DATA / "videos")
    for command in COMMANDS[:4]:
        run(command)
    for kind in ("pdvc", "plus", "sgr"):
        options = f"--videos-in {{data}}/val.json --out {{stored}}/{kind}.json {FLOAT32}"
        run(f"predict {{stored}}/{kind} {{data}}/table {options}")
    for command in COMMANDS[4:]:
        run(command)
    with interrupted_at("Epoch  2/"):
        dvcray.train(DATA / "unfinished-run.yaml")
    with interrupted_at("Trial 2 starts"):
        dvcray.sweep(DATA / "unfinished-sweep.yaml")

    prune(stored / "workspace")
    with tarfile.open(out / "stored.tar.xz", "w:xz", preset=9) as archive:
        archive.add(DATA, "data")
        archive.add(stored, "stored")
    run("train {data}/unfinished-run.yaml")
    run("sweep {data}/unfinished-sweep.yaml")
    curves = {
        index.parents[2].name.rpartition("-")[0]: [
            epoch["figures"]["loss_total"]
            for epoch in json.loads(index.read_text())["state"]["history"]
        ]
        for index in sorted(stored.glob("workspace/runs/*/1/checkpoints/checkpoints.json"))
    }
    offered = {
        "commands": surface.commands(),
        "signatures": surface.signatures(),
        "results": surface.result_attributes(),
    }
    for name, content in {"printed": printed, "losses": curves, "surface": offered}.items():
        (out / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")


if __name__ == "__main__":
    with dvcray.program(), tempfile.TemporaryDirectory(prefix="dvcray-") as folder:
        record(Path(sys.argv[1]), Path(folder))
