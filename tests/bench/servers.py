"""Starts ratelimitd and its peers on loopback."""

import functools
import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from .lab import HERE, BenchError, Lab, Process
from .traffic import ADMIN_TOKEN, CLIENT_TOKEN, LIMIT, LUA_BUCKET, LUA_WINDOW, resp

CLUSTER_SLOTS = 16384
FLOOR_REPLY = 'HTTP/1.1 200 OK\r\nContent-Length: 17\r\n\r\n{"allowed":true}\n'


@dataclass(frozen=True)
class Service:
    addresses: Sequence[str]  # Where the load goes.
    processes: Sequence[Process]  # Whose CPU time and memory count.
    port: int  # Plain TCP, for the harness's own calls.

    def cpu_ns(self) -> int:
        return sum(process.cpu_ns() for process in self.processes)

    def call(self, path: str, body: bytes | None = None, token: str = "") -> bytes:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            reply = response.read()
        if response.status != 200:
            raise ConnectionError(f"{path} answered {response.status}: {reply[:300]!r}")
        return reply

    def command(self, *words: object) -> bytes:
        """For Redis commands whose reply fits one read."""
        with socket.create_connection(("127.0.0.1", self.port), timeout=10) as connection:
            connection.sendall(resp(*words).encode())
            reply = connection.recv(65536)
        if reply.startswith(b"-"):
            raise ConnectionError(f"{words[0]} answered {reply!r}")
        return reply


Server = Callable[[Lab], Service]


def loopback(port: int) -> str:
    return f"127.0.0.1:{port}"


def await_http(process: Process, port: int, path: str = "/") -> Service:
    service = Service([loopback(port)], [process], port)
    process.wait_until(lambda: service.call(path))
    return service


def make_certificate(lab: Lab) -> dict[str, Path]:
    certificate, key = lab.file(""), lab.file("")
    request = "openssl req -x509 -nodes -subj /CN=localhost -newkey ec -pkeyopt"
    lab.run(*request.split(), "ec_paramgen_curve:P-256", "-out", certificate, "-keyout", key)
    return {"certificate_file": certificate, "key_file": key}


@dataclass(frozen=True)
class Daemon:
    workers: int = 1
    transport: str = "tcp"
    overrides: int = 0
    state: bool = False
    auth: bool = False
    beside_load: bool = False
    settings: Mapping[str, object] = field(default_factory=dict)

    def write_config(self, lab: Lab) -> Path:
        users = (f"user:{number:08}" for number in range(lab.scaled(self.overrides)))
        policy = dict(LIMIT)
        if self.overrides:
            policy["overrides"] = dict.fromkeys(users, LIMIT | {"refill": 2})
        config: dict[str, object] = {
            "workers": self.workers,
            "policies": {"default": policy},
            **self.settings,
        }
        if self.state:
            config["state_dir"] = lab.directory()
        if self.auth:
            config["auth"] = {
                "client_token_file": lab.file(CLIENT_TOKEN),
                "admin_token_file": lab.file(ADMIN_TOKEN),
            }
        if self.transport == "tls":
            config["tls"] = make_certificate(lab)
        return lab.file(json.dumps(config, default=str))

    def start(self, lab: Lab, config: Path) -> Service:
        port = lab.free_port()
        listen = [loopback(port)]
        if self.transport == "unix":
            listen.append(f"unix:{lab.directory()}/socket")
        if self.transport == "tls":
            listen.append(f"tls:{loopback(lab.free_port())}")
        flags = [word for address in listen for word in ("--listen", address)]
        cores = 0 if self.beside_load else self.workers
        process = lab.spawn(lab.daemon, "--config", config, *flags, cores=cores)
        await_http(process, port, "/readyz" if "store" in self.settings else "/healthz")
        return Service(listen[-1:], [process], port)

    def __call__(self, lab: Lab) -> Service:
        return self.start(lab, self.write_config(lab))


def floor(lab: Lab) -> Service:
    port = lab.free_port()
    return await_http(lab.spawn(lab.build / "tests/bench/bench-floor", port, FLOOR_REPLY), port)


def nginx(lab: Lab) -> Service:
    port = lab.free_port()
    config = lab.file((HERE / "nginx.conf").read_text().replace("@PORT@", str(port)))
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    return await_http(lab.spawn(program, "-p", config.parent, "-c", config), port)


@functools.cache
def redis_8_8() -> Path | None:
    """The Redis that has INCREX, installed from conda-forge where micromamba is present."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    prefix = cache / "ratelimitd/redis-server"
    program = prefix / "bin/redis-server"
    if not program.exists() and shutil.which("micromamba"):
        print(f"Installing Redis 8.8 from conda-forge into {prefix}", file=sys.stderr)
        create = ["micromamba", "create", "-y", "-p", str(prefix), "-c", "conda-forge"]
        if subprocess.run([*create, "redis-server=8.8"], stdout=sys.stderr).returncode != 0:
            raise BenchError("micromamba could not install Redis 8.8")
    return program if program.exists() else None


def redis(lab: Lab, *options: object) -> Service:
    port = lab.free_port()
    program = redis_8_8() or "redis-server"
    process = lab.spawn(program, "--bind", "127.0.0.1", "--port", port, "--save", "", *options)
    service = Service([loopback(port)], [process], port)
    process.wait_until(lambda: service.command("SCRIPT", "LOAD", LUA_BUCKET))
    service.command("SCRIPT", "LOAD", LUA_WINDOW)
    return service


def durable_redis(lab: Lab) -> Service:
    return redis(lab, "--dir", lab.directory(), "--appendonly", "yes", "--appendfsync", "everysec")


def redis_cluster(lab: Lab, size: int) -> list[Service]:
    buses = [lab.free_port() for _ in range(size)]
    nodes = [redis(lab, "--cluster-enabled", "yes", "--cluster-port", bus) for bus in buses]
    for index, node in enumerate(nodes):
        first, end = CLUSTER_SLOTS * index // size, CLUSTER_SLOTS * (index + 1) // size
        node.command("CLUSTER", "ADDSLOTSRANGE", first, end - 1)
        node.command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, buses[0])
    nodes[0].processes[0].wait_until(
        lambda: all(b"cluster_state:ok" in node.command("CLUSTER", "INFO") for node in nodes)
    )
    return nodes


@dataclass(frozen=True)
class Store:
    """Daemons in front of Redis, which alone has the servers' core and is charged."""

    daemons: int = 1
    primaries: int = 1

    def __call__(self, lab: Lab) -> Service:
        nodes = [redis(lab)] if self.primaries == 1 else redis_cluster(lab, self.primaries)
        # A long deadline, since the daemons wait their turn on the load's core.
        store = {"redis": [node.addresses[0] for node in nodes], "timeout": "2s"}
        daemon = Daemon(beside_load=True, settings={"store": store})
        fronts = [daemon(lab) for _ in range(self.daemons)]
        addresses = [front.addresses[0] for front in fronts]
        return Service(addresses, [node.processes[0] for node in nodes], fronts[0].port)
