"""The C library, called directly."""

from .lab import Lab
from .report import Table


def measure(lab: Lab) -> Table:
    table = Table("A take through libratelimit, on one thread.", ["case", "CPU ns each"])
    for line in lab.run(lab.build / "tests/bench/bench-library").decode().splitlines():
        name, nanoseconds = line.split("\t")
        table.add(name, float(nanoseconds))
    return table
