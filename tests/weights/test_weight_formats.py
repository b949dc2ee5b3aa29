"""GGUF files and the manual's recipe for ONNX weights, against those formats' own packages."""

import re

import gguf
import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import ROOT, assert_equal, normal

import pysme

K, N = 256, 40
KINDS = {"int8": gguf.GGMLQuantizationType.Q8_0, "int4": gguf.GGMLQuantizationType.Q4_0}


@pytest.fixture(scope="module")
def recipes():
    names = {"np": np, "pysme": pysme}
    for code in re.findall(
        r"```python\n(def .*?)```", (ROOT / "docs/inference.md").read_text(), re.S
    ):
        exec(code, names)
    return names


@pytest.mark.parametrize("activations", [None, "int8"])
def test_a_gguf_file_has_the_values_that_gguf_gives(backend, rng, activations):
    """llama.cpp's llama-quantize made it from random numbers, as Q4_K_M with some other types."""
    path = ROOT / "tests/data/quantised.gguf"
    found, tensors = pysme.load_gguf(path, activations=activations), gguf.GGUFReader(path).tensors
    assert len(found) == len(tensors) and len({x.tensor_type for x in tensors}) == 11
    for tensor in tensors:
        ours, values = found[tensor.name], gguf.dequantize(tensor.data, tensor.tensor_type).T
        np.testing.assert_array_equal(np.asarray(ours), values, strict=True)
        if values.ndim == 2:
            assert ours.activations == (activations if ours.group_size else None)
            assert (ours.storage == "int4") == tensor.tensor_type.name.startswith("Q4")
            x = normal(rng, (3, len(values)), "f")
            np.testing.assert_allclose(x @ ours, x @ values, atol=0.05 if activations else 1e-4)


def write_gguf(path, kind, data):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tensor("layer", data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_a_stack_of_experts_becomes_a_matrix_for_each(rng, tmp_path):
    data = gguf.quantize(normal(rng, (2, N, K), "f"), kind := KINDS["int4"])
    found = pysme.load_gguf(write_gguf(tmp_path / "x", kind, data))
    assert list(found) == ["layer.0", "layer.1"] and found["layer.1"].nbytes < 1.3 * data[1].nbytes
    assert_equal(np.asarray(found["layer.1"]), gguf.dequantize(data[1], kind).T)


def test_a_bad_gguf_file_is_named(tmp_path):
    path = write_gguf(tmp_path / "x", gguf.GGMLQuantizationType.Q2_K, np.zeros((2, 84), "B"))
    with pytest.raises(ValueError, match="tensor layer has the type Q2_K"):
        pysme.load_gguf(path)
    whole = (ROOT / "tests/data/quantised.gguf").read_bytes()
    for length in (0, 3, 30, 600, len(whole) - 100):
        (tmp_path / "cut").write_bytes(whole[:length])
        with pytest.raises(ValueError, match="no whole GGUF file"):
            pysme.load_gguf(tmp_path / "cut")


@pytest.mark.parametrize("storage", KINDS)
@pytest.mark.parametrize("tails", [2, 5, 100])
@pytest.mark.parametrize("size", [0.002, 1, 1e-5, [1e-4] + [1] * (N - 1)], ids=str)
def test_no_group_is_quantised_worse_than_by_gguf(rng, storage, tails, size):
    w = (rng.standard_t(tails, (K, N)) * size).astype(np.float32)
    theirs = gguf.dequantize(gguf.quantize(w.T, KINDS[storage]), KINDS[storage]).T
    ours = np.asarray(pysme.pack(w, storage=storage, group_size=32))
    losses = [np.square(x - w, dtype=float).reshape(-1, 32, N).sum(1) for x in (ours, theirs)]
    # The search compares its candidates in float32.
    assert (losses[0] <= losses[1] * 1.001).all() and losses[0].sum() < 0.97 * losses[1].sum()


@pytest.mark.parametrize("zero_points", [None, "nibbles", "floats"])
@pytest.mark.parametrize(("k", "block_size"), [(K, 32), (150, 64)])
def test_matmul_n_bits_is_taken_exactly(recipes, rng, zero_points, k, block_size):
    blocks = -(-k // block_size)
    constants = {
        "b": rng.integers(0, 256, (N, blocks, block_size // 2), np.uint8),
        "scales": normal(rng, (N, blocks), np.float32),
    }
    if zero_points == "floats":
        constants["zero_points"] = rng.integers(0, 60, (N, blocks)).astype(np.float32) / 4
        # ONNX Runtime's order of operations depends on the CPU. With short scales none rounds.
        constants["scales"] = constants["scales"].astype(np.float16).astype(np.float32)
    elif zero_points:
        constants["zero_points"] = rng.integers(0, 256, (N, -(-blocks // 2)), np.uint8)
    sizes = {"K": k, "N": N, "bits": 4, "block_size": block_size}
    node = helper.make_node(
        "MatMulNBits", ["x", *constants], ["y"], domain="com.microsoft", **sizes
    )
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy")
    tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "layer", *ends, tensors)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    (values,) = onnxruntime.InferenceSession(model).run(None, {"x": np.eye(k, dtype=np.float32)})
    assert_equal(np.asarray(recipes["from_matmul_n_bits"](k, **constants)), values)
