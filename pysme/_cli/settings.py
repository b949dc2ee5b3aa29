"""Trying other settings inside a command's own process."""

import contextlib
import os
from collections.abc import Iterator
from unittest import mock

from pysme import _core


@contextlib.contextmanager
def configured(**variables: str) -> Iterator[None]:
    """As if pysme had been imported with these variables. No product may be running meanwhile."""
    try:
        with mock.patch.dict(os.environ, variables):
            _core.reconfigure()
            yield
    finally:
        _core.reconfigure()


def held_to(engine: str) -> contextlib.AbstractContextManager[None]:
    """Gives SME2's work to "neon" or to the "unit", whatever the estimate of their times."""
    tuning = f"{os.environ.get('_PYSME_TUNING', '')},unit_time_percent={10**9}"
    return configured(
        **{"neon": {"PYSME_BACKEND": "neon"}, "unit": {"_PYSME_TUNING": tuning}}.get(engine, {})
    )
