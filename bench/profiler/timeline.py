"""Follows the threads of a call in modelled time.

The emulator's own threads would claim tasks by its speeds, which are not an M4's. So the guest runs
one task at a time, for whichever worker would be free next, and the task's trace says for how long.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from bench.profiler import chips, model

# Assumed.
#: For handing a job to spinning workers and waiting for them.
SHARING_NS = 1000
#: A worker that has been idle for the first of these times is asleep, and takes the second to wake.
SPIN_NS, WAKING_NS = 60_000, 20_000

#: As pysme_private.h numbers them.
CORE, SLOW_UNIT, FAST_UNIT, EFFICIENCY_CORE = range(4)


class Cost(NamedTuple):
    """Of some work that has a cluster of the fastest kind to itself."""

    unit_ns: float
    core_ns: float
    memory_bytes: float


class Turn(NamedTuple):
    task: int
    worker: int
    place: int
    cluster: int


@dataclass
class _Running:
    cluster: int
    cost: Cost
    task: int = 0
    has_seat: bool = False
    goes_on: bool = True
    share_left: float = 1


class Timeline:
    def __init__(self, chip: str, placement: str) -> None:
        self.now = 0.0
        self._levels = chips.clusters(chip)
        self.clusters = [int(digit) for digit in placement or chips.spread(chip)]
        self._idle_since: dict[int, float] = {}

    def _on(self, cluster: int, cost: Cost) -> Cost:
        level = self._levels[cluster]
        return Cost(cost.unit_ns / level.unit_speed, cost.core_ns / level.core_speed, cost[2])

    def work_alone(self, cost: Cost) -> None:
        self.now += sum(self._on(self.clusters[0], cost)[:2])

    def share(
        self, workers: int, tasks: int, offers_units: bool, run: Callable[[Turn], tuple[Cost, bool]]
    ) -> None:
        """One job of the pool. ``run`` also says whether the worker goes on."""
        running = {}
        for worker in range(workers):
            is_asleep = worker > 0 and self.now - self._idle_since.get(worker, self.now) > SPIN_NS
            wait = WAKING_NS if is_asleep else SHARING_NS / 2 * (worker > 0)
            running[worker] = _Running(self.clusters[worker], Cost(0, wait + 1, 0))
        task, has_joined = 0, set[int]()
        # The caller does not wait for a worker that has not joined yet.
        while not has_joined or running.keys() & has_joined:
            worker = self._finish_one(running)
            has_joined.add(worker)
            done = running.pop(worker)
            self._idle_since[worker] = self.now
            # As in the pool, a worker that is far slower than the others leaves them the rest.
            is_late = worker > 0 and done.task > 0 and task - done.task > tasks - task + workers
            if not done.goes_on or task == tasks or is_late:
                continue
            is_free = not any(x.has_seat and x.cluster == done.cluster for x in running.values())
            has_seat = offers_units and task > 0 and is_free
            level = self._levels[done.cluster]
            unit = FAST_UNIT if level.unit_speed == 1 else SLOW_UNIT
            core = EFFICIENCY_CORE if level.name == "Efficiency" else CORE
            cost, goes_on = run(Turn(task, worker, unit if has_seat else core, done.cluster))
            running[worker] = _Running(
                done.cluster, self._on(done.cluster, cost), task, has_seat, goes_on
            )
            task += 1
        self.now += SHARING_NS / 2

    def _finish_one(self, running: dict[int, _Running]) -> int:
        by_cluster = defaultdict(list)
        for worker, x in running.items():
            by_cluster[x.cluster].append(worker)
        times: dict[int, float] = {}
        for workers in by_cluster.values():
            times |= zip(workers, _side_by_side([running[x].cost for x in workers]), strict=True)
        first = min(running, key=lambda x: times[x] * running[x].share_left)
        step = times[first] * running[first].share_left
        self.now += step
        for worker, x in running.items():
            x.share_left = max(x.share_left - step / times[worker], 0)
        return first


def _side_by_side(costs: list[Cost]) -> list[float]:
    """The times of tasks that share one cluster's unit and its way to memory."""
    wait = 1.0
    while sum(x.unit_ns / (x.core_ns + wait * x.unit_ns) for x in costs) > 1:
        wait *= 1.005
    times = [x.core_ns + wait * x.unit_ns for x in costs]
    demand = sum(x.memory_bytes / time for x, time in zip(costs, times, strict=True))
    return [time * max(demand / model.MEMORY, 1) for time in times] if len(costs) > 1 else times
