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
