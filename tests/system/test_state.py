"""Buckets that survive a restart, and the files that they are kept in."""

import hashlib
import os
import resource
import select
import shutil
import stat
import subprocess
import time
from pathlib import Path

import pytest
from harness import BUILD, in_parallel, policies, run, wait_until, with_clock

SAMPLES = Path(__file__).with_name("samples")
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


def files(state):
    return {path.name: path.stat().st_mtime_ns for path in state.parent.iterdir()}


def fill(daemon, count, **fields):
    with daemon.lines() as lines:
        for first in range(0, count, 1000):
            lines.ask([{"user": n} | fields for n in range(first, first + 1000)])


def buckets(daemon):
    return daemon.call("policies")["policies"]["default"]["buckets"]


def test_a_restart_refills_nothing(boot, state):
    first = boot()
    first.allows("u", tokens=4)
    assert first.stop() == 0
    assert list(files(state)) == ["state"]
    second = boot()
    assert sum(second.allows("u") for _ in range(10)) == 6
    assert {stat.S_IMODE(path.stat().st_mode) for path in state.parent.iterdir()} == {0o600}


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


def test_a_kill_loses_nothing_that_was_answered(boot):
    first = boot()
    for user in ("spent", "refunded", "removed"):
        first.allows(user, tokens=4, id="once")
    first.call("refund", user="refunded", tokens=3)
    first.call("remove", user="removed")
    first.allows("reset", capacity=5, refill=0)
    first.call("reset", policy="(own)")
    first.kill()
    second = boot()
    assert [remaining(second, user) for user in ("spent", "refunded", "removed")] == [6, 9, 10]
    assert remaining(second, "reset", capacity=5, refill=0) == 5
    assert second.call("check", user="spent", tokens=4, id="once")["repeated"]


@pytest.mark.concurrent
def test_an_admin_change_needs_no_checkpoint(boot):
    first = boot()
    before = first.counted("saves")

    def resize(n):
        with first.lines() as lines:
            lines.ask_all([{"op": "resize", "user": n * 10 + k, "capacity": 3} for k in range(10)])

    in_parallel(resize, 8)
    assert first.counted("saves") == before
    first.kill()
    second = boot()
    assert [remaining(second, user) for user in range(80)] == [3] * 80


@pytest.mark.parametrize("pattern", ["state", "journal.*", "*", "."])
def test_a_removed_file_or_directory_is_made_again(boot, state, pattern):
    first = boot()
    first.call("resize", user="u", capacity=3)
    before = first.counted("saves")
    if pattern == ".":
        shutil.rmtree(state.parent)
    for path in state.parent.glob(pattern) if pattern != "." else []:
        path.unlink()
    wait_until(lambda: first.counted("saves") > before)
    first.allows("u")
    first.kill()
    assert remaining(boot()) == 2


@pytest.mark.parametrize("is_running", [True, False], ids=["running", "crashed"])
def test_the_removal_of_a_finished_journal_is_noticed(boot, state, is_running):
    first = boot()
    first.allows("u", tokens=10)
    with first.lines() as lines:
        for _ in range(34):
            lines.ask([{"op": "charge", "user": "x" * 1000, "tokens": 1}] * 1000)
    before = first.counted("saves")
    if is_running:
        state.with_name("journal.1").unlink()
        wait_until(lambda: first.counted("saves") > before)
    first.kill()
    state.with_name("journal.1").unlink(missing_ok=True)
    second = boot()
    assert remaining(second) == (0 if is_running else 10)
    assert any("journal.1 is MISSING" in line for line in second.log) != is_running


def test_an_idle_daemon_writes_nothing(boot, state):
    first = boot()
    first.allows("u")
    first.stop()
    saved = files(state)
    daemon = boot()
    started = files(state)
    remaining(daemon)
    daemon.allows("u", tokens=11)
    time.sleep(1.2)
    assert files(state) == started
    daemon.stop()
    assert files(state) == saved


@pytest.mark.release_only
def test_a_step_of_the_wall_clock_refills_nothing_over_a_restart(boot, tmp_path):
    shift = tmp_path / "shift"
    shift.write_text("+0")
    environment = with_clock("") | {"FAKETIME_TIMESTAMP_FILE": str(shift), "FAKETIME_NO_CACHE": "1"}
    del environment["FAKETIME"]
    first = boot(env=environment)
    first.allows("u", tokens=10)
    first.stop()
    second = boot(env=environment)
    shift.write_text("+1d")
    assert second.stop() == 0
    assert remaining(boot(env=environment)) == 0


def test_state_over_the_memory_bound_is_loaded_with_a_warning(boot, start, state):
    first = boot()
    fill(first, 40_000)
    first.stop()
    second = start(
        "--state-dir", state.parent, config=policies(default=(10, 0)) | {"max_memory_mb": 1}
    )
    second.wait_for_log("more than max_memory_mb")
    assert buckets(second) == 40_000


def test_the_sample_of_format_1_opens_and_is_migrated(boot, state):
    state.parent.mkdir()
    shutil.copy(SAMPLES / "state-1", state)
    for _ in range(2):
        daemon = boot((10, 0))
        assert remaining(daemon, "alice") == 6
        assert daemon.call("peek", user="debtor")["debt"] == 5
        assert daemon.call("peek", user="Zoë")["capacity"] == 3
        stamped = {"user": "stamped", "capacity": 2 * 10**9, "refill": 0.5, "period": "1m"}
        assert remaining(daemon, timestamp=1000 + 240, **stamped) == 2
        # It was emptied long ago, and time spent down counts as refill.
        assert remaining(daemon, "rested", capacity=5, refill=1) == 5
        daemon.kill()
        assert state.read_bytes().startswith(MAGIC + b"\x02")


def test_journals_are_not_laid_over_a_file_of_format_1(boot, state):
    first = boot((10, 0))
    first.allows("alice", tokens=10)
    first.kill()
    shutil.copy(SAMPLES / "state-1", state)
    assert remaining(boot((10, 0)), "alice") == 6


def test_the_sample_of_format_2_opens(start, state):
    shutil.copytree(SAMPLES / "state-2", state.parent)
    daemon = start("--state-dir", state.parent, "--config", state.with_name("ratelimitd.json"))

    def ask(operation, user, policy, **fields):
        return daemon.call(operation, user=user, policy=policy, timestamp=1010, **fields)

    assert ask("peek", "Zoë", "bucket")["remaining"] == 6
    assert ask("peek", "banned", "bucket")["capacity"] == 0
    assert not ask("peek", "removed", "bucket")["known"]
    assert ask("peek", "pro", "quota")["remaining"] == 100
    assert ask("check", "blocked", "window")["retry_after"] == 590
    assert ask("settle", "holder", "lease", id="call")["held"]
    assert daemon.counted("damaged_state_files") == 0


@pytest.mark.parametrize("victim", ["state", "journal.*"])
def test_damage_costs_only_the_buckets_in_it(boot, state, victim):
    first = boot()
    fill(first, 20_000)
    first.stop() if victim == "state" else first.kill()
    path = min(state.parent.glob(victim))
    with path.open("r+b") as file:
        file.seek(300_000)
        file.write(b"?" * 100)
    data = path.read_bytes()
    state.with_name("state.damaged.1").write_text("older")

    second = boot()
    second.wait_for_log(f"{path.name} is DAMAGED")
    assert second.counted("damaged_state_files") == 1 and 19_700 < buckets(second) < 20_000
    assert state.with_name("state.damaged.1").read_text() == "older"
    assert state.with_name("state.damaged.2").read_bytes() == data
    second.stop()
    assert boot().counted("damaged_state_files") == 0


@pytest.mark.parametrize("length", [0, -1], ids=["empty", "cut"])
def test_a_damaged_file_of_format_1_is_kept(boot, state, length):
    state.parent.mkdir()
    data = (SAMPLES / "state-1").read_bytes()[:length]
    state.write_bytes(data)
    daemon = boot()
    assert daemon.counted("damaged_state_files") == 1 and remaining(daemon, "alice") == 10
    assert state.with_name("state.damaged.1").read_bytes() == data


def test_a_newer_file_stops_start_up(state):
    state.parent.mkdir()
    body = MAGIC + b"\x7f" + (SAMPLES / "state-1").read_bytes()[len(MAGIC) + 1 : -32]
    state.write_bytes(body + hashlib.blake2b(body, digest_size=32).digest())
    result = run("--listen", "127.0.0.1:0", "--state-dir", state.parent)
    assert result.returncode == 1 and "newer version" in result.stderr
    assert state.read_bytes().startswith(body)


def test_a_second_daemon_on_the_directory_is_refused(boot, state):
    boot()
    result = run("--listen", "127.0.0.1:0", "--state-dir", state.parent)
    assert result.returncode == 1 and "another ratelimitd" in result.stderr


def is_failing(daemon):
    return daemon.metrics()["ratelimitd_snapshot_failing"] == 1


def test_without_a_journal_admin_changes_take_a_checkpoint(boot, state):
    daemon = boot(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    daemon.wait_for_log("File too large; checks go on")
    assert daemon.post("resize", {"user": "u", "capacity": 3}).status == 200
    fill(daemon, 1000)
    reply = daemon.post("resize", {"user": "u", "capacity": 4})
    assert (reply.status, reply.error["code"]) == (507, "not_saved")
    assert daemon.stop() == 1
    assert remaining(boot()) == 3


def test_a_journal_that_is_cut_under_the_daemon_is_replaced(boot, state):
    first = boot()
    for journal in state.parent.glob("journal.*"):
        os.truncate(journal, 0)
    assert first.allows("u", tokens=4)
    wait_until(lambda: not is_failing(first))
    assert first.allows("u")
    first.kill()
    assert remaining(boot()) == 5


def test_a_full_disk_stops_no_check(start, tmp_path):
    own_mounts = ["unshare", "--user", "--map-root-user", "--mount"]
    if subprocess.run([*own_mounts, "true"]).returncode:
        pytest.skip("a small file system needs user namespaces, which this machine refuses")
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = (
        'mount -t tmpfs -o size=2m none "$0" && head -c 1500000 /dev/zero >"$0/filler" && exec "$@"'
    )
    wrapper = [*own_mounts, "sh", "-c", mount, disk]
    daemon = start("--state-dir", disk, config=policies(default=(10, 0)), wrapper=wrapper)
    disk = Path(f"/proc/{daemon.process.pid}/root{disk}")

    fill(daemon, 20_000)
    assert buckets(daemon) == 20_000 and is_failing(daemon)
    daemon.wait_for_log("the disk is full")
    assert daemon.post("resize", {"user": "u", "capacity": 3}).status == 507
    (disk / "filler").unlink()
    daemon.wait_for_log("saving works again")
    assert daemon.allows("u")

    shutil.copytree(disk, tmp_path / "copy")
    second = start("--state-dir", tmp_path / "copy", config=policies(default=(10, 0)))
    assert (buckets(second), remaining(second)) == (20_001, 2)


@pytest.mark.release_only
def test_a_slow_disk_holds_up_admin_changes_and_no_check(boot, tmp_path):
    stall = tmp_path / "stall"
    library = BUILD / "tests/unit/libstalling-disk.so"
    first = boot(env=os.environ | {"LD_PRELOAD": str(library), "STALL_WHILE": str(stall)})
    stall.touch()
    with first.lines() as admin:
        admin.send({"op": "resize", "user": "u", "capacity": 3})
        first.wait_for_log("the disk is too slow")
        assert is_failing(first) and first.allows("u")
        assert not select.select([admin.socket], [], [], 0)[0]
        stall.unlink()
        assert admin.receive()["capacity"] == 3
    first.wait_for_log("saving works again")
