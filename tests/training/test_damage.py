import resource
import signal

import pytest
import torch

from dvcray import InputError
from tests.training.test_loop import CutOffError, cut_off_in, last_weights, make_loop

EPOCHS = {"trainer.epochs": 3}


def assert_ends_as_an_unbroken_run(toy):
    loops = [make_loop(toy, name, EPOCHS) for name in ("broken", "unbroken")]
    for loop in loops:
        loop.run()
    torch.testing.assert_close(*map(last_weights, loops), rtol=0, atol=0)


@pytest.fixture
def checkpoints(toy):
    loop = make_loop(toy, "broken", EPOCHS, cut_off_in(epoch=3))
    with pytest.raises(CutOffError):
        loop.run()
    return loop.checkpoints


def cut_short(file):
    file.write_bytes(file.read_bytes()[:-100])


def overwrite_the_end(file):
    file.write_bytes(file.read_bytes()[:-100] + b"\x01" * 100)


@pytest.mark.parametrize("damage", [cut_short, overwrite_the_end])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(toy, checkpoints, caplog, damage):
    damage(checkpoints.file(checkpoints.state().history[-1]))
    checkpoints.last_sound_state()
    assert "pdvc-0002.safetensors is damaged" in caplog.text
    assert len(checkpoints.state().history) == 1
    assert_ends_as_an_unbroken_run(toy)


def test_two_damaged_checkpoints_are_an_error(checkpoints):
    for record in checkpoints.state().history:
        cut_short(checkpoints.file(record))
    with pytest.raises(InputError, match=r"pdvc-0001\.safetensors: damaged"):
        checkpoints.last_sound_state()


def test_a_full_disk_is_named_and_spoils_no_checkpoint(toy, checkpoints):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(
            InputError, match=r"pdvc-0003\.safetensors: cannot be written: File too"
        ):
            make_loop(toy, "broken", EPOCHS).run()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert_ends_as_an_unbroken_run(toy)
