import pytest
import torch
from torch.testing import assert_close

from dvcray.models.pdvc.attention import DeformableAttention, MemoryAttention, SoftAttention
from dvcray.models.pdvc.config import PDVCConfig
from dvcray.models.pdvc.grid import Grid
from tests.models import plain_pdvc
from tests.models.tiny_pdvc import tiny_config

CONFIG = tiny_config()
NUM_CELLS = sum(CONFIG.level_lengths)


def with_wild_weights(module):
    """Offsets so large that many samples fall beyond the ends of their levels."""
    torch.manual_seed(0)
    for parameter in module.double().parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return module


def inputs(*shapes):
    return [torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def assert_same_function(actual, expected, variables):
    assert_close(actual, expected)
    slopes = torch.randn_like(actual)
    assert_close(
        torch.autograd.grad(actual, variables, slopes),
        torch.autograd.grad(expected, variables, slopes),
    )


@pytest.mark.parametrize("reference_width", [1, 2], ids=["centres", "spans"])
def test_deformable_attention_and_its_gradients_equal_grid_sample_with_zeros(reference_width):
    module = with_wild_weights(DeformableAttention(CONFIG))
    tensors = inputs((3, 7, CONFIG.width), (3, 7, reference_width), (3, NUM_CELLS, CONFIG.width))
    expected = torch.stack(
        [
            plain_pdvc.deformable_attention(module, CONFIG, *video)
            for video in zip(*tensors, strict=True)
        ]
    )
    assert_same_function(module(*tensors), expected, [*tensors, *module.parameters()])
    with torch.no_grad():
        assert_close(module(*tensors), expected)


@pytest.mark.parametrize("reference_width", [1, 2], ids=["centres", "spans"])
def test_soft_attention_and_its_gradients_equal_grid_sample_with_edges(reference_width):
    module = with_wild_weights(SoftAttention(CONFIG))
    hidden, queries, references, memory = tensors = inputs(
        (3, 5, CONFIG.caption.width),
        (3, 5, CONFIG.width),
        (3, 5, reference_width),
        (3, NUM_CELLS, CONFIG.width),
    )
    expected = torch.cat(
        [plain_pdvc.soft_attention(module, CONFIG, *video) for video in zip(*tensors, strict=True)]
    )
    anchors = module.aim(queries.flatten(0, 1), module.grid.anchors(references.flatten(0, 1)))
    videos = torch.arange(3).repeat_interleave(5)
    actual = MemoryAttention(module, memory)(hidden.flatten(0, 1), videos, anchors)
    assert_same_function(actual, expected, [*tensors, *module.parameters()])


@pytest.mark.parametrize(
    ("places", "with_zeros", "with_edges"),
    [
        ([0.25, 0.5], [12.5, 55], [12.5, 55]),
        ([-0.25, 1.5], [7.5, 30], [10, 60]),
        ([3.75, -0.5], [10, 25], [40, 50]),
        ([1e30, -7.0], [0, 0], [40, 50]),
    ],
)
def test_a_sample_never_reads_the_neighbouring_level(places, with_zeros, with_edges):
    grid, values = Grid((4, 2), num_points=1), torch.tensor([10.0, 20, 30, 40, 50, 60])
    for taps, expected in [(grid.taps_with_zeros, with_zeros), (grid.taps_with_edges, with_edges)]:
        cells, shares = taps(torch.tensor(places))
        assert (values[cells] * shares).sum(0).tolist() == expected


def test_the_first_offsets_are_the_published_ones():
    directions = torch.tensor([1.0, 1, 0, -1, -1, -1, 0, 1])
    expected = (directions[:, None, None] * torch.tensor([1, 2, 3, 4])).expand(8, 4, 4)
    assert_close(DeformableAttention(PDVCConfig()).offsets.bias, expected.flatten())
    assert SoftAttention(PDVCConfig()).query_offsets.bias.tolist() == [-1.5, -0.5, 0.5, 1.5] * 4
