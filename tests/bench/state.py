"""What it takes to hold, save and load many users."""

import json
import statistics
import time
from contextlib import suppress
from pathlib import Path

from .lab import BenchError, Lab, elapsed_ms
from .load import Load, fill
from .report import VERDICT_COLUMNS, Table, at_most, verdict
from .servers import Daemon, Server, Service, redis, redis_8_8
from .traffic import INCREX, LINE_CHECK, LUA_CHECK, Request

USERS = 1_000_000
ONE_SECOND = at_most(1000)
DURABLE = Daemon(state=True)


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


def time_start(lab: Lab, config: Path) -> tuple[float, Service]:
    started = []
    load_ms = elapsed_ms(lambda: started.append(DURABLE.start(lab, config)))
    buckets = json.loads(started[0].call("/v1/policies"))["policies"]["default"]["buckets"]
    if buckets != lab.scaled(USERS):
        raise BenchError(f"{buckets:,} of {lab.scaled(USERS):,} buckets survived a restart")
    return load_ms, started[0]


def time_restarts(lab: Lab) -> tuple[float, float, float, float]:
    config = DURABLE.write_config(lab)
    first = DURABLE.start(lab, config)
    for _ in range(2):
        fill(LINE_CHECK, USERS).run(lab, first)
    first.processes[0].child.kill()
    first.processes[0].child.wait()

    recover_ms, second = time_start(lab, config)
    second.processes[0].child.terminate()
    stop_ms = elapsed_ms(second.processes[0].child.wait)
    load_ms, third = time_start(lab, config)
    resize_ms = elapsed_ms(lambda: third.call("/v1/resize", b'{"user":"u","capacity":1}'))
    third.processes[0].child.kill()
    return recover_ms, stop_ms, load_ms, resize_ms


def measure_restart(lab: Lab) -> Table:
    (samples,) = lab.rounds([lambda: time_restarts(lab)], 3)
    table = Table("A state directory with a million buckets.", ["step", "ms", *VERDICT_COLUMNS])
    steps = ("start after kill -9", "SIGTERM to exit", "start after that", "a resize")
    for step, times in zip(steps, zip(*samples)):
        milliseconds = statistics.median(times)
        table.add(step, milliseconds, *verdict(milliseconds, ONE_SECOND))
    return table


def disk_bytes(directory: Path) -> int:
    total = 0
    for path in directory.iterdir():
        with suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512
    return total


def measure_writes(lab: Lab) -> Table:
    config = DURABLE.write_config(lab)
    directory = Path(json.loads(config.read_text())["state_dir"])
    service = DURABLE.start(lab, config)
    (process,) = service.processes
    fill(LINE_CHECK, USERS).run(lab, service)
    sizes = []

    def watch() -> None:
        for _ in range(10 if lab.quick else 500):
            sizes.append(disk_bytes(directory))
            time.sleep(0.01)

    before = process.written_bytes()
    changes = Load(LINE_CHECK, 64, USERS).run(lab, service, during=watch).decisions
    time.sleep(0.1 if lab.quick else 2)
    busy = process.written_bytes()
    time.sleep(0.1 if lab.quick else 2)
    idle = process.written_bytes() - busy
    process.child.terminate()
    process.child.wait()

    table = Table("Writes to disk, with a million buckets.", ["case", "figure", *VERDICT_COLUMNS])
    each = (busy - before) / changes
    table.add("bytes for each change", each, *verdict(each, at_most(100)))
    table.add("bytes in 2 idle seconds", idle, *verdict(idle, at_most(0)))
    live_mib, most_mib = disk_bytes(directory) / 2**20, max(sizes) / 2**20
    table.add("MiB of live data", live_mib)
    table.add(
        "most MiB in the directory", most_mib, *verdict(most_mib, at_most(3 * live_mib + 100))
    )
    return table
