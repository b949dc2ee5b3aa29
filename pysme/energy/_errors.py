"""The one error that measuring energy raises."""

READ_ZERO = (
    "the energy counter read zero. Measure a longer block; if it stays zero, this system does not "
    "report energy (virtual machines and some macOS builds do not)."
)


class UnavailableError(RuntimeError):
    """Energy cannot be measured here. The message says what would make it possible."""

    __module__ = "pysme.energy"
