"""Starts the real binary and talks to it."""

import http.client
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RATELIMITD_BUILD") or ROOT / "build").resolve()
BINARY = BUILD / "ratelimitd"

# Only a hung daemon takes this long, even on a busy machine and under a sanitizer.
PATIENCE = 30

_first_port = 10000 + 1000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 20)
_ports = itertools.cycle(range(_first_port, _first_port + 1000))


def is_sanitized():
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    return any(option["name"] == "b_sanitize" and option["value"] != "none" for option in options)


def encode(value):
    """JSON in which a Decimal keeps every digit. Bytes and strings are taken as already encoded."""
    if isinstance(value, (bytes, str)):
        return value if isinstance(value, bytes) else value.encode()
    marked = json.dumps(value, default=lambda number: f"\0{number:f}\0")
    return re.sub(r'"\\u0000([-0-9.]+)\\u0000"', r"\1", marked).encode()


def decode(text):
    return json.loads(text, parse_float=Decimal)


def wait_until(condition, what="the condition", patience=PATIENCE):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def free_port():
    """For programs that cannot listen on port 0.

    It lies below the range that the kernel picks from, and each test process has its own ports, so
    nothing takes it before it is used.
    """
    for port in _ports:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def run(*arguments, **options):
    """Runs the binary to its end."""
    command = [BINARY, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


def in_parallel(work, count):
    """The results of work(0) to work(count - 1), each on a thread of its own."""
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


@contextmanager
def in_background(step):
    """Repeats `step` on another thread, and gives the growing list of its results."""
    results = []
    stopping = threading.Event()

    def repeat():
        while not stopping.is_set():
            results.append(step())

    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(repeat)
        try:
            yield results
        finally:
            stopping.set()
        outcome.result()


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def policies(**limits):
    """A configuration from name=(capacity, refill[, period])."""
    names = ("capacity", "refill", "period")
    return {"policies": {name: dict(zip(names, limit)) for name, limit in limits.items()}}


def with_clock(faketime):
    """An environment whose wall clock is shifted, as libfaketime spells it."""
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    return os.environ | {
        "LD_PRELOAD": str(library),
        "FAKETIME": faketime,
        "DONT_FAKE_MONOTONIC": "1",
    }


def make_certificate(directory, name="localhost"):
    """A self-signed one, as the "tls" setting."""
    certificate, key = directory / f"{name}.pem", directory / f"{name}.key"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split()
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*request, *names, *files], check=True, capture_output=True)
    return {"certificate_file": str(certificate), "key_file": str(key)}


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return decode(self.body)

    @property
    def error(self):
        return self.json["error"]


class Lines:
    """A connection that speaks JSON lines."""

    def __init__(self, connection):
        self.socket = connection
        self.reader = connection.makefile("rb")

    def send(self, *requests):
        self.socket.sendall(b"".join(encode(request) + b"\n" for request in requests))

    def receive(self):
        return decode(self.reader.readline())

    def ask(self, request):
        self.send(request)
        return self.receive()

    def ask_all(self, requests, in_flight=200):
        replies = []
        for first in range(0, len(requests), in_flight):
            batch = requests[first : first + in_flight]
            self.send(*batch)
            replies += [self.receive() for _ in batch]
        return replies

    def close(self):
        self.reader.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Daemon:
    """A running ratelimitd. `address` is its first TCP listener without TLS."""

    def __init__(self, command, config_path=None, config_base=None, **options):
        self.config_path = config_path
        self.config_base = config_base or {}
        self.log = []
        self.was_stopped = False
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, **options)
        self.log_reader = threading.Thread(target=self._read_log, daemon=True)
        self.log_reader.start()

    def _read_log(self):
        with self.process.stderr as lines:
            for line in lines:
                self.log.append(line.decode(errors="replace").rstrip("\n"))

    def wait_for_log(self, pattern, since=0):
        def search():
            has_ended = not self.log_reader.is_alive()
            found = next((line for line in self.log[since:] if re.search(pattern, line)), None)
            assert found or not has_ended, f"ended without {pattern!r}:\n" + "\n".join(self.log)
            return found

        return wait_until(search, f"{pattern!r} in the log")

    def wait_until_ready(self):
        self.wait_for_log(r"\bready$")
        self.listeners = re.findall(r"listening on (.+)", "\n".join(self.log))
        for name in self.listeners:
            if not name.startswith(("unix:", "tls:")):
                host, _, port = name.rpartition(":")
                self.port = int(port)
                self.address = (host.strip("[]").replace("0.0.0.0", "127.0.0.1"), self.port)
                self.url = f"http://{name}"
                break

    def wait_for_store(self):
        wait_until(lambda: self.get("/readyz").status == 200, "the store")

    def connect(self):
        connection = socket.create_connection(self.address, timeout=PATIENCE)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def lines(self):
        return Lines(self.connect())

    def exchange(self, data):
        """Sends raw bytes, half-closes, and returns all that comes back."""
        with self.connect() as connection:
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            return read_to_end(connection)

    def resident_bytes(self):
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGESIZE")

    def request(self, method, path, body=None, headers=None, patience=PATIENCE):
        connection = http.client.HTTPConnection(*self.address, timeout=patience)
        try:
            connection.request(method, path, None if body is None else encode(body), headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, path, headers=None):
        return self.request("GET", path, headers=headers)

    def post(self, operation, body, headers=None):
        return self.request("POST", f"/v1/{operation}", body, headers)

    def call(self, operation, **fields):
        """The JSON reply to one operation."""
        return self.post(operation, fields).json

    def allows(self, user, **fields):
        return self.call("check", user=user, **fields)["allowed"]

    def counted(self, name):
        return self.metrics()[f"ratelimitd_{name}_total"]

    def metrics(self, headers=None):
        """Each sample's value, by its name and labels as written."""
        lines = self.get("/metrics", headers).body.decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in samples}

    def reload(self, config=None):
        """Rewrites the file, if given a `config`, and returns the log line with the outcome."""
        if config is not None:
            write_config(self.config_path, config, self.config_base)
        since = len(self.log)
        self.process.send_signal(signal.SIGHUP)
        return self.wait_for_log("reloaded|reload failed", since)

    def stop(self, signal_number=signal.SIGTERM):
        """Returns the exit status."""
        self.was_stopped = True
        self.process.send_signal(signal_number)
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self.log_reader.join(PATIENCE)

    def kill(self):
        self.stop(signal.SIGKILL)


def write_config(path, config, base):
    path.write_bytes(encode({**base, **config} if isinstance(config, dict) else config))
