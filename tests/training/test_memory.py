import pytest
import torch

import dvcray
from dvcray.config.files import read_config
from dvcray.config.validation import validate
from dvcray.distributed import session, train_job
from dvcray.runtime.hardware import is_out_of_memory
from dvcray.training.config import RunConfig
from dvcray.training.inputs import RunInputs
from dvcray.training.splits import load_splits


@pytest.mark.parametrize(
    ("config", "change"),
    [
        ("small/pdvc", {"model.width": 33554432}),
        ("small/pdvc", {"model.width": 2**62}),
        ("small/pdvc", {"model.width": 2**70}),
        ("small/pdvc", {"model.num_frames": 10**13}),
        ("small/pdvc", {"model.num_encoder_layers": 10**9, "model.width": 4096}),
        ("small/sgr", {"model.feedforward_width": 10**11}),
    ],
)
def test_a_model_that_cannot_fit_is_refused_before_ray_starts(toy, config, change, monkeypatch):
    # Another test may have left a Ray running in this process.
    monkeypatch.setattr(train_job, "will_be_embedded", lambda: True)
    monkeypatch.setattr(session, "ray_session", lambda: pytest.fail("Ray was asked for"))
    with pytest.raises(dvcray.InputError, match=r"the model cannot fit.* lower model\.width"):
        dvcray.train(config, toy.data | change)


@pytest.mark.parametrize("name", ["pdvc", "pdvc-plus", "sgr", "tuner"])
def test_every_model_can_be_sized_without_memory(toy, name):
    config = validate(RunConfig, read_config(f"small/{name}", toy.data), name)
    inputs = RunInputs(config, load_splits(config.data))
    with torch.device("meta"):
        assert all(each.is_meta for each in config.spec.build(inputs.for_model).parameters())


def test_the_failure_of_torchs_allocator_is_recognised():
    with pytest.raises(RuntimeError) as refused:
        torch.empty(2**50)
    assert is_out_of_memory(refused.value)
    assert not is_out_of_memory(RuntimeError("shapes differ"))
