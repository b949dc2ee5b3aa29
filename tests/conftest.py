import os
import zlib

if "_PYSME_PROFILE" in os.environ:
    # The emulated OpenBLAS is a reference here, and its own SME kernels raise false warnings and
    # get ssyrk wrong under QEMU. This must come before NumPy is imported.
    os.environ["OPENBLAS_CORETYPE"] = "NEOVERSEN1"

# Or its idle workers would spin on the cores that the next test needs.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
# Or on a Mac the patch would leave most of its tests' work to Accelerate.
os.environ["_PYSME_ORIGINAL_BLAS"] = "other"
# The tests choose their own counts of threads, and their own mode.
os.environ.pop("OMP_NUM_THREADS", None)
os.environ.pop("PYSME_REPRODUCIBLE", None)
os.environ["PYSME_TUNING_FILE"] = os.path.join(os.devnull, "none")

import numpy as np
import pytest
from support import EMULATED, IS_PARTIAL, ON_THE_UNIT, PROFILE, configured, small_blocks, tuning

import pysme

EXTENSIONS = {
    "avx512": ["avx512_vnni", "avx512_bf16"],
    "avx2": ["avx_vnni"],
    "neon": ["dotprod", "fast_bfdot", "fp16"],
}


# These import packages that only the host has.
collect_ignore = EMULATED * [
    *("platforms/test_machine_code.py", "platforms/test_macos.py", "tools/test_profiler.py"),
    *("patch/test_dask.py", "patch/test_patch_suites.py", "weights/test_weight_formats.py"),
]


def backends():
    """Each backend, with and without its extensions. The emulation profiles share these out."""
    info = pysme.info()
    count = {None: None, "m4pro": 2}.get(PROFILE, 1)
    for name in info["backends"][:count]:
        yield name
        if PROFILE in (None, "neon") and set(EXTENSIONS.get(name, [])) & set(info["features"]):
            yield f"{name}-bare"


def as_parameters(names):
    """`make test` leaves to `make test-all` the backends that few machines would choose."""
    rare = {"portable", *["neon"] * (PROFILE == "m4pro")} - {pysme.info()["backends"][0]}
    return [pytest.param(x, marks=[pytest.mark.slow] * (x in rare)) for x in names]


def pytest_addoption(parser):
    parser.addoption("--cases", type=int, help="random cases for each property test and backend")
    parser.addoption("--seed", type=int, default=0, help="varies the random cases")


def pytest_collection_modifyitems(config, items):
    if EMULATED:
        items[:] = [item for item in items if not item.get_closest_marker("host")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except TypeError as error:
        if IS_PARTIAL and "no kernel takes" in str(error):
            pytest.skip("this build lacks a type")
        raise


def use_backend(name):
    hidden = EXTENSIONS[name.removesuffix("-bare")] if name.endswith("-bare") else []
    return configured(
        PYSME_BACKEND=name.removesuffix("-bare"),
        _PYSME_HIDE=",".join(hidden),
        _PYSME_TUNING=tuning(**ON_THE_UNIT),
    )


@pytest.fixture(params=as_parameters(x for x in backends() if not x.endswith("-bare")))
def backend(request):
    with use_backend(request.param):
        yield request.param


@pytest.fixture(params=as_parameters(backends()))
def variant(request):
    """A backend, for tests that also need the paths without its optional instructions."""
    with use_backend(request.param):
        yield request.param


@pytest.fixture(params=["real-blocks", "small-blocks"])
def blocks(request):
    """List it after `backend` or `variant`."""
    with small_blocks() if request.param == "small-blocks" else configured():
        yield request.param


@pytest.fixture
def rng(request):
    return np.random.default_rng(
        [request.config.option.seed, zlib.crc32(request.node.name.encode())]
    )


@pytest.fixture
def cases(request):
    return request.config.option.cases or (60 if EMULATED else 400)
