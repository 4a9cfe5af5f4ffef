"""What 0.1.0 stored: a table, the models that learn from features, runs, sweeps and a promotion."""

import json
import shutil

import av
import numpy as np
import torch

import dvcray
from dvcray.video.synthetic import render_shapes_video
from tests.release.record import interrupted_at
from tests.text.encoders import save_tiny_encoder
from tests.toy_set import SENTENCES
from tests.video.backbones import save_tiny_backbone

SENTENCE_BY_COLOUR = dict(zip(["red", "green", "blue", "yellow"], SENTENCES, strict=True))

COMMON = {
    "data": {"features": "{data}/table", "min_word_count": 1}
    | {split: f"{{data}}/{split}.json" for split in ("train", "val")},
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
TUNER = {"num_frames": 12, "text_encoder": "{data}/encoder", "residual": True}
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
CURVES = ["tuner", "pdvc", "plus", "sgr"]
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
]
"""Each prints the same when it is run again, without Ray, on what was stored."""


def save_backbone(data):
    """A random network gives every frame nearly one vector, so its output is standardised."""
    model, processor = save_tiny_backbone(data / "backbone", "dinov2")
    frames = []
    for file in sorted(data.glob("videos/train*")):
        with av.open(file) as video:
            frames += [frame.to_image() for frame in video.decode()][::6]
    with torch.no_grad():
        spread, mean = torch.std_mean(
            model(**processor(frames, return_tensors="pt")).pooler_output, 0
        )
        model.layernorm.weight.copy_(1 / spread)
        model.layernorm.bias.copy_(-mean / spread)
    model.save_pretrained(data / "backbone")


def write_data(data):
    for split, count in {"train": 12, "val": 5}.items():
        labels = {}
        for number in range(count):
            video = render_shapes_video(data / "videos" / f"{split}{number}.mp4")
            labels[video.id] = {
                "duration": video.duration_seconds,
                "timestamps": [[event.start_seconds, event.end_seconds] for event in video.events],
                "sentences": [SENTENCE_BY_COLOUR[e.sentence.split()[1]] for e in video.events],
            }
        (data / f"{split}.json").write_text(json.dumps(labels))
    save_backbone(data)
    save_tiny_encoder(data / "encoder", "bert")
    np.save(data / "array.npy", np.eye(3))


def prune(workspace):
    """Deletes the larger checkpoints of finished runs, to keep the fixture small."""
    for file in workspace.glob("**/checkpoints/*.safetensors"):
        is_needed = "unfinished-run" in str(file) or file.match("unfinished*/*/*/*/*/*0016*")
        if not is_needed and file.stat().st_size > 150_000:
            file.unlink()


def record(recorder):
    data, run = recorder.data, recorder.run
    write_data(data)
    recorder.write_configs({name: COMMON | config for name, config in CONFIGS.items()})
    run(f"extract {{data}}/videos --out {{data}}/table --backbone {{data}}/backbone {FLOAT32}")
    shutil.copy(data / "videos" / "val0.mp4", data)
    shutil.rmtree(data / "videos")
    for command in COMMANDS[:4]:
        run(command)
    for kind in ("pdvc", "plus", "sgr"):
        options = f"--videos-in {{data}}/val.json --out {{stored}}/{kind}.json {FLOAT32}"
        run(f"predict {{stored}}/{kind} {{data}}/table {options}")
    for command in COMMANDS[4:]:
        run(command)
    run("promote plus --version 1")
    run("promote plus --version 1 --alias staging --dry-run")
    with interrupted_at("Epoch  2/"):
        dvcray.train(data / "unfinished-run.yaml")
    with interrupted_at("Trial 2 starts"):
        dvcray.sweep(data / "unfinished-sweep.yaml")

    prune(recorder.stored / "workspace")
    recorder.archive()
    run("train {data}/unfinished-run.yaml")
    run("sweep {data}/unfinished-sweep.yaml")
