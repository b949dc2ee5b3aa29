"""Drives the emulated guest, and estimates a large product from slabs of it."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

from bench.profiler import model
from bench.profiler.run import Run, Shape
from bench.profiler.trace import Trace
from pysme._bench.suite import dtype_named

ROOT = Path(__file__).parents[2]
#: A product of more outer products than this is estimated from slabs.
BUDGET = 4.3e6
L2_BYTES = 16 << 20


@dataclass(frozen=True)
class Profile:
    run: Run
    #: The trace's counts and the model's "nanoseconds"; scaled up, if they come from slabs.
    totals: dict[str, float]
    from_slabs: bool = False

    @property
    def overhead(self) -> float:
        return self.totals["other unit instructions"] / self.totals["outer products"]

    @property
    def use(self) -> float:
        return self.run.outer_products_needed / self.totals["outer products"]

    @property
    def modelled_gflops(self) -> float:
        return 2 * self.run.multiply_adds / self.totals["nanoseconds"]


class Profiler(ExitStack):
    def __enter__(self) -> Self:
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        plugin, self._trace = folder / "plugin.so", folder / "trace"
        compiler = [sys.executable, "-m", "ziglang", "cc", "-std=gnu23", "-O2", "-Wall", "-Werror"]
        source = Path(__file__).with_name("plugin.c")
        subprocess.run([*compiler, "-shared", "-fPIC", source, "-o", plugin], check=True)
        variables = {"QEMU_PLUGIN": f"{plugin},trace={self._trace}", "OPENBLAS_NUM_THREADS": "1"}
        # Emulated time must not decide whether workers join in, or how long they spin.
        variables["_PYSME_TUNING"] = f"brief_macs=1,spin_ns=1,{os.environ.get('_PYSME_TUNING', '')}"
        guest = subprocess.Popen(
            [ROOT / "scripts/emulate", "m5", "-m", "bench.profiler.guest"],
            env={**os.environ, **variables},
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._guest = self.enter_context(guest)
        self._traced: dict[Run, dict[str, float]] = {}
        return self

    def _send(self, run: Run) -> Shape:
        assert self._guest.stdin and self._guest.stdout
        print(json.dumps(asdict(run)), file=self._guest.stdin, flush=True)
        if not (answer := self._guest.stdout.readline()):
            raise RuntimeError(f"the emulated guest stopped on {run}")
        mc, nc, kc = json.loads(answer)
        return mc, nc, kc

    def _totals(self, run: Run) -> dict[str, float]:
        if run not in self._traced:
            self._send(run)
            files = sorted(self._trace.parent.glob("trace.*"))
            traces = [Trace.read(path) for path in files if path.stat().st_size]
            counts = [trace.counts() for trace in traces]
            totals: dict[str, float] = {name: sum(x[name] for x in counts) for name in counts[0]}
            self._traced[run] = {**totals, "nanoseconds": model.nanoseconds(traces, run.apart)}
        return self._traced[run]

    def profile(self, run: Run) -> Profile:
        m, n, k = run.shape
        itemsize = dtype_named(run.dtype).itemsize
        is_plain = (
            run.routine == "matmul" and run.batch == 1 and run.dtype in ("float32", "float64")
        )
        padded = replace(run, shape=(max(m, 16), max(n, 16), k))
        if not is_plain or run.threads > 1 or padded.outer_products_needed <= BUDGET:
            fits = (m * k + k * n + m * n) * run.batch * itemsize <= L2_BYTES / 2
            return Profile(run, self._totals(replace(run, passes=2 if fits else 1)))

        # Two slabs differ along the loop over which packing is spread, and a line through them
        # gives its whole length. The other two loops repeat, and are scaled.
        if run.target == "pysme":
            mc, nc, kc = self._send(replace(run, passes=0))
            # If one block spans the columns, the blocks follow each other along k instead.
            axis = 1 if nc < n else 2
            small, large = (mc, nc, kc), (mc, min(2 * nc, n), kc if nc < n else min(2 * kc, k))
        else:
            # These read B in place, so their slab keeps enough of it to overflow L2.
            depth = min(k, -(-int(1.5 * L2_BYTES) // (n * itemsize * 3072)) * 3072)
            width = min(n, -(-int(1.5 * L2_BYTES) // (depth * itemsize * 2048)) * 2048)
            rows = min(m, 128 // itemsize)
            axis, small, large = 0, (rows, width, depth), (min(2 * rows, m), width, depth)
            run_of_slabs = replace(run, shape=(large[0], n, k))
        whole = run if run.target == "pysme" else run_of_slabs
        first, second = (self._totals(replace(whole, slab=slab)) for slab in (small, large))
        beyond = (run.shape[axis] - small[axis]) / max(large[axis] - small[axis], 1)
        repeats = m * n * k / (small[0] * small[1] * small[2]) * small[axis] / run.shape[axis]
        totals = {name: (x + (second[name] - x) * beyond) * repeats for name, x in first.items()}
        return Profile(run, totals, from_slabs=True)
