"""A replay over HTTP and on the command line, beside a Node script."""

import json
import random
from pathlib import Path

from .lab import HERE, BenchError, Lab, elapsed_ms
from .report import VERDICT_COLUMNS, Table, at_least, at_most, verdict
from .servers import Daemon

USERS = 10_000
EVENT_SIZE = len('["user:00000000",100,1],')


def make_body(events: int) -> str:
    """Users ask for more than they gain, so that both answers are common."""
    draw = random.Random(1).random
    rows = (
        f'["user:{int(draw() * USERS):08}",{index // USERS},{1 + int(draw() * 3)}]'
        for index in range(events)
    )
    return f'{{"capacity":5,"refill":1,"events":[{",".join(rows)}]}}'


def run_node(lab: Lab, file: Path, runs: int) -> tuple[float, bytes]:
    milliseconds, reply = lab.run("node", HERE / "replay.js", file, runs).splitlines()
    return float(milliseconds), reply


def time_replays(lab: Lab, events: int) -> dict[str, float]:
    file = lab.file(make_body(lab.scaled(events)))
    body = file.read_bytes()
    service = Daemon()(lab)

    def over_http() -> bytes:
        return service.call("/v1/replay", body)

    def as_command() -> bytes:
        return lab.run(lab.daemon, "replay", file)

    expected = json.loads(run_node(lab, file, 1)[1])
    if any(json.loads(replay()) != expected for replay in (over_http, as_command)):
        raise BenchError("ratelimitd and Node disagree about a replay")
    trials = {
        "Node": lambda: run_node(lab, file, 1)[0],
        "Node, third run": lambda: run_node(lab, file, 3)[0],
        "HTTP": lambda: elapsed_ms(over_http),
        "command line": lambda: elapsed_ms(as_command),
    }
    return dict(zip(trials, lab.medians(list(trials.values()))))


def measure(lab: Lab) -> Table:
    small, large = time_replays(lab, 100_000), time_replays(lab, 1_000_000)
    table = Table(
        f"A replay for {USERS:,} users. Node's time leaves out its start and reading the file.",
        ["case", "100,000 events, ms", "speed over warmed Node", *VERDICT_COLUMNS]
        + ["a million, ms", "over 100,000", *VERDICT_COLUMNS],
    )
    for name in small:
        speed, growth = small["Node, third run"] / small[name], large[name] / small[name]
        speed_verdict = verdict(speed, at_least(3) if name == "HTTP" else None)
        growth_verdict = verdict(growth, at_most(12) if name == "HTTP" else None)
        table.add(name, small[name], speed, *speed_verdict, large[name], growth, *growth_verdict)
    return table
