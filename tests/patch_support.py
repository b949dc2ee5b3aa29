"""Compares an expression, patched and unpatched."""

import warnings

import numpy as np

import pysme
from pysme import _core


def outcome(work):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            result = work()
        except Exception as error:
            result = error
    return result, [str(x.message) for x in said]


def assert_as_unpatched(expression, names, taken=True, tolerance=0):
    def work():
        return eval(expression, {"np": np, **names})

    expected, expected_warnings = outcome(work)
    with pysme.patch_numpy():
        calls = _core.calls()
        got, said = outcome(work)
        assert taken is None or (_core.calls() > calls) == taken, expression
    assert said == expected_warnings, expression
    if isinstance(expected, Exception):
        assert repr(got) == repr(expected), expression
        return
    for x, y in zip(*(z if isinstance(z, tuple) else [z] for z in (got, expected)), strict=True):
        assert (type(x), x.dtype.num, x.shape) == (type(y), y.dtype.num, y.shape), expression
        assert (x.flags.c_contiguous, x.flags.f_contiguous) == (
            y.flags.c_contiguous,
            y.flags.f_contiguous,
        ), expression
        assert "dot(" not in expression or x.flags.owndata == y.flags.owndata, expression
        np.testing.assert_allclose(x, y, tolerance, tolerance, err_msg=expression)
