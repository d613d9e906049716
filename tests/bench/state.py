"""What it takes to hold, save and load many users."""

import json
import statistics

from .lab import BenchError, Lab, elapsed_ms
from .load import fill
from .report import VERDICT_COLUMNS, Table, at_most, verdict
from .servers import Daemon, Server, redis, redis_8_8
from .traffic import INCREX, LINE_CHECK, LUA_CHECK, Request

USERS = 1_000_000
ONE_SECOND = at_most(1000)


def bytes_per_user(lab: Lab, server: Server, request: Request) -> float:
    service = server(lab)
    (process,) = service.processes
    fill(request, 1).run(lab, service)
    before = process.resident_bytes()
    fill(request, USERS).run(lab, service)
    return (process.resident_bytes() - before) / lab.scaled(USERS)


def measure_memory(lab: Lab) -> Table:
    table = Table(
        "Growth in resident memory for a million 13-byte names.",
        ["case", "bytes per user", "over ratelimitd", *VERDICT_COLUMNS],
    )
    ours = bytes_per_user(lab, Daemon(), LINE_CHECK)
    table.add("ratelimitd", ours, "", *verdict(ours, at_most(56)))
    for name, request in {"Redis INCREX": INCREX, "Redis Lua": LUA_CHECK}.items():
        if request != INCREX or redis_8_8():
            theirs = bytes_per_user(lab, redis, request)
            table.add(name, theirs, theirs / ours)
    return table


def measure_overrides(lab: Lab) -> Table:
    config = Daemon(overrides=100_000).write_config(lab)
    command = (lab.daemon, "--config", config, "--check-config")
    (load_ms,) = lab.medians([lambda: elapsed_ms(lambda: lab.run(*command))])
    table = Table("Loading a configuration.", ["case", "ms", *VERDICT_COLUMNS])
    table.add("100,000 overrides", load_ms, *verdict(load_ms, ONE_SECOND))
    return table


def time_restart(lab: Lab) -> tuple[float, float]:
    daemon = Daemon(state=True)
    config = daemon.write_config(lab)
    first = daemon.start(lab, config)
    fill(LINE_CHECK, USERS).run(lab, first)
    child = first.processes[0].child
    child.terminate()
    save_ms = elapsed_ms(child.wait)

    restarted = []
    load_ms = elapsed_ms(lambda: restarted.append(daemon.start(lab, config)))
    buckets = json.loads(restarted[0].call("/v1/policies"))["policies"]["default"]["buckets"]
    restarted[0].processes[0].child.kill()
    if buckets != lab.scaled(USERS):
        raise BenchError(f"{buckets:,} of {lab.scaled(USERS):,} buckets survived a restart")
    return save_ms, load_ms


def measure_restart(lab: Lab) -> Table:
    (samples,) = lab.rounds([lambda: time_restart(lab)], 3)
    table = Table("A restart with a million buckets.", ["step", "ms", *VERDICT_COLUMNS])
    for step, times in zip(("SIGTERM to exit", "start to ready"), zip(*samples)):
        milliseconds = statistics.median(times)
        table.add(step, milliseconds, *verdict(milliseconds, ONE_SECOND))
    return table
