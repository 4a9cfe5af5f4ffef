import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

from dvcray.storage.checksums import is_intact, with_checksum

TENSORS = {"weight": torch.arange(6.0).view(2, 3), "count": torch.tensor([7])}
PLAIN = safetensors.torch.save(TENSORS, {"format": "pt"})


def test_a_file_with_a_checksum_holds_the_same_tensors():
    assert is_intact(PLAIN)
    assert is_intact(with_checksum(PLAIN))
    torch.testing.assert_close(safetensors.torch.load(with_checksum(PLAIN)), TENSORS)


@given(st.data())
def test_no_flipped_bit_changes_a_tensor_unseen(data):
    content = bytearray(with_checksum(PLAIN))
    content[data.draw(st.integers(0, len(content) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    try:
        tensors = safetensors.torch.load(bytes(content))
    except safetensors.SafetensorError:
        return
    if is_intact(bytes(content)):
        torch.testing.assert_close(tensors, TENSORS, rtol=0, atol=0)
