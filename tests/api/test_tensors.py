"""Other libraries' tensors. The stand-ins act as PyTorch's do, which join if it is installed."""

import ctypes

import numpy as np
import pytest
from support import bfloat16

import pysme
from pysme import blas


class Tensor:
    """Offers its memory through DLPack alone."""

    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


class Tampered:
    """Exports what NumPy itself cannot: another type code, or no address."""

    def __init__(self, values, versioned=True, type_code=None, address=None, device=1):
        self.values, self.versioned, self.type_code = values, versioned, type_code
        self.address, self.device = address, device

    def __dlpack__(self, **options):
        if options and not self.versioned:
            raise TypeError("this exporter predates max_version")
        capsule = self.values.__dlpack__(**options)
        is_versioned = "versioned" in repr(capsule)
        tensor = 32 * is_versioned + ctypes.PYFUNCTYPE(
            ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
        )(("PyCapsule_GetPointer", ctypes.pythonapi))(
            capsule, b"dltensor_versioned" if is_versioned else b"dltensor"
        )
        ctypes.c_int32.from_address(tensor + 8).value = self.device
        if self.type_code is not None:
            ctypes.c_uint8.from_address(tensor + 20).value = self.type_code
        if self.address is not None:
            ctypes.c_size_t.from_address(tensor).value = self.address
        return capsule


class OnTheGpu(ctypes.c_float * 2 * 2):
    """As an array of MLX, whose capsule names Metal as its device although it is also a buffer."""

    def __dlpack__(self, **options):
        return Tampered(np.asarray(self), device=8).__dlpack__(**options)


class Negated(Tensor):
    """Its memory holds the negation of its values."""

    def __init__(self, values):
        super().__init__(-values)
        self.is_neg, self.resolve_neg = lambda: True, lambda: Tensor(values)


def torch_zeros():
    torch = pytest.importorskip("torch")
    x = torch.ones(2, 2, requires_grad=True)
    return torch.autograd.grad(x.sgn().sum(), x)[0]


def torch_negated(values):
    torch = pytest.importorskip("torch")
    return torch.from_numpy(-1j * values).conj().imag


writable = pytest.mark.skipif(
    not np.from_dlpack(np.ones(1)).flags.writeable, reason="this NumPy only reads through DLPack"
)
A, EYE = np.float32([[1, 2], [3, 4]]), np.eye(2, dtype="f")
READERS = {
    "left": lambda x: pysme.matmul(x, EYE),
    "right": lambda x: pysme.matmul(EYE, x),
    "by NumPy": lambda x: pysme.matmul(x, EYE.astype(object)),
    "packed": lambda x: EYE @ pysme.pack(x, dtype="f"),
    "gemm": lambda x: blas.gemm(1, x, EYE),
    "sgemm": lambda x: blas.sgemm(1, EYE, x),
    "as c": lambda x: blas.sgemm(0, EYE, EYE, 1, x),
    "as b": lambda x: blas.dtrsm(1, EYE, x),
}
WRITERS = {
    "out": lambda x: pysme.matmul(A, EYE, x),
    "out in a tuple": lambda x: pysme.matmul(A, EYE, out=(x,)),
    "overwrite_c": lambda x: blas.sgemm(1, A, EYE, 0, x, overwrite_c=1),
    "overwrite_b": lambda x: blas.strmm(1, EYE, x, overwrite_b=1),
}


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    "make",
    [
        Tensor,
        Negated,
        OnTheGpu.from_buffer_copy,
        torch_negated,
        lambda x: Tampered(x.astype(bfloat16).view(np.uint16), True, 4),
        lambda x: Tampered(x.astype(bfloat16).view(np.uint16), False, 4),
        lambda x: pytest.importorskip("torch").from_numpy(x).bfloat16(),
    ],
)
def test_every_entry_reads_a_tensors_true_values(make, read):
    result = READERS[read](make(A))
    assert type(result) is np.ndarray and result.tolist() == A.tolist()


def test_a_conjugated_tensor_is_read_so():
    z = pytest.importorskip("torch").from_numpy(A * 1j).conj()
    assert pysme.matmul(z, EYE).tolist() == blas.cgemm(1, z, EYE).tolist() == (A * -1j).tolist()


@pytest.mark.parametrize(
    "wrap", [pytest.param(Tensor, marks=writable), lambda x: x, lambda x: (x,)]
)
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_a_float32_out_keeps_a_residual_from_passing_through_16_bits(wrap, dtype):
    memory = np.array([[1000.25, 1e5]], "f" if wrap is Tensor else dtype)
    x, w = np.zeros((1, 3), "e"), np.zeros((3, 2), "e")
    pysme.linear(x, w, residual=memory, out=wrap(memory))
    assert memory.tolist() == [[1000.25, 1e5]]


def test_words_stay_words():
    assert pysme.matmul(Tensor(np.uint16([[2, 3]])), np.uint16([4, 5])).tolist() == [23]


@writable
@pytest.mark.parametrize("write", WRITERS)
def test_a_tensor_is_written_in_place(write):
    memory = A.copy() if write == "overwrite_b" else np.zeros((2, 2), "f")
    out = Tensor(memory)
    result = WRITERS[write](out)
    assert (memory == A).all() and (result is out or np.shares_memory(result, memory))


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("make", [Negated, torch_negated])
def test_writing_to_a_negated_tensor_is_refused(make, write):
    with pytest.raises(ValueError, match="resolve_neg"):
        WRITERS[write](make(A))


@pytest.mark.parametrize("use", READERS | WRITERS)
@pytest.mark.parametrize(
    ("make", "error", "advice"),
    [
        (lambda: Tampered(A.copy(), address=0), ValueError, "clone"),
        (torch_zeros, ValueError, "clone"),
        (lambda: Tampered(np.ones((2, 2), np.uint8), type_code=3), TypeError, "convert it first"),
    ],
)
def test_a_tensor_that_cannot_be_read_is_refused_with_advice(make, error, advice, use):
    with pytest.raises(error, match=advice):
        (READERS | WRITERS)[use](make())


def test_a_models_parameters_are_taken_as_weights():
    torch = pytest.importorskip("torch")
    layer, x = torch.nn.Linear(40, 20), torch.randn(3, 40)
    expected = torch.nn.functional.gelu(layer(x)).detach().numpy()
    for w in (layer.weight.T, pysme.pack(layer.weight.T)):
        got = pysme.linear(x, w, layer.bias, activation="gelu")
        np.testing.assert_allclose(got, expected, atol=1e-5)
    assert pysme.pack(layer.weight, storage="int8").shape == (20, 40)
