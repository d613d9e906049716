"""The processes and files of one measurement, and what the kernel says about them."""

import itertools
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

HERE = Path(__file__).parent
START_TIMEOUT_S = 30

Sample = TypeVar("Sample")


class BenchError(Exception):
    """Something went wrong, so that a figure would mislead."""


@dataclass(frozen=True)
class Process:
    child: "subprocess.Popen[bytes]"
    log: Path

    def cpu_ns(self) -> int:
        tasks = Path(f"/proc/{self.child.pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks)

    def resident_bytes(self) -> int:
        rollup = Path(f"/proc/{self.child.pid}/smaps_rollup").read_text()
        return int(rollup.partition("Rss:")[2].split()[0]) * 1024

    def written_bytes(self) -> int:
        io = Path(f"/proc/{self.child.pid}/io").read_text()
        return int(io.partition("\nwrite_bytes:")[2].split()[0])

    def wait_until(self, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while self.child.poll() is None and time.monotonic() < deadline:
            try:
                if ready():
                    return
            except ConnectionError:
                pass
            time.sleep(0.002)
        raise BenchError(f"a server did not become ready:\n{self.log.read_text()[-2000:]}")


class Lab(ExitStack):
    """Leaving it kills its processes and removes its files."""

    def __init__(self, build: Path, cores: list[int], quick: bool) -> None:
        super().__init__()
        self.build = build
        self.daemon = build / "ratelimitd"
        self.quick = quick
        self._cores = cores
        self._ports: set[int] = set()
        self.seeds = itertools.count(1)

    def scaled(self, count: int) -> int:
        return min(count, max(count // 100, 1000)) if self.quick else count

    def rounds(self, trials: Sequence[Callable[[], Sample]], count: int) -> list[list[Sample]]:
        """Each trial's samples. The trials take turns, so that drift falls on all alike."""
        turns = [[trial() for trial in trials] for _ in range(1 if self.quick else count)]
        return [list(samples) for samples in zip(*turns)]

    def medians(self, trials: Sequence[Callable[[], float]], count: int = 5) -> list[float]:
        return [statistics.median(samples) for samples in self.rounds(trials, count)]

    def directory(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))

    def file(self, text: str) -> Path:
        path = self.directory() / "file"
        path.touch(mode=0o600)
        path.write_text(text, encoding="utf-8")
        return path

    def free_port(self) -> int:
        while True:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port: int = probe.getsockname()[1]
            if port not in self._ports:
                self._ports.add(port)
                return port

    def _pinned(self, command: Sequence[object], cores: int) -> list[str]:
        """Servers take cores from the front, and the load has the last. With 0, they share it."""
        chosen = self._cores[:cores] or self._cores[-1:]
        return ["taskset", "-c", ",".join(map(str, chosen)), *map(str, command)]

    def spawn(self, *command: object, cores: int = 1) -> Process:
        log = self.file("")
        with log.open("w") as output:
            child = subprocess.Popen(
                self._pinned(command, cores), cwd=log.parent, stdout=output, stderr=output
            )
        self.enter_context(child)
        self.callback(child.kill)
        return Process(child, log)

    def run(self, *command: object) -> bytes:
        """Runs a command to its end on the servers' core, and returns its output."""
        result = subprocess.run(self._pinned(command, 1), capture_output=True)
        if result.returncode != 0:
            raise BenchError(f"{command[0]} failed: {result.stderr.decode(errors='replace')}")
        return result.stdout


def elapsed_ms(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000
