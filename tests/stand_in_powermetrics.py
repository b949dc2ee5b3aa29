"""Acts as powermetrics does: 4 W in NUL-separated plists, until its output is closed.

Like a root process, it cannot be stopped by its parent's signal. STAND_IN names a way to misbehave.
"""

import os
import plistlib
import signal
import sys
import time
from pathlib import Path

signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
Path(os.environ["STAND_IN_PID"]).write_text(str(os.getpid()))
manner = os.environ.get("STAND_IN", "")
assert sys.argv[1:5] == ["-s", "cpu_power", "-f", "plist"]
if manner == "denied":
    sys.exit("sudo: a password is required")

milliseconds = int(sys.argv[sys.argv.index("-i") + 1])
for count in range(2 if manner == "dies" else 2000):
    time.sleep(milliseconds / 1e3)
    # A slow counter gives the energy of seven samples in every seventh.
    samples = {"zero": 0, "slow": 7 * (count % 7 == 3)}.get(manner, 1)
    processor = {"cpu_energy": 4 * milliseconds * samples, "cpu_power": 4000.0 * samples}
    document = plistlib.dumps({"elapsed_ns": milliseconds * 10**6, "processor": processor})
    if manner == "stray key":
        document = document.replace(b"</dict>", b"<key>idle_ratio</key>\n</dict>", 1)
    for piece in (document[:100], document[100:], b"\0"):
        os.write(1, piece)
