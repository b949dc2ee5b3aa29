"""The energy that the CPU uses while a block of code runs, as the system's own counters give it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from pysme.energy import _errors
from pysme.energy._errors import UnavailableError

__all__ = ["Measurement", "UnavailableError", "measure"]


@dataclass
class Measurement:
    """Filled in when the block ends; NaN until then. It covers the whole CPU, not one process."""

    joules: float = float("nan")
    seconds: float = float("nan")

    @property
    def watts(self) -> float:
        return self.joules / self.seconds


@contextlib.contextmanager
def measure() -> Iterator[Measurement]:
    """Measure a ``with`` block, by ``powermetrics`` on macOS and by RAPL on Linux.

    Raises ``UnavailableError``, saying what to do, if there is no permission, no counter, or a
    reading of zero. It never estimates.
    """
    # Imported here to keep ``import pysme`` light.
    from pysme.energy import _powermetrics, _rapl

    source = _powermetrics.sample if _powermetrics.PROGRAM.exists() else _rapl.sample
    result = Measurement()
    with source() as read:
        yield result
        joules, seconds = read()
    if joules <= 0:
        raise UnavailableError(_errors.READ_ZERO)
    result.joules, result.seconds = joules, seconds
