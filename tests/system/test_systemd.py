"""What systemd does to the daemon, without systemd."""

import os
import socket

import pytest
from harness import BINARY, PATIENCE, Daemon, Lines, free_port


@pytest.fixture
def notices(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind(str(tmp_path / "notify"))
        receiver.settimeout(PATIENCE)
        yield receiver


def test_it_tells_the_manager_each_change_of_state(start, notices):
    daemon = start(config={}, env=os.environ | {"NOTIFY_SOCKET": notices.getsockname()})
    daemon.reload("bad")
    daemon.reload({})
    daemon.stop()
    assert [notices.recv(100) for _ in range(6)] == [
        b"READY=1",
        b"RELOADING=1",
        b"READY=1\nSTATUS=The last reload failed",
        b"RELOADING=1",
        b"READY=1\nSTATUS=",
        b"STOPPING=1",
    ]


def test_it_feeds_the_watchdog(start, notices):
    daemon = start(
        env=os.environ | {"NOTIFY_SOCKET": notices.getsockname(), "WATCHDOG_USEC": "300000"}
    )
    assert [notices.recv(100) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
    notices.close()
    assert daemon.stop() == 0


def test_the_journal_gets_priorities_and_no_line_per_request(start):
    daemon = start(config={}, env=os.environ | {"JOURNAL_STREAM": "1:1"})
    daemon.allows("u")
    daemon.post("check", "bad")
    daemon.reload({"bad\nline": 1})
    assert [line[:3] for line in daemon.log] == ["<6>", "<6>", "<3>"]


def test_state_and_tokens_come_from_the_units_directories(start, tmp_path):
    (tmp_path / "admin-token").write_text("secret\n")
    directories = dict.fromkeys(["STATE_DIRECTORY", "CREDENTIALS_DIRECTORY"], str(tmp_path))
    daemon = start(env=os.environ | directories)
    assert daemon.post("prune", {}).status == 401
    assert daemon.post("prune", {}, {"Authorization": "Bearer secret"}).status == 200
    assert (tmp_path / "state").exists()


def test_the_first_caller_activates_it():
    port = free_port()
    daemon = Daemon(["systemd-socket-activate", "--listen", f"127.0.0.1:{port}", BINARY])
    try:
        daemon.wait_for_log("Listening on")
        with Lines(socket.create_connection(("127.0.0.1", port), PATIENCE)) as lines:
            assert lines.ask({"user": "u"})["allowed"]
    finally:
        assert daemon.stop() == 0


def inheriting(listener, *flags):
    script = 'exec 3<&0 </dev/null; LISTEN_PID=$$ LISTEN_FDS=1 exec "$@"'
    return Daemon(["sh", "-c", script, "sh", BINARY, *flags], stdin=listener)


def test_a_caller_waits_out_a_restart_on_an_inherited_socket(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for remaining in (4, 3):
            with Lines(socket.create_connection(listener.getsockname(), PATIENCE)) as lines:
                lines.send({"user": "u"})
                daemon = inheriting(listener, "--state-dir", tmp_path, "--refill", "0")
                try:
                    assert lines.receive()["remaining"] == remaining
                finally:
                    assert daemon.stop() == 0


def test_an_inherited_public_socket_needs_auth():
    with socket.create_server(("0.0.0.0", 0)) as listener:
        daemon = inheriting(listener)
        try:
            daemon.wait_for_log("beyond loopback")
        finally:
            status = daemon.stop()
    assert status == 1
