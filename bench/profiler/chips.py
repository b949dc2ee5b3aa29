"""Apple's chips, for the emulator to stand in for and for the profiler to model.

The counts and the units' speeds are published: github.com/tzakharko/m4-sme-exploration, and for the
M5 Max a single public report. The speeds of the slower cores are assumed.
"""

from typing import NamedTuple


class Level(NamedTuple):
    name: str
    clusters: int
    #: In each cluster.
    cores: int
    #: Over those of the fastest level.
    unit_speed: float = 1
    core_speed: float = 1


def _efficiency(cores: int) -> Level:
    return Level("Efficiency", 1, cores, unit_speed=0.18, core_speed=0.35)


#: Fastest level first.
CHIPS = {
    "m4": [Level("Performance", 1, 4), _efficiency(6)],
    "m4pro": [Level("Performance", 2, 5), _efficiency(4)],
    "m4max": [Level("Performance", 2, 6), _efficiency(4)],
    "m5max": [Level("Super", 1, 6), Level("Performance", 2, 6, unit_speed=0.33, core_speed=0.7)],
}


def clusters(chip: str) -> list[Level]:
    return [level for level in CHIPS[chip] for _ in range(level.clusters)]


def fast_cores(chip: str) -> int:
    return sum(x.cores for x in clusters(chip) if x.name != "Efficiency")


def spread(chip: str) -> str:
    """The cluster of each thread, if they take the clusters in turn and the slow ones last."""
    places = [
        (level.name == "Efficiency", core, index)
        for index, level in enumerate(clusters(chip))
        for core in range(level.cores)
    ]
    return "".join(str(index) for *_, index in sorted(places))


def sysctl(chip: str) -> str:
    """Its keys, as _PYSME_SYSCTL takes them."""
    keys: dict[str, object] = {
        "activecpu": sum(x.cores for x in clusters(chip)),
        "nperflevels": len(CHIPS[chip]),
        "perflevel0.l1dcachesize": 128 << 10,
        "perflevel0.l2cachesize": 16 << 20,
    }
    for index, level in enumerate(CHIPS[chip]):
        keys[f"perflevel{index}.name"] = level.name
        keys[f"perflevel{index}.physicalcpu"] = level.clusters * level.cores
        keys[f"perflevel{index}.cpusperl2"] = level.cores
    return " ".join(f"hw.{key}={value}" for key, value in keys.items())
