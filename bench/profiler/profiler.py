"""Drives the emulated guest, and estimates a large product from slabs of it."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from bench.profiler import events, model, slabs
from bench.profiler.run import Plan, Run
from bench.profiler.timeline import Cost, Timeline, Turn
from bench.profiler.trace import Trace
from pysme._loops import dtype_named

ROOT = Path(__file__).parents[2]
#: A product of more outer products than this is estimated from slabs: twice as many, for ours.
BUDGET = 4.3e6


@dataclass(frozen=True)
class Traced:
    counts: dict[str, int]
    #: Of each task, and of each stretch between jobs.
    stretches: list[events.Events]
    #: The modelled time of a call that shared its work.
    shared_ns: float | None

    def nanoseconds(self, costs: model.Fitted) -> float:
        if self.shared_ns is not None:
            return self.shared_ns
        return sum(model.on_unit(x, costs) + model.on_core(x, costs) for x in self.stretches)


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
        return sum(w * x.nanoseconds(costs) for w, x in self.parts)

    def unit_share(self) -> float:
        """The share of the time for which a chip's one unit is busy."""
        stretches = [(w, x) for w, part in self.parts for x in part.stretches]
        return sum(w * model.on_unit(x, model.FITTED) for w, x in stretches) / self.nanoseconds()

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
        variables["PYSME_TUNING_FILE"] = str(folder / "none")
        guest = subprocess.Popen(
            [ROOT / "scripts/emulate", "m5max", "-m", "bench.profiler.guest"],
            env={**os.environ, **variables},
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._guest = self.enter_context(guest)
        self._traced: dict[Run, Traced] = {}
        return self

    def _ask(self, message: object) -> Any:
        assert self._guest.stdin and self._guest.stdout
        print(json.dumps(message), file=self._guest.stdin, flush=True)
        if not (answer := self._guest.stdout.readline()):
            raise RuntimeError(f"the emulated guest stopped on {message}")
        return json.loads(answer)

    def plan(self, run: Run) -> Plan:
        return Plan(*self._ask(asdict(replace(run, passes=0)))["plan"])

    def _trace(self, run: Run) -> Traced:
        if run in self._traced:
            return self._traced[run]
        counts, stretches, timeline = Counter[str](), [], Timeline(run.chip, run.placement)

        def latest() -> Cost:
            trace = Trace.read(self._prefix.with_suffix(".records"))
            counts.update(own := trace.counts())
            stretches.append(found := events.of(trace))
            on_unit, on_core = (x(found, model.FITTED) for x in (model.on_unit, model.on_core))
            return Cost(on_unit, on_core, own["bytes from memory"])

        def take(turn: Turn) -> tuple[Cost, bool]:
            goes_on = self._ask(turn)
            return latest(), goes_on

        answer = self._ask(asdict(run))
        while "job" in answer:
            timeline.work_alone(latest())
            workers, tasks, offers_units = answer["job"]
            timeline.share(workers, tasks, offers_units, take)
            answer = self._ask(None)
        timeline.work_alone(latest())
        shared_ns = timeline.now if len(stretches) > 1 else None
        return self._traced.setdefault(run, Traced(dict(counts), stretches, shared_ns))

    def profile(self, run: Run) -> Profile:
        m, n, k = run.shape
        is_plain = (
            run.routine == "matmul" and run.batch == 1 and run.dtype in ("float32", "float64")
        )
        padded = replace(run, shape=(max(m, 16), max(n, 16), k))
        size = (m * k + k * n + m * n) * run.batch * dtype_named(run.dtype).itemsize
        fits = size <= slabs.L2_BYTES
        warmed = replace(run, passes=2 if fits or run.is_ours else 1, is_cold=not fits)
        if run.routine in ("eigh", "eigvalsh", "svd", "nearest"):
            # They pass over their scratch memory so often that its first use does not count.
            warmed = replace(run, passes=1)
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
