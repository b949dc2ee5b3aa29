"""What must happen before NumPy is imported. Python imports the package before its command runs."""

import os
import sys


def is_starting_the_command() -> bool:
    if sys.argv[:1] == ["-m"]:
        return sys.orig_argv[-len(sys.argv)].endswith("pysme")
    return [os.path.basename(program) for program in sys.argv[:1]] == ["pysme"]


if is_starting_the_command() and sys.argv[1:2] in (["run"], ["tune"]):
    # By default OpenBLAS's workers spin for tens of milliseconds after each call, on the cores that
    # pysme needs next. 2^18 cycles is about as long as pysme's own spin. It is read as it loads.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
