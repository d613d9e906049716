"""Runs the daemon under churn and abuse, then checks its grants, memory and descriptors.

It is restarted throughout the first quarter. The second lets its memory settle, and the last two
must then be alike.
"""

import argparse
import itertools
import json
import os
import random
import signal
import socket
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from .lab import Lab, Process
from .servers import await_http, loopback

CAPACITY, REFILL = 200, 50
WATCHED = [f"watched:{number}" for number in range(20)]
MEMORY_SLACK = 1.1
RUDE_OPENINGS = [
    b'POST /v1/check HTTP/1.1\r\nContent-Length: 999999\r\n\r\n{"user"',
    b"GET /metrics HTTP/1.1\r\n\r\n" * 500,
    b'{"op":"replay","policy":"churn","events":[' + b'["u",0,1],' * 50_000 + b'["u",0,1]]}\n',
    b'{"user":"rude"}\n' * 20_000,
    b"MULTI\r\nCL.THROTTLE k 1 1 1\r\n*3\r\n$3\r\nDEL",
    b"\x16\x03\x01 not TLS",
]


class Soak:
    def __init__(self, lab: Lab, seconds: float) -> None:
        self.lab, self.seconds, self.port = lab, seconds, lab.free_port()
        limits = {
            "default": {"capacity": CAPACITY, "refill": REFILL},
            "churn": {"capacity": 5, "refill": 5},
        }
        settings = {"policies": limits, "state_dir": str(lab.directory()), "workers": 2}
        self.config = lab.file(json.dumps(settings | {"listen": loopback(self.port)}))
        self.granted: Counter[str] = Counter()
        self.newcomers = itertools.count()
        self.lingering: list[socket.socket] = []
        self.started = time.monotonic()
        self.daemon = self.start()

    def start(self) -> Process:
        process = self.lab.spawn(self.lab.daemon, "--config", self.config, cores=2)
        await_http(process, self.port, "/healthz")
        return process

    def progress(self) -> float:
        return (time.monotonic() - self.started) / self.seconds

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)

    def ask(self, checks: list[dict[str, str]]) -> list[bool]:
        with self.connect() as connection, connection.makefile("rb") as replies:
            connection.sendall(json.dumps(checks).encode() + b"\n")
            return [reply["allowed"] for reply in json.loads(replies.readline() or "[]")]

    def spend(self) -> None:
        users = WATCHED * 10
        self.granted.update(itertools.compress(users, self.ask([{"user": u} for u in users])))

    def churn(self) -> None:
        self.ask([{"user": f"new:{next(self.newcomers)}", "policy": "churn"} for _ in range(500)])

    def be_rude(self) -> None:
        """Half vanish at once, and half stay silent until long after their deadline."""
        connection = self.connect()
        self.lingering.append(connection)
        if len(self.lingering) > 100:
            self.lingering.pop(0).close()
        connection.sendall(random.choice(RUDE_OPENINGS))
        if random.random() < 0.5:
            connection.close()

    def repeat(self, action: Callable[[], None], interval: float) -> None:
        for tick in itertools.count():
            time.sleep(max(self.started + tick * interval - time.monotonic(), 0))
            if self.progress() >= 1:
                return
            with suppress(ConnectionError):
                action()

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.daemon.child.pid}/fd"))

    def supervise(self) -> tuple[int, list[int]]:
        """Returns the number of restarts, and samples of memory from the second half."""
        restarts, memory = 0, []
        while self.progress() < 1:
            time.sleep(2)
            self.daemon.child.send_signal(signal.SIGHUP)
            if self.progress() < 0.25 and random.random() < 0.25:
                self.daemon.child.terminate()
                if self.daemon.child.wait() != 0:
                    sys.exit(f"the daemon stopped badly:\n{self.daemon.log.read_text()}")
                self.daemon = self.start()
                restarts += 1
            elif self.progress() > 0.5:
                memory.append(self.daemon.resident_bytes())
        return restarts, memory

    def run(self) -> bool:
        idle_descriptors = self.descriptors()
        loads = [(self.spend, 0.02), (self.churn, 0.05), (self.be_rude, 0.2)]
        with ThreadPoolExecutor(len(loads)) as pool:
            running = [pool.submit(self.repeat, *load) for load in loads]
            restarts, memory = self.supervise()
        for load in running:
            load.result()
        allowance = CAPACITY + REFILL * self.progress() * self.seconds
        for connection in self.lingering:
            connection.close()
        self.daemon.wait_until(lambda: self.descriptors() <= idle_descriptors)

        earlier, later = max(memory[: len(memory) // 2]), max(memory[len(memory) // 2 :])
        most = max(self.granted.values())
        print(f"{next(self.newcomers):,} users came and went, over {restarts} restarts.")
        print(f"The most that one user was granted: {most:,} of an allowance of {allowance:,.0f}.")
        print(f"Peak memory in the last two quarters: {earlier:,} and {later:,} bytes.")
        print(f"Descriptors: {idle_descriptors} before, {self.descriptors()} after.")
        return 0.9 * allowance < most <= allowance and later <= earlier * MEMORY_SLACK


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("minutes", nargs="?", type=int, default=20, help="at least 8")
    minutes = parser.parse_args().minutes
    if minutes < 8:
        parser.error("memory needs 8 minutes to settle")
    with Lab(Path("build").resolve(), sorted(os.sched_getaffinity(0)), quick=False) as lab:
        has_passed = Soak(lab, minutes * 60).run()
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
