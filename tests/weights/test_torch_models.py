"""pysme.torch.pack_model."""

import copy
import io

import numpy as np
import pytest
from support import run_python

import pysme

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.host


def tied_model():
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(64, 4, 96, batch_first=True)
    model = nn.Sequential(nn.Embedding(50, 64), layer, nn.Linear(64, 50, bias=False)).eval()
    model[2].weight = model[0].weight
    return model


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
@pytest.mark.parametrize("options", [{}, {"storage": "float16"}, {"activations": "int8"}])
def test_a_model_gives_nearly_the_same(dtype, mode, options):
    model, tokens = tied_model().to(dtype), torch.arange(42).reshape(2, 21)
    with mode():
        expected = model(tokens)
        assert pysme.torch.pack_model(model, **options) is model
        found = model(tokens)
    assert found.dtype == dtype and (found - expected).norm() < 0.02 * expected.norm()
    assert isinstance(model[1].linear1, pysme.torch.PackedLinear)
    assert model[0].weight.packed is model[2].weight.packed


def test_a_layer_is_the_product_with_its_packed_weights():
    layer, x = nn.Linear(70, 9), torch.randn(5, 70)
    packed = pysme.torch.pack_model(layer, "int4")
    expected = pysme.linear(x, pysme.pack(layer.weight.T, storage="int4"), layer.bias)
    torch.save(packed, file := io.BytesIO())
    other = pysme.torch.pack_model(nn.Linear(70, 9))
    other.load_state_dict(packed.state_dict())
    for each in (
        packed,
        other,
        copy.deepcopy(packed),
        torch.load(io.BytesIO(file.getvalue()), weights_only=False),
    ):
        np.testing.assert_array_equal(each(x).detach(), expected)
    with pytest.raises(RuntimeError, match="for inference"):
        packed(x).sum().backward()


def test_a_failure_leaves_the_model_as_it_was():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    model[1].weight.data[0, 0] = torch.nan
    with pytest.raises(ValueError, match="nan"):
        pysme.torch.pack_model(model)
    assert type(model[0]) is nn.Linear


def test_pytorch_is_imported_only_when_it_is_asked_for():
    run_python("import sys, pysme; assert 'torch' not in sys.modules; pysme.torch.pack_model")
