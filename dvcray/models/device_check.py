"""Runs one training step of every built-in model on a device, against the CPU.

    python -m dvcray.models.device_check [cpu|cuda]

From a clone it needs only torch, numpy and scipy, so it runs on a bare GPU machine.
"""

import copy
import math
import sys
from functools import partial
from typing import Any

import numpy as np
import torch

from dvcray.events import Event
from dvcray.features.record import Stream, VideoFeatures
from dvcray.features.spec import FeatureSpec, StreamSpec
from dvcray.models.capabilities import LearnsFromText
from dvcray.models.input_config import InputConfig
from dvcray.models.interface import Example, Phase
from dvcray.models.optimizer import OptimizerConfig
from dvcray.models.pdvc import config as pdvc
from dvcray.models.pdvc.spec import PDVCSpec
from dvcray.models.sgr.config import SGRConfig
from dvcray.models.sgr.spec import SGRSpec
from dvcray.models.spec import ModelInputs, ModelSpec, TrainingSetup
from dvcray.models.tuner.config import TunerConfig
from dvcray.models.tuner.spec import TunerSpec
from dvcray.runtime.checks import Check, run_check
from dvcray.runtime.hardware import Hardware
from dvcray.text.vocabulary import Vocabulary

_WIDTH = 16
_SENTENCES = ("a dog runs.", "the cat sleeps.", "a man cooks rice.")
# Rounding may change which query matches an event, or which word is sampled.
_TOLERANCES = {torch.float32: 0.02, torch.bfloat16: 0.15}
_REMEDY = "Check that torch's build suits the GPU, and try trainer.precision=float32"


def check_models(hardware: Hardware, place: str) -> list[Check]:
    return [
        run_check(place, name, partial(_compare, spec, hardware), _REMEDY)
        for name, spec in _specs().items()
    ]


def _specs() -> dict[str, ModelSpec[Any]]:
    sizes: dict[str, Any] = {"width": 64, "num_heads": 4, "feedforward_width": 64, "dropout": 0}
    plain: dict[str, Any] = sizes | {
        "num_frames": 16,
        "num_levels": 2,
        "num_norm_groups": 4,
        "num_queries": 6,
    }
    plain["caption"] = pdvc.CaptionConfig(width=32, dropout=0, max_words=6)
    plus: dict[str, Any] = plain | {
        "inputs": InputConfig(standardize=True, change=True),
        "proposals": pdvc.ProposalConfig(enabled=True),
        "consensus": pdvc.ConsensusConfig(enabled=True),
    }
    return {
        "PDVC": PDVCSpec(pdvc.PDVCConfig(**plain)),
        "PDVC-plus": PDVCSpec(pdvc.PDVCConfig(**plus)),
        "SGR": SGRSpec(SGRConfig(**sizes, num_layers=1, max_words=4, max_sentences=3)),
        "tuner": TunerSpec(TunerConfig(num_frames=16, dropout=0)),
    }


def _compare(spec: ModelSpec[Any], hardware: Hardware) -> str:
    random = np.random.default_rng(0)
    examples = [_example(number, random) for number in range(4)]
    vectors = {text: random.normal(size=8).astype(np.float16) for text in _SENTENCES}
    setup = TrainingSetup(
        1, OptimizerConfig(), lambda texts, _: np.array([len(t) / 30 for t in texts]), vectors
    )
    features = FeatureSpec((StreamSpec("features", _WIDTH),))
    torch.manual_seed(0)
    model = spec.build(ModelInputs(features, Vocabulary.from_sentences(_SENTENCES)))
    model = spec.for_training(model, setup) if isinstance(spec, LearnsFromText) else model

    def first_steps(where: Hardware) -> list[tuple[float, float]]:
        phases = spec.phases(copy.deepcopy(model).to(where.device), setup)
        return [_step(phase, examples, where) for phase in phases]

    # Later phases learn from what an untrained model happens to write, so they need only run.
    expected, worst = first_steps(Hardware.choose("cpu", "float32"))[0], 0.0
    for dtype in dict.fromkeys((torch.float32, hardware.dtype)):
        found = first_steps(Hardware(hardware.device, dtype))[0]
        for name, ours, theirs in zip(("loss", "gradient norm"), found, expected, strict=True):
            worst = max(worst, error := abs(ours / theirs - 1))
            if not error <= _TOLERANCES[dtype]:
                raise ValueError(f"in {dtype} the {name} is {ours:.4g}, and the CPU's {theirs:.4g}")
    return f"on {hardware}, a step's loss and gradient are within {worst:.2%} of float32 on the CPU"


def _step(phase: Phase[Any], examples: list[Example], hardware: Hardware) -> tuple[float, float]:
    """Takes one optimiser step and validates. Returns the loss and the gradient's norm."""
    with torch.no_grad(), hardware.autocast():
        phase.eval().prepare(examples)
    batch = phase.collate(examples, [np.random.default_rng(0) for _ in examples])
    with hardware.autocast():
        losses = phase.train()(batch.to(hardware.device))
    loss = torch.stack([losses[name] * weight for name, weight in phase.loss_weights.items()]).sum()
    phase.zero_grad()
    loss.backward()
    parameters = phase.trainable_parameters()
    norm = torch.nn.utils.clip_grad_norm_(parameters, 1.0).item()
    if not math.isfinite(loss.item() + norm):
        raise ValueError(f"the loss or gradient of the {phase.name} phase is not finite")
    phase.optimizer.build(parameters).step()
    with torch.no_grad(), hardware.autocast():
        phase.eval().validate(examples)
    return loss.item(), norm


def _example(number: int, random: np.random.Generator) -> Example:
    rows = random.normal(size=(12, _WIDTH)).astype(np.float16)
    streams = {"features": Stream(rows, np.arange(12, dtype=np.float32) + 0.5)}
    events = (Event(0, 3 + number, _SENTENCES[number % 3]), Event(4 + number, 12, _SENTENCES[0]))
    return Example(VideoFeatures(str(number), 12.0, "", streams), events)


if __name__ == "__main__":
    checks = check_models(Hardware.choose(*sys.argv[1:2]), f"torch {torch.__version__}")
    print(*checks, sep="\n")
    sys.exit(0 if all(check.passed for check in checks) else 3)
