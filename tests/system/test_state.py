"""Buckets that survive a restart."""

import hashlib
import resource
import shutil
import signal
import stat
from pathlib import Path

import pytest
from harness import in_parallel, policies, run, wait_until

SAMPLE = Path(__file__).with_name("samples") / "state-1"
MAGIC = b"ratelimitd state\n"


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state-dir" / "state"


@pytest.fixture
def boot(start, state):
    def boot_daemon(limit=(10, 10, "1d"), **options):
        return start("--state-dir", state.parent, config=policies(default=limit), **options)

    return boot_daemon


def remaining(daemon, user="u", **fields):
    return daemon.call("peek", user=user, **fields)["remaining"]


def test_a_restart_refills_nothing(boot, state):
    first = boot()
    first.allows("u", tokens=4)
    assert first.stop() == 0
    assert stat.S_IMODE(state.stat().st_mode) == 0o600
    second = boot()
    assert sum(second.allows("u") for _ in range(10)) == 6


def test_every_kind_of_bucket_comes_back_the_same(boot):
    first = boot()
    own = {"capacity": 7, "refill": 0.3, "period": 7}
    peeks = [{"user": user, "timestamp": 50} for user in ("Zoë\n", "debtor", "sized", "x" * 1024)]
    peeks[0] |= own
    first.call("check", user="Zoë\n", tokens=7, timestamp=1.25, **own)
    first.call("charge", user="debtor", tokens=10**15, timestamp=2)
    first.call("resize", user="sized", capacity=3, refill=0, timestamp=3)
    first.call("check", user="x" * 1024, timestamp=4)
    before = [first.call("peek", **peek) for peek in peeks]
    first.stop()
    second = boot()
    assert [second.call("peek", **peek) for peek in peeks] == before
    assert all(reply["known"] for reply in before)


@pytest.mark.release_only
def test_a_kill_loses_only_what_came_after_the_last_save(boot):
    first = boot()
    first.allows("u", tokens=4)
    wait_until(lambda: first.counted("saves") == 1)
    first.kill()
    assert remaining(boot()) == 6


@pytest.mark.concurrent
def test_an_admin_change_is_on_disk_before_it_is_answered(boot):
    first = boot()

    def resize(n):
        with first.lines() as lines:
            lines.ask_all([{"op": "resize", "user": n * 10 + k, "capacity": 3} for k in range(10)])

    in_parallel(resize, 8)
    assert first.counted("saves") < 80
    first.kill()
    second = boot()
    assert [remaining(second, user) for user in range(80)] == [3] * 80


@pytest.mark.parametrize("clear", [Path.unlink, lambda state: shutil.rmtree(state.parent)])
def test_a_removed_file_or_directory_is_made_again(boot, state, clear):
    first = boot()
    first.call("resize", user="u", capacity=3)
    clear(state)
    first.process.send_signal(signal.SIGUSR1)
    assert first.stop() == 0
    assert remaining(boot()) == 3


def test_an_idle_daemon_writes_nothing(boot, state):
    daemon = boot()
    remaining(daemon)
    daemon.stop()
    assert list(state.parent.iterdir()) == []


def test_the_sample_of_format_1_opens(boot, state):
    state.parent.mkdir()
    shutil.copy(SAMPLE, state)
    daemon = boot((10, 0))
    assert remaining(daemon, "alice") == 6
    assert daemon.call("peek", user="debtor")["debt"] == 5
    assert daemon.call("peek", user="Zoë")["capacity"] == 3
    stamped = {"user": "stamped", "capacity": 2 * 10**9, "refill": 0.5, "period": "1m"}
    assert remaining(daemon, timestamp=1000 + 240, **stamped) == 2
    # It was emptied long ago, and time spent down counts as refill.
    assert remaining(daemon, "rested", capacity=5, refill=1) == 5


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1], lambda data: data[:40] + b"?" + data[41:]],
    ids=["empty", "cut", "changed"],
)
def test_a_damaged_file_is_set_aside(boot, state, damage):
    state.parent.mkdir()
    data = damage(SAMPLE.read_bytes())
    state.write_bytes(data)
    (state.parent / "state.damaged.1").write_text("older")
    daemon = boot()
    daemon.wait_for_log("DAMAGED")
    assert daemon.counted("damaged_state_files") == 1 and remaining(daemon, "alice") == 10
    assert (state.parent / "state.damaged.1").read_text() == "older"
    assert (state.parent / "state.damaged.2").read_bytes() == data


def test_a_newer_file_stops_start_up(state):
    state.parent.mkdir()
    body = MAGIC + b"\x7f" + SAMPLE.read_bytes()[len(MAGIC) + 1 : -32]
    state.write_bytes(body + hashlib.blake2b(body, digest_size=32).digest())
    result = run("--listen", "127.0.0.1:0", "--state-dir", state.parent)
    assert result.returncode == 1 and "newer version" in result.stderr
    assert state.read_bytes().startswith(body)


def test_a_second_daemon_on_the_directory_is_refused(boot, state):
    boot()
    result = run("--listen", "127.0.0.1:0", "--state-dir", state.parent)
    assert result.returncode == 1 and "another ratelimitd" in result.stderr


def test_a_failing_disk_keeps_the_last_good_file(boot, state):
    daemon = boot(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    daemon.call("resize", user="u", capacity=3)
    good = state.read_bytes()
    daemon.post("check", [{"user": n} for n in range(1000)])
    reply = daemon.post("resize", {"user": "u", "capacity": 4})
    assert (reply.status, reply.error["code"]) == (507, "not_saved")
    assert daemon.allows("v") and daemon.metrics()["ratelimitd_snapshot_failing"] == 1
    assert state.read_bytes() == good

    daemon.call("reset", policy="default")
    assert daemon.metrics()["ratelimitd_snapshot_failing"] == 0
