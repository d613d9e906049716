"""Drives bench-load against a service."""

import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

from .lab import BenchError, Lab
from .servers import Service
from .traffic import Request

LONGEST_RUN_S = 300


@dataclass(frozen=True)
class Tally:
    decisions: int
    cpu_ns: int
    seconds: float
    p50_us: float
    p99_us: float
    p999_us: float
    max_us: float


@dataclass(frozen=True)
class Load:
    request: Request
    depth: int = 1
    users: int = 100_000
    connections: int = 64
    idle: int = 0
    rate: int = 0
    once: bool = False
    reconnect: bool = False
    denied: bool = False  # What every reply must be.

    def command(self, lab: Lab, service: Service, seconds: float) -> list[str]:
        options = {
            "protocol": self.request.protocol,
            "request": self.request.text,
            "denial": self.request.denial,
            "greeting": self.request.greeting,
            "users": lab.scaled(self.users),
            "seed": next(lab.seeds),
            "milliseconds": round(seconds * 1000),
            "connections": self.connections,
            "depth": self.depth,
            "idle": lab.scaled(self.idle),
            "rate": self.rate,
        }
        switches = {"once": self.once, "reconnect": self.reconnect, "supervised": True}
        return [
            str(lab.build / "tests/bench/bench-load"),
            *(f"--connect={address}" for address in service.addresses),
            *(f"--{name}={value}" for name, value in options.items() if value),
            *(f"--{name}" for name, on in switches.items() if on),
        ]

    def run(
        self,
        lab: Lab,
        service: Service,
        seconds: float = LONGEST_RUN_S,
        during: Callable[[], object] | None = None,
    ) -> Tally:
        """Runs for so many seconds, or for as long as `during` takes."""
        command, pipe = self.command(lab, service, seconds), subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) as child:
            assert child.stdin and child.stdout
            if not child.stdout.readline():
                raise BenchError("bench-load could not connect")
            cpu_before_ns = service.cpu_ns()
            child.stdin.write(b"\n")
            if during:
                during()
                child.stdin.write(b"\n")
            report = child.stdout.readline()
            cpu_ns = service.cpu_ns() - cpu_before_ns
        if not report:
            raise BenchError("bench-load gave up")
        figures = json.loads(report)
        counts = {name: figures.pop(name) for name in ("allowed", "denied", "errors")}
        expected = counts["denied" if self.denied else "allowed"]
        if expected == 0 or expected != sum(counts.values()):
            raise BenchError(f"unexpected replies {counts} to {self.request.text[:200]!r}")
        return Tally(expected * self.request.decisions, cpu_ns, **figures)


def fill(request: Request, users: int, connections: int = 8, denied: bool = False) -> Load:
    """The load that gives each user a bucket."""
    depth = max(64 // request.decisions, 1)
    return Load(request, depth, users, connections, once=True, denied=denied)
