"""The C library and its table, called directly."""

import statistics

from .lab import Lab
from .report import Table


def figures_of(lab: Lab, program: str, *arguments: object) -> dict[str, float]:
    lines = lab.run(lab.build / "tests/bench" / program, *arguments).decode().splitlines()
    return {name: float(figure) for name, figure in (line.split("\t") for line in lines)}


def measure_takes(lab: Lab) -> Table:
    table = Table("A take through libratelimit, on one thread.", ["case", "CPU ns each"])
    for name, nanoseconds in figures_of(lab, "bench-library").items():
        table.add(name, nanoseconds)
    return table


def measure_holds(lab: Lab) -> Table:
    def holds(users: int) -> dict[str, float]:
        (runs,) = lab.rounds([lambda: figures_of(lab, "bench-holds", lab.scaled(users))], 3)
        return {name: statistics.median(run[name] for run in runs) for name in runs[0]}

    small, large = holds(1_000_000), holds(10_000_000)
    table = Table("The longest hold of a lock, in CPU µs.", ["work", "a million", "10 million"])
    for name in small:
        table.add(name, small[name], large[name])
    return table
