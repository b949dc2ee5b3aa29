"""macOS: ``powermetrics``, which alone runs as root.

A user may not signal a root process, so nothing here depends on that. A measurement runs from one
update of the counter to another, and the sampler dies of a broken pipe once nobody reads it, which
holds even if this process is killed.
"""

import contextlib
import os
import plistlib
import queue
import re
import select
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from pysme.energy._errors import READ_ZERO, UnavailableError

PROGRAM = Path("/usr/bin/powermetrics")
SUDO = [] if os.geteuid() == 0 else ["/usr/bin/sudo", "-n"]
INTERVAL_MS = 50
PATIENCE_SECONDS = 10.0
#: Some systems update the counter only every two seconds or so, and report zero in between.
LONGEST_UPDATE_SECONDS = 5.0
_END = b"</plist>"


def parse(document: bytes) -> tuple[float, float]:
    """The joules and seconds of one sample."""
    # Some versions end a dictionary with a key that has no value.
    mended = re.sub(rb"<key>idle_ratio</key>\s*(?=</dict>)", b"", document.strip(b"\0 \n"))
    found = plistlib.loads(mended)
    return found.get("processor", {}).get("cpu_energy", 0) / 1e3, found["elapsed_ns"] / 1e9


def _collect(stream: IO[bytes], documents: "queue.Queue[bytes]", finished: threading.Event) -> None:
    """Queues each document as it arrives, and an empty one at the end. Parsing can wait."""
    pending = b""
    while not finished.is_set():
        if not select.select([stream], [], [], INTERVAL_MS / 1e3)[0]:
            continue
        if not (chunk := stream.read(1 << 16)):
            break
        *whole, pending = (pending + chunk).split(_END)
        for document in whole:
            documents.put(document + _END)
    documents.put(b"")


def _take(documents: "queue.Queue[bytes]", sampler: "subprocess.Popen[bytes]") -> list[bytes]:
    """Those that have arrived, and the one being sampled now."""
    wanted, taken = documents.qsize() + 1, []
    with contextlib.suppress(queue.Empty):
        while document := documents.get(timeout=PATIENCE_SECONDS):
            taken.append(document)
            if len(taken) == wanted:
                return taken
    assert sampler.stderr
    os.set_blocking(sampler.stderr.fileno(), False)
    said = (sampler.stderr.read() or b"nothing").decode(errors="replace").strip()
    raise UnavailableError(
        f"powermetrics gave no sample, and said: {said}\n"
        "It needs root. Run 'sudo -v' in this terminal first, or allow it alone in sudoers."
    )


def _until_update(
    documents: "queue.Queue[bytes]", sampler: "subprocess.Popen[bytes]"
) -> tuple[float, float]:
    """The joules and seconds of all samples up to the next in which the counter moves."""
    samples = list(map(parse, _take(documents, sampler)))
    first_awaited = len(samples)
    while samples[-1][0] == 0:
        if sum(seconds for _, seconds in samples[first_awaited:]) > LONGEST_UPDATE_SECONDS:
            raise UnavailableError(READ_ZERO)
        samples += map(parse, _take(documents, sampler))
    return sum(joules for joules, _ in samples), sum(seconds for _, seconds in samples)


_pipes: set[IO[bytes]] = set()


def _close_pipes() -> None:
    for pipe in _pipes:
        pipe.close()


# A forked child that held the pipe open would keep the sampler alive.
os.register_at_fork(after_in_child=_close_pipes)


@contextlib.contextmanager
def sample() -> Iterator[Callable[[], tuple[float, float]]]:
    options = ["-s", "cpu_power", "-f", "plist", "-i", str(INTERVAL_MS), "-b", "0"]
    pipe = subprocess.PIPE
    documents: queue.Queue[bytes] = queue.Queue()
    finished = threading.Event()
    with subprocess.Popen(
        [*SUDO, PROGRAM, *options], 0, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
    ) as sampler:
        assert sampler.stdout
        _pipes.add(sampler.stdout)
        reader = threading.Thread(
            target=_collect, args=(sampler.stdout, documents, finished), daemon=True
        )
        reader.start()
        try:
            _until_update(documents, sampler)
            yield lambda: _until_update(documents, sampler)
        finally:
            finished.set()
            reader.join()
            _pipes.discard(sampler.stdout)
            with contextlib.suppress(PermissionError):
                sampler.send_signal(signal.SIGINT)
