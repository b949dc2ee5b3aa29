"""libpysme and the structs of its headers, for ctypes."""

import ctypes as c

import threadpoolctl

import pysme  # noqa: F401

OK, NULL_POINTER, BAD_SIZE, BAD_TYPE, MISALIGNED, NO_MEMORY, CANCELLED, _, BAD_VALUE = range(9)
CANCEL = c.CFUNCTYPE(c.c_bool, c.c_void_p)
LIBRARY = c.CDLL(
    next(x["filepath"] for x in threadpoolctl.threadpool_info() if x["internal_api"] == "pysme")
)


class Matrix(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        *((name, c.c_int64) for name in ("row_stride", "column_stride", "batch_stride")),
        *((name, c.c_uint8) for name in ("type", "structure", "upper", "conjugate")),
    )


class Product(c.Structure):
    _fields_ = (
        *((name, c.c_int64) for name in ("m", "n", "k", "batch")),
        *((name, Matrix) for name in "abc"),
        *((name, c.c_double * 2) for name in ("alpha", "beta")),
        ("packed_b", c.c_void_p),
        ("allow_f16_sums", c.c_bool),
    )


class Options(c.Structure):
    _fields_ = (("threads", c.c_int64), ("cancel", CANCEL), ("context", c.c_void_p))


class Layer(c.Structure):
    _fields_ = (
        *((name, c.c_void_p) for name in ("bias", "residual")),
        *((name, c.c_uint8) for name in ("bias_type", "activation")),
    )


class Weights(c.Structure):
    _fields_ = (
        *((name, c.c_int64) for name in "kn"),
        ("b", Matrix),
        *((name, c.c_uint8) for name in ("storage", "type")),
        ("group_size", c.c_int64),
        *((name, Matrix) for name in ("scales", "zero_points")),
    )
