"""Trying other settings inside a command's own process."""

import contextlib
import os
from collections.abc import Iterator
from unittest import mock

from pysme import _core

#: The variables that hold SME2's work to one engine, whatever the estimate of their times.
ENGINES = {"neon": {"PYSME_BACKEND": "neon"}, "unit": {"_PYSME_TUNING": "unit_time_percent=1000000000"}}


@contextlib.contextmanager
def configured(**variables: str) -> Iterator[None]:
    """As if pysme had been imported with these variables. No product may be running meanwhile."""
    try:
        with mock.patch.dict(os.environ, variables):
            _core.reconfigure()
            yield
    finally:
        _core.reconfigure()
