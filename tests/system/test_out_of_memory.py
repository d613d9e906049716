"""Each of the daemon's allocations fails in turn: the result is an error, never a crash."""

import itertools
import os
from contextlib import suppress

import pytest
from harness import BUILD, PATIENCE, Daemon, encode, policies, wait_until, write_config

FAILING = BUILD / "tests/unit/ratelimitd-failing"
LINES = [
    {"user": "a", "tokens": 9},
    [{"all": [{"user": "a", "policy": "p"}, {"user": "b", "capacity": 1, "refill": 1}]}] * 300,
    {"op": "replay", "policy": "p", "events": [[n % 200, 0, 1] for n in range(2000)]},
    {"op": "resize", "user": "a", "capacity": 3},
    {"user": "a", "policy": "g", "plan": "pro", "id": "i"},
    {"op": "settle", "user": "a", "policy": "g", "id": "i", "tokens": 2},
    {"op": "explain", "user": "a"},
    {"op": "reset", "policy": "p"},
]
CONVERSATIONS = [
    b"\n".join(map(encode, LINES)),
    b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"
    b"GET /v1/gate/g HTTP/1.1\r\nHost: localhost\r\nX-Forwarded-For: ::1\r\n\r\n",
    b"HELLO 3\r\nMULTI\r\nCL.THROTTLE k 1 1 1\r\nEXEC\r\nDEL k\r\n",
]


def exercise(daemon):
    """Returns the exit status."""
    wait_until(lambda: daemon.process.poll() is not None or "ratelimitd: ready" in daemon.log)
    if daemon.process.poll() is not None:
        return daemon.stop()
    daemon.wait_until_ready()
    for conversation in CONVERSATIONS:
        with suppress(OSError):
            daemon.exchange(conversation)
    daemon.reload()
    wait_until(lambda: answers(daemon), "the daemon to recover")
    return daemon.stop()


def answers(daemon):
    with suppress(OSError):
        return b"known" in daemon.exchange(b'{"op":"peek","user":"z"}')


@pytest.mark.parametrize("store", ["memory", "redis"], indirect=True)
@pytest.mark.timeout(10 * PATIENCE)
def test_no_failed_allocation_is_a_crash(tmp_path, store):
    config = policies(default=(5, 0), p=(5, 0)) | {"listen": "127.0.0.1:0", "workers": 1}
    config |= {"gates": {"g": {"limits": [{"key": "address"}]}}, "max_memory_mb": 16}
    config["policies"] |= {
        "q": {"capacity": 5, "resets": "day", "plans": {"pro": {}}, "overrides": {"b": "pro"}},
        "l": {"capacity": 5, "lease": 5, "block": [1, 2]},
        "g": {"all": ["q", "l"]},
    }
    path = tmp_path / "ratelimitd.json"
    write_config(path, config, store or {"state_dir": "state"})
    for number in itertools.count(1):
        environment = os.environ | {"FAIL_ALLOCATION": str(number)}
        daemon = Daemon([FAILING, "--config", path], env=environment)
        try:
            status = exercise(daemon)
        finally:
            daemon.kill()
        log = "\n".join(daemon.log)
        assert status == 0 or (status == 1 and "memory" in log), f"allocation {number}:\n{log}"
        assert "Sanitizer" not in log, log
        if "failing an allocation" not in log:
            break
    assert number > 40
