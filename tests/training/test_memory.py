import logging

import pytest
import torch

import dvcray
from dvcray.training.memory import is_out_of_memory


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
def test_a_model_that_cannot_fit_is_refused_before_ray_starts(toy, config, change, caplog):
    caplog.set_level(logging.INFO, "dvcray")
    with pytest.raises(dvcray.InputError, match=r"the model cannot fit.* lower model\.width"):
        dvcray.train(config, toy.data | change)
    assert "Starting Ray" not in caplog.text


def test_the_failure_of_torchs_allocator_is_recognised():
    with pytest.raises(RuntimeError) as refused:
        torch.empty(2**50)
    assert is_out_of_memory(refused.value)
    assert not is_out_of_memory(RuntimeError("shapes differ"))
