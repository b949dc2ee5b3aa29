"""The file in which ``pysme tune`` keeps what it has measured, and putting that to use."""

import json
import os
import platform
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import platformdirs

from pysme import _core

#: The kinds of call of the patch, in the order of worth.h.
KINDS = ("products", "products with a vector", "factorisations", "QR", "decompositions")
CROSSOVERS = [f"{numbers} {kind}" for kind in KINDS for numbers in ("real", "complex")]
#: A crossover that no call reaches.
NEVER = 2**62

#: The costs that each engine's estimates are made of.
RATES = {
    "cores": (
        *("latency_slots", "gather_slots", "fetch_slots", "chore_percent"),
        *("shuffle_slots", "move_slots", "tile_slots"),
    ),
    "units": (
        *("unit_outer_ps", "unit_move_ps", "unit_tiles_ps", "unit_shuffle_ps"),
        *("unit_gemv_ps", "unit_gemv_row_ps", "unit_gemv_dot_ps", "unit_call_ns"),
    ),
}
#: How cores pack and prefetch, which differs between their designers.
HABITS = (
    *("a_in_place_tiles", "small_b_rows", "in_place_b_rows", "late_packing_rows"),
    *("row_by_row_bytes", "far_bytes", "far_shallow_bytes", "far_stack_bytes", "b_lead_bytes"),
    *("unaided_rows", "prefetched_depth_percent", "stream_bytes", "stream_depth"),
    "lone_stream_depth",
)
_DIVISORS = ("slot_ps", "unit_outer_ps", "worker_ns", "unit_worker_ns", "threads", "units")
#: The values that a file may hold. None of them can make a result wrong.
RANGES = {
    **dict.fromkeys(HABITS, range(2**40 + 1)),
    **dict.fromkeys((*RATES["cores"], *RATES["units"]), range(10**7)),
    **dict.fromkeys(_DIVISORS, range(1, 10**7)),
}


def _origin() -> dict[str, str]:
    """What the measurements depend on. It does not follow a process's affinity or quota."""
    found = json.loads(_core.describe())
    caches = " ".join(f"{name}={size >> 10}K" for name, size in found["caches"].items())
    parts = [platform.machine(), f"{os.cpu_count()} CPUs", caches, " ".join(found["features"])]
    return {"pysme": _core.version(), "NumPy": np.__version__, "machine": ", ".join(parts)}


@dataclass(frozen=True)
class Tuning:
    """Only what differs from the defaults."""

    backend: str = ""
    numbers: dict[str, int] = field(default_factory=dict)
    #: The multiply-adds from which the patch takes each kind of call.
    crossovers: dict[str, int] = field(default_factory=dict)

    def apply(self) -> None:
        """Also reads the environment again. No other call may be running."""
        _core.adopt_tuning(self.backend, ",".join(f"{x}={y}" for x, y in self.numbers.items()))
        self.apply_crossovers()

    def apply_crossovers(self) -> None:
        for place, name in enumerate(CROSSOVERS):
            _core.set_crossover(place // 2, bool(place % 2), self.crossovers.get(name, 0))

    def save(self) -> None:
        """A reader never sees half of a file."""
        target = path()
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, target.name)
            draft.write_text(json.dumps({"made for": _origin(), **asdict(self)}, indent=2) + "\n")
            draft.replace(target)


def path() -> Path:
    given = os.environ.get("PYSME_TUNING_FILE")
    return Path(given) if given else platformdirs.user_config_path("pysme") / "tuning.json"


def _read(content: bytes) -> Tuning | str:
    """A string says what is wrong with it."""
    try:
        found = json.loads(content)
        origin = found.pop("made for")
        for name, own in _origin().items():
            if origin[name] != own:
                return f"it was made for another {name if name == 'machine' else f'{name} version'}"
        tuning = Tuning(**found)
        allowed = dict.fromkeys(CROSSOVERS, range(1, NEVER + 1))
        is_sound = isinstance(tuning.backend, str) and all(
            type(value) is int and value in ranges[name]
            for values, ranges in ((tuning.numbers, RANGES), (tuning.crossovers, allowed))
            for name, value in values.items()
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        is_sound = False
    return tuning if is_sound else "it is damaged"


def _ignore(reason: str) -> str:
    line = f"pysme: ignoring {path()}, since {reason}. Run `pysme tune`, or `pysme tune --reset`."
    # Worker processes inherit the variable, and so do not say it again.
    if os.environ.get("_PYSME_HAS_SAID") != line and sys.stderr:
        os.environ["_PYSME_HAS_SAID"] = line
        print(line, file=sys.stderr)
    return f"the defaults; {path()} is ignored, since {reason}"


def load() -> tuple[Path | None, str]:
    """Applies the file if it suits. Returns it if so, and what `pysme info` is to say."""
    try:
        found = _read(path().read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None, "the defaults; `pysme tune` fits them to this machine"
    except OSError as error:
        found = f"it cannot be read ({error.strerror})"
    if isinstance(found, str):
        return None, _ignore(found)
    if found.backend != json.loads(_core.describe())["backend"]:
        return None, f"the defaults; {path()} is for the {found.backend} backend"
    found.apply()
    return path(), str(path())
