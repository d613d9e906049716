"""Measures ratelimitd beside its peers and prints Markdown tables.

A missed target is a figure, not a failure: the exit status is 1 only if something did not run.
"""

import argparse
import os
import platform
import re
import resource
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from . import kinds, latency, library, replay, scenarios, state
from .lab import BenchError, Lab
from .report import Table

SECTIONS: dict[str, Sequence[Callable[[Lab], Table]]] = {
    "http": [scenarios.HTTP],
    "pipelined": [scenarios.PIPELINED],
    "gate": [scenarios.GATE],
    "replay": [replay.measure],
    "memory": [state.measure_memory],
    "kinds": [kinds.SPEED, kinds.measure_memory],
    "operations": [*scenarios.OPERATIONS, state.measure_overrides],
    "production": [scenarios.PRODUCTION, state.measure_restart, state.measure_writes],
    "store": [scenarios.STORE],
    "inputs": scenarios.INPUTS,
    "latency": [latency.measure_in_memory, latency.measure_saving, library.measure_holds],
    "library": [library.measure_takes],
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m tests.bench", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--build", type=Path, default=Path("build"), help="meson's directory")
    parser.add_argument(
        "--quick", action="store_true", help="only try the harness: its figures mean nothing"
    )
    arguments = parser.parse_intermixed_args()
    for name in arguments.sections:
        if name not in SECTIONS:
            parser.error(f"no section '{name}'; choose from {', '.join(SECTIONS)}")
    return arguments


def describe_machine(cores: list[int]) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    name = model[1] if model else platform.machine()
    return f"{name}, {len(cores)} cores, Linux {platform.release()}."


def main() -> int:
    arguments = parse_arguments()
    cores = sorted(os.sched_getaffinity(0))
    # Children inherit both: the load's core, and room for the idle connections.
    os.sched_setaffinity(0, cores[-1:])
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # Unwinding is what stops the servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    print(describe_machine(cores))
    if arguments.quick:
        print("A quick run, with small tables and one short round: the figures mean nothing.")
    status = 0
    for name in arguments.sections or SECTIONS:
        print(f"\n## {name}", flush=True)
        for measure in SECTIONS[name]:
            try:
                with Lab(arguments.build.resolve(), cores, arguments.quick) as lab:
                    print(f"\n{measure(lab)}", flush=True)
            except (BenchError, OSError) as error:
                print(f"\n{name} failed: {error}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
