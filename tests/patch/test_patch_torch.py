"""PyTorch's products under the patch. They are tested wherever it is installed."""

import importlib.util
import itertools

import numpy as np
import pytest
from support import configured, is_taken, run_python

import pysme

torch = pytest.importorskip("torch")
functional = torch.nn.functional
FLOATS = [torch.bfloat16, torch.float16, torch.float32, torch.float64]


def whole(dtype, *shape):
    """So small that every sum is exact, in any dtype."""
    return (torch.rand(shape) < 0.2).to(dtype)


def every_product(dtype):
    torch.manual_seed(0)
    a, b, c, row = (whole(dtype, *x) for x in ((70, 90), (90, 50), (70, 50), (50,)))
    left, right = whole(dtype, 3, 70, 90), whole(dtype, 3, 50, 90).mT
    wide = torch.zeros(70, 100, dtype=dtype)
    return [
        *(a @ b, a[::2] @ b[:, 1:], b.T @ a.T, a @ b[:, 0], a[0] @ b, left @ b, left @ right),
        *(functional.linear(left, b.T, row), torch.addmm(c, a, b), torch.addmm(c[:, :1], a, b)),
        *(torch.addmm(c, a, b, beta=2, alpha=3), c.clone().addmm_(a, b), torch.addmm(row[0], a, b)),
        *(torch.baddbmm(c, left, right), torch.baddbmm(c, left, right, beta=0, alpha=2)),
        *(torch.addmv(c[:, 0], a, b[:, 1]), a[:1].expand(70, 90) @ b, a[:, :0] @ b[:0]),
        torch.mm(a, b, out=torch.empty(0, dtype=dtype)),
        torch.mm(a, b, out=torch.empty(50, 70, dtype=dtype).T),
        (torch.mm(a, b, out=wide[:, ::2]), wide)[1],
        torch.bmm(left, right, out=torch.empty(70, 3, 50, dtype=dtype).transpose(0, 1)),
    ]


@pytest.mark.parametrize("mode", "01")
@pytest.mark.parametrize("dtype", [*FLOATS, torch.complex64, torch.uint8, torch.int16, torch.int64])
def test_every_form_gives_pytorchs_result(blocks, dtype, mode):
    expected, found = every_product(dtype), []
    with configured(PYSME_REPRODUCIBLE=mode), pysme.patch_numpy():
        was_taken = is_taken(lambda: found.extend(every_product(dtype)))
    assert was_taken or (mode == "0" and dtype not in (torch.float16, torch.int64))
    for number, (x, y) in enumerate(zip(found, expected, strict=True)):
        assert torch.equal(x, y) and x.stride() == y.stride(), number
    assert not is_taken(lambda: every_product(dtype))


def test_gradients_modes_and_autocast():
    def results():
        torch.manual_seed(0)
        x, w = whole(torch.float16, 40, 64).requires_grad_(), whole(torch.float16, 32, 64)
        (y := functional.linear(x, w.requires_grad_(), w[:, 0].detach())).square().sum().backward()
        with torch.inference_mode():
            inferred = x @ w.T
        with torch.autocast("cpu", torch.float16):
            cast = x.float() @ w.float().T
        mapped = torch.vmap(lambda row: w @ row)(x)
        return [y, x.grad, w.grad, inferred, cast, mapped, torch._neg_view(x) @ w.T]

    expected, found = results(), []
    with pysme.patch_numpy():
        assert is_taken(lambda: found.extend(results()))
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            whole(torch.float16, 40, 64) @ whole(torch.float16, 40, 64)
    for x, y in zip(found, expected, strict=True):
        assert torch.equal(x, y) and (x.dtype, x.requires_grad) == (y.dtype, y.requires_grad)


@pytest.mark.host
@pytest.mark.parametrize("door", ["operators", "loops"])
def test_a_later_import_is_reached_without_a_warning_and_keeps_to_its_threads(door):
    run_python(
        f"""
        import os, sys, warnings, pysme
        from pysme._patch import doors, torch as door
        warnings.simplefilter("error")
        if {door!r} == "loops":
            # As on a Mac.
            door.OPERATORS[:] = ["none"] * 5
        pysme.patch_numpy()
        assert "torch" not in sys.modules
        import torch
        torch.backends.mkldnn.enabled = False
        threads = lambda: len(os.listdir("/proc/self/task")) if os.path.exists("/proc") else 0
        a, before = (torch.rand(600, 600) < 0.1).int(), threads()
        expected = (a.float() @ a.float()).int()
        def is_taken():
            calls = pysme._core.calls()
            assert torch.equal(a @ a, expected)
            return pysme._core.calls() > calls
        torch.set_num_threads(1)
        assert is_taken() and threads() == before and not doors.left_alone, doors.left_alone
        torch.set_num_threads(3)
        assert is_taken()
        pysme.unpatch_numpy()
        assert not is_taken()
        """,
        ATEN_CPU_CAPABILITY="default",
        _PYSME_CPUS="4",
    )


@pytest.mark.slow
def test_a_compiled_function_is_reached():
    code = """
        import pysme, torch
        a, b = ((torch.rand(90, 90) < 0.2).half() for _ in "ab")
        expected, compiled = (a @ b).relu() + 1, torch.compile(lambda x, y: (x @ y).relu() + 1)
        with pysme.patch_numpy():
            compiled(a, b)
            calls = pysme._core.calls()
            assert torch.equal(compiled(a, b), expected) and pysme._core.calls() > calls
    """
    run_python(code)


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("expecttest"), reason="PyTorch's tests need it")
@pytest.mark.filterwarnings("ignore")
def test_pytorchs_own_samples_of_these_operators():
    from torch.testing._internal.common_methods_invocations import op_db

    names = {
        "mm",
        "addmm",
        "addmv",
        "mv",
        "bmm",
        "baddbmm",
        "addbmm",
        "matmul",
        "nn.functional.linear",
    }
    count = 0
    for op in (x for x in op_db if x.name in names):
        for dtype in op.supported_dtypes("cpu"):
            samples = list(op.sample_inputs("cpu", dtype))
            samples += [x.noncontiguous() for x in samples]
            expected = [op(x.input, *x.args, **x.kwargs) for x in samples]
            # In this mode even the smallest are taken.
            with configured(PYSME_REPRODUCIBLE="1"), pysme.patch_numpy():
                found = [op(x.input, *x.args, **x.kwargs) for x in samples]
            for x, y in zip(found, expected, strict=True):
                is_exact = not (dtype.is_floating_point or dtype.is_complex) or not y.numel()
                size = 0 if is_exact else y.abs().nan_to_num().max().item() + 81
                slack = 0 if is_exact else 4 * torch.finfo(dtype).eps * size
                torch.testing.assert_close(x, y, rtol=0, atol=slack, equal_nan=True)
            count += len(found)
    assert count > 1000


@pytest.mark.parametrize(("dtype", "is_strided"), list(itertools.product(FLOATS, [False, True])))
def test_a_layer_takes_plain_tensors_without_python(monkeypatch, dtype, is_strided):
    x, w, bias = whole(dtype, 6, 40)[:: 1 + is_strided], whole(dtype, 30, 40).T, whole(dtype, 30)
    expected = (x.double() @ w.double() + bias.double()).numpy()
    if hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        monkeypatch.setattr(torch.Tensor, "__dlpack__", None)
    assert np.array_equal(pysme.linear(x, w, bias=bias), expected)
