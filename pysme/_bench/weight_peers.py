"""Other libraries' products with narrow weights. Each joins if it is installed.

A maker is given weights, rows of x and a count of threads. It returns a function that multiplies
them, with a copy of the weights that is its own.
"""

import ctypes as c
import functools
import importlib.util
import shutil
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from pysme._bench.cases import Array

GROUP_SIZE = 32
Multiply: TypeAlias = Callable[[], Array]


@dataclass(frozen=True)
class Weights:
    """Each has a row for each output, as the peers want."""

    storage: str
    values: Array
    #: Signed. Every group of an output has the same scale, which any of the formats can express.
    codes: Array
    scale: float


Maker: TypeAlias = Callable[[Weights, Array, int], Multiply]


def _torch(w: Weights, x: Array, threads: int) -> Multiply:
    import torch

    rows, (n, k) = torch.from_numpy(x), w.codes.shape
    dtype = torch.float16 if w.storage == "float16" else torch.bfloat16
    operands: tuple[Any, ...]
    if w.storage == "int8":
        product = torch._weight_int8pack_mm
        operands = torch.from_numpy(w.codes.copy()), torch.full((n,), w.scale, dtype=dtype)
    elif w.storage == "int4":
        product = torch._weight_int4pack_mm_for_cpu
        codes = torch._convert_weight_to_int4pack_for_cpu(torch.from_numpy(w.codes + 8).int(), 1)
        factors = torch.tensor([w.scale, 0], dtype=dtype).repeat(k // GROUP_SIZE, n, 1)
        operands = codes, GROUP_SIZE, factors
    else:
        product, operands = torch.nn.functional.linear, (torch.from_numpy(w.values).to(dtype),)

    def multiply() -> Array:
        torch.set_num_threads(threads)
        return np.asarray(product(rows.to(dtype), *operands).float())

    return multiply


def _onnx_runtime(accuracy_level: int, w: Weights, x: Array, threads: int) -> Multiply:
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    (n, k), bits = w.codes.shape, int(w.storage[3])
    codes = (w.codes.astype(np.int16) + 2 ** (bits - 1)).astype(np.uint8)
    codes = codes if bits == 8 else codes[:, ::2] | codes[:, 1::2] << 4
    constants = {
        "w": codes.reshape(n, k // GROUP_SIZE, -1),
        "scales": np.full(n * k // GROUP_SIZE, w.scale, np.float32),
    }
    sizes = {"K": k, "N": n, "bits": bits, "block_size": GROUP_SIZE}
    node = helper.make_node(
        "MatMulNBits",
        ["x", *constants],
        ["y"],
        domain="com.microsoft",
        accuracy_level=accuracy_level,
        **sizes,
    )
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy")
    tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "layer", *ends, tensors)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Each copy of the weights has a pool of its own, which must not spin beside the next one's.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model, options)
    return lambda: session.run(None, {"x": x})[0]


class _Arena(c.Structure):
    _fields_ = (("size", c.c_size_t), ("buffer", c.c_void_p), ("no_alloc", c.c_bool))


def _ggml_path() -> Path | None:
    """llama.cpp's library, beside its programs."""
    program = shutil.which("llama-bench")
    folder = Path(program).resolve().parents[1] / "lib" if program else None
    return next(folder.glob("libggml-cpu.*"), None) if folder else None


def _ggml(w: Weights, x: Array, threads: int) -> Multiply:
    library = c.CDLL(str(_ggml_path()))

    def call(name: str, *arguments: Any) -> Any:
        function = getattr(library, f"ggml_{name}")
        function.restype = c.c_void_p
        return function(*(c.c_int64(a) if isinstance(a, int) else a for a in arguments))

    def placed(context: int, tensor: int, values: Array, kind: int) -> int:
        buffer = call("backend_alloc_ctx_tensors_from_buft", context, kind)
        call("backend_tensor_set", tensor, values.ctypes.data, 0, values.nbytes)
        return int(buffer)

    (n, k), ordinary = w.codes.shape, call("backend_cpu_buffer_type")
    code = {"float16": 1, "int4": 2, "int8": 8, "bfloat16": 30}[w.storage]
    blocks = np.empty(call("row_size", code, k) * n, np.uint8)
    call("quantize_chunk", code, w.values.ctypes.data, blocks.ctypes.data, 0, n, k, None)
    own, shared = (call("init", _Arena(1 << 20, None, True)) for _ in range(2))
    weights, rows = (
        call("new_tensor_2d", own, code, k, n),
        call("new_tensor_2d", shared, 0, k, len(x)),
    )
    result, graph = call("mul_mat", shared, weights, rows), call("new_graph", shared)
    call("build_forward_expand", graph, result)
    # As llama.cpp does, 4-bit weights go where they are repacked for the CPU.
    address = call(
        "backend_reg_get_proc_address", call("backend_cpu_reg"), b"ggml_backend_dev_get_extra_bufts"
    )
    extra = c.CFUNCTYPE(c.POINTER(c.c_void_p), c.c_void_p)(address)(None)[0]
    kind = extra if extra and w.storage == "int4" else ordinary
    buffers = placed(own, weights, blocks, kind), placed(shared, rows, x, ordinary)
    backend = call("backend_cpu_init")
    out = np.ctypeslib.as_array(c.cast(call("get_data", result), c.POINTER(c.c_float)), (len(x), n))

    call("backend_cpu_set_n_threads", backend, threads)

    def multiply() -> Array:
        call("backend_graph_compute", backend, graph)
        return out

    for buffer in buffers:
        weakref.finalize(multiply, call, "backend_buffer_free", buffer)
    return multiply


def installed(storage: str) -> Iterator[tuple[str, Maker]]:
    """Each name says to what the peer rounds x."""
    is_quantised = storage.startswith("int")
    if _ggml_path():
        yield f"ggml, {'int8' if is_quantised else storage} x", _ggml
    if is_quantised and all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        yield "ONNX Runtime, int8 x", functools.partial(_onnx_runtime, 4)
        yield "ONNX Runtime, float32 x", functools.partial(_onnx_runtime, 0)
    if importlib.util.find_spec("torch"):
        yield f"PyTorch, {'float16' if storage == 'float16' else 'bfloat16'} x", _torch
