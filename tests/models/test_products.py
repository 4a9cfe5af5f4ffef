import pytest
import torch
from torch.nn import functional

from dvcray.models.ops import products

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")


@pytest.fixture(autouse=True)
def on_any_processor(monkeypatch):
    monkeypatch.setattr(products, "prefers_onednn", lambda: True)
    torch.manual_seed(0)


@pytest.mark.parametrize("num_rows", [0, 1, 70])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_product_equals_torchs_own(num_rows, transposed):
    inputs, bias = torch.randn(num_rows, 600)[:, ::2], torch.randn(256)
    weight = torch.randn(300, 256).T if transposed else torch.randn(256, 300)
    expected = functional.linear(inputs, weight, bias)
    torch.testing.assert_close(products.multiply(inputs, weight, bias), expected, rtol=0, atol=1e-4)


def test_a_packed_weight_gives_the_same_product():
    inputs, weight = torch.randn(5, 300), torch.randn(256, 300)
    packed = products.packed(weight)
    assert packed.is_mkldnn
    product = products.multiply(inputs, packed)
    torch.testing.assert_close(product, inputs @ weight.T, rtol=0, atol=1e-4)


def test_a_layer_is_the_same_with_and_without_gradients():
    layer, inputs = products.Linear(300, 256), torch.randn(2, 5, 300)
    expected = layer(inputs)
    with torch.no_grad():
        torch.testing.assert_close(layer(inputs), expected)
