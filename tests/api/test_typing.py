"""What a user's type checker makes of pysme."""

import subprocess
import sys

import pytest
from support import ROOT

PROGRAM = """
import numpy as np, pysme
a = np.eye(2)
pysme.pack(a, storage="int4"), pysme.pack(a, storage=np.float16), pysme.matmul(a, a, order="F")
pysme.pack(a, storage="int3")  # refused
pysme.matmul(a, a, thread=2)  # refused
pysme.explain(a, a, thread=2)  # refused
pysme.linear(a, a, activation="tanh")  # refused
one: str = pysme.matmul(a, a)  # refused
two: str = pysme.linear(a, a, out=a)  # refused
three: str = pysme.linalg.qr(a).Q  # refused
"""


@pytest.mark.host
def test_mistakes_are_refused_and_results_have_types():
    pytest.importorskip("mypy")
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--config-file=",
        "--follow-imports=silent",
        "-c",
        PROGRAM,
    ]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    lines = {int(x.split(":")[1]) for x in said.splitlines() if ": error:" in x}
    assert lines == {i for i, x in enumerate(PROGRAM.splitlines(), 1) if "refused" in x}, said
