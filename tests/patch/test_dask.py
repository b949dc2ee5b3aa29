"""Runs the Dask recipe of the docs, as it stands there."""

import re
import subprocess
import sys

import pytest
from support import ROOT

pytestmark = pytest.mark.host

CHECKS = """
    import os
    np.testing.assert_allclose(product, a.compute() @ b.compute(), rtol=1e-4)
    found = client.run(lambda: (os.getpid(), pysme._core.calls(), pysme.get_num_threads()))
    pids, calls, threads = zip(*found.values())
    assert len({*pids, os.getpid()}) == 3 and min(calls) > 0 and threads == (1, 1), found
    assert sum(calls) >= a.numblocks[0] * a.numblocks[1] * b.numblocks[1], found
    client.shutdown()
"""


def test_every_worker_multiplies_on_pysme(tmp_path):
    recipe = re.search(
        r"## Worker.*?```python\n(.*?)```", (ROOT / "docs/existing-code.md").read_text(), re.S
    )[1]
    (tmp_path / "recipe.py").write_text(recipe + CHECKS)
    done = subprocess.run(
        [sys.executable, "recipe.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
