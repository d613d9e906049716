"""How long checks wait while the daemon does its slow work on the same core."""

import time
from collections.abc import Callable, Mapping

from . import replay
from .lab import Lab
from .load import Load, fill
from .report import Table
from .servers import Daemon, Service
from .traffic import USER, check, encode, line, post

USERS = 10_000_000
REPLAY_EVENTS = 64 * 2**20 // replay.EVENT_SIZE
PROBE = Load(post(check("probe:########")), users=1000, rate=10_000)
# One connection, so that a probe queues behind at most one batch. Stamped, so that prune can sweep.
GROW = fill(line(encode({"user": USER, "timestamp": 0})), USERS, connections=1)


def probe(
    lab: Lab, service: Service, caption: str, phases: Mapping[str, Callable[[], object]]
) -> Table:
    table = Table(caption, ["while", "seconds", "p50 µs", "p99 µs", "p99.9 µs", "max µs"])
    for name, work in phases.items():
        tally = PROBE.run(lab, service, during=work)
        table.add(name, tally.seconds, tally.p50_us, tally.p99_us, tally.p999_us, tally.max_us)
    return table


def measure_in_memory(lab: Lab) -> Table:
    body = replay.make_body(lab.scaled(REPLAY_EVENTS)).encode()
    service = Daemon()(lab)
    phases: dict[str, Callable[[], object]] = {
        "nothing else happens": lambda: time.sleep(0.1 if lab.quick else 3),
        "the table grows to 10 million": lambda: GROW.run(lab, service),
        "a 64 MiB replay runs": lambda: service.call("/v1/replay", body),
        "a sweep keeps them all": lambda: service.call("/v1/prune", b"{}"),
        "a sweep forgets them all": lambda: service.call("/v1/prune", b'{"timestamp":3600}'),
    }
    caption = f"HTTP checks at {PROBE.rate:,} a second, each timed from when it was due."
    return probe(lab, service, caption, phases)


def measure_saving(lab: Lab) -> Table:
    service = Daemon(state=True)(lab)
    phases: dict[str, Callable[[], object]] = {
        "the table grows to 10 million": lambda: GROW.run(lab, service),
        "all of them change, with a checkpoint": lambda: GROW.run(lab, service),
    }
    return probe(lab, service, "The same with a state directory.", phases)
