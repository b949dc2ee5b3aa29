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

from bench.profiler import events, model, slabs
from bench.profiler.run import Plan, Run
from bench.profiler.trace import Trace
from pysme._bench.suite import dtype_named

ROOT = Path(__file__).parents[2]
#: A product of more outer products than this is estimated from slabs: twice as many, for ours.
BUDGET = 4.3e6
#: The fast ones of an M4 Pro, for which the engine is chosen.
UNITS, CORES = 2, 10


@dataclass(frozen=True)
class Traced:
    counts: dict[str, int]
    threads: list[events.Events]


@dataclass(frozen=True)
class Profile:
    run: Run
    #: The whole product, or slabs of it, each with its weight.
    parts: list[tuple[float, Traced]]

    @property
    def from_slabs(self) -> bool:
        return [weight for weight, _ in self.parts] != [1]

    @property
    def totals(self) -> dict[str, float]:
        names = self.parts[0][1].counts
        return {name: sum(weight * x.counts[name] for weight, x in self.parts) for name in names}

    @property
    def overhead(self) -> float:
        return self.totals["other unit instructions"] / self.totals["outer products"]

    @property
    def use(self) -> float:
        return self.run.outer_products_needed / self.totals["outer products"]

    def nanoseconds(self, costs: model.Fitted = model.FITTED) -> float:
        return sum(w * model.nanoseconds(x.threads, self.run.apart, costs) for w, x in self.parts)

    def gflops(self, costs: model.Fitted = model.FITTED) -> float:
        return 2 * self.run.multiply_adds / self.nanoseconds(costs)


class Profiler(ExitStack):
    def __enter__(self) -> Self:
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        plugin, self._prefix = folder / "plugin.so", folder / "trace"
        compiler = [sys.executable, "-m", "ziglang", "cc", "-std=gnu23", "-O2", "-Wall", "-Werror"]
        source = Path(__file__).parent / "plugin/plugin.c"
        subprocess.run([*compiler, "-shared", "-fPIC", source, "-o", plugin], check=True)
        variables = {"QEMU_PLUGIN": f"{plugin},trace={self._prefix}", "OPENBLAS_NUM_THREADS": "1"}
        # Emulated time must not decide whether workers join in, or how long they spin.
        variables["_PYSME_TUNING"] = f"brief_ns=0,spin_ns=1,{os.environ.get('_PYSME_TUNING', '')}"
        variables |= {"PYSME_SME_UNITS": str(UNITS), "_PYSME_CPUS": str(CORES)}
        guest = subprocess.Popen(
            [ROOT / "scripts/emulate", "m5", "-m", "bench.profiler.guest"],
            env={**os.environ, **variables},
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._guest = self.enter_context(guest)
        self._traced: dict[Run, Traced] = {}
        return self

    def _send(self, run: Run) -> Plan:
        assert self._guest.stdin and self._guest.stdout
        print(json.dumps(asdict(run)), file=self._guest.stdin, flush=True)
        if not (answer := self._guest.stdout.readline()):
            raise RuntimeError(f"the emulated guest stopped on {run}")
        return Plan(*json.loads(answer))

    def plan(self, run: Run) -> Plan:
        return self._send(replace(run, passes=0))

    def _trace(self, run: Run) -> Traced:
        if run not in self._traced:
            self._send(run)
            files = sorted(self._prefix.parent.glob("trace.?"))
            traces = [x for x in map(Trace.read, files) if x.core_instructions.any()]
            counts = [trace.counts() for trace in traces]
            totals = {name: sum(x[name] for x in counts) for name in counts[0]}
            self._traced[run] = Traced(totals, [events.of(trace) for trace in traces])
        return self._traced[run]

    def profile(self, run: Run) -> Profile:
        m, n, k = run.shape
        is_plain = (
            run.routine == "matmul" and run.batch == 1 and run.dtype in ("float32", "float64")
        )
        padded = replace(run, shape=(max(m, 16), max(n, 16), k))
        size = (m * k + k * n + m * n) * run.batch * dtype_named(run.dtype).itemsize
        fits = size <= slabs.L2_BYTES
        warmed = replace(run, passes=2 if fits or run.is_ours else 1, is_cold=not fits)
        if (
            not is_plain
            or run.storage
            or run.threads > 1
            or padded.outer_products_needed <= BUDGET * (2 if run.is_ours else 1)
        ):
            weights = {warmed: 1.0}
        elif run.is_ours:
            weights = slabs.of_blocks(warmed, self.plan(run).blocks)
        else:
            weights = slabs.of_peer(run)
        return Profile(run, [(weight, self._trace(part)) for part, weight in weights.items()])
