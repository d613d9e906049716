"""Kills at random moments under load, each compared with what the callers were told."""

import random
import subprocess
import threading
import time
from contextlib import suppress

import pytest
from harness import PATIENCE, encode, in_parallel, policies, wait_until

CAPACITY = 10**12
CONFIG = policies(default=(CAPACITY, 0), filler=(1, 0)) | {"workers": 2}
CONFIG["policies"]["window"] = {"capacity": CAPACITY, "window": "1d"}
CALLERS = 3

pytestmark = pytest.mark.release_only


class Caller:
    """Takes from two buckets of its own and from one that all share, in one transaction."""

    def __init__(self, name):
        self.buckets = [{"user": name}, {"user": name, "policy": "window"}, {"user": "shared"}]
        self.sent = self.answered = 0

    def call_until_cut_off(self, daemon, has_begun):
        burst = (encode({"all": self.buckets}) + b"\n") * 20
        with suppress(OSError), daemon.lines() as lines:
            while True:
                self.sent += 20
                lines.socket.sendall(burst)
                for _ in range(20):
                    if not lines.reader.readline().endswith(b"]}\n"):
                        return
                    self.answered += 1
                has_begun.set()


def spent(daemon, bucket):
    return CAPACITY - daemon.call("peek", **bucket)["remaining"]


def crash_under_load(daemon, callers, wait):
    has_begun = threading.Event()

    def play(number):
        if number < len(callers):
            return callers[number].call_until_cut_off(daemon, has_begun)
        try:
            assert has_begun.wait(PATIENCE)
            wait()
        finally:
            daemon.kill()

    in_parallel(play, len(callers) + 1)


def compare(daemon, callers):
    for caller in callers:
        own, window, shared = (spent(daemon, bucket) for bucket in caller.buckets)
        assert caller.answered <= own == window <= caller.sent
        caller.sent = caller.answered = own
    assert shared == sum(caller.answered for caller in callers)
    assert daemon.counted("damaged_state_files") == 0


@pytest.mark.parametrize("seed", range(4))
def test_what_was_answered_survives_and_no_transaction_is_half_there(start, tmp_path, seed):
    draw = random.Random(seed)
    callers = [Caller(f"caller {n}") for n in range(CALLERS)]
    daemon = start("--state-dir", tmp_path / "state", config=CONFIG)
    for _ in range(50):
        crash_under_load(daemon, callers, lambda: time.sleep(draw.random() / 50))
        daemon = start("--state-dir", tmp_path / "state", config=CONFIG)
        compare(daemon, callers)


def test_the_same_when_the_kill_comes_in_a_checkpoint(start, tmp_path):
    """After a crash, the next daemon soon makes one."""
    draw = random.Random(1)
    callers = [Caller(f"caller {n}") for n in range(CALLERS)]
    state = tmp_path / "state"
    daemon = start("--state-dir", state, config=CONFIG)
    with daemon.lines() as lines:
        for first in range(0, 50_000, 1000):
            lines.ask(
                [{"user": f"{n:0200}", "policy": "filler"} for n in range(first, first + 1000)]
            )
    daemon.kill()

    def wait_for_a_checkpoint():
        wait_until(lambda: (state / "state.new").exists() or daemon.counted("saves"))
        time.sleep(draw.random() / 40)

    unfinished = 0
    for _ in range(12):
        unfinished += (state / "state.new").exists()
        (state / "state.new").unlink(missing_ok=True)
        daemon = start("--state-dir", state, config=CONFIG)
        compare(daemon, callers)
        assert daemon.call("policies")["policies"]["filler"]["buckets"] == 50_000
        crash_under_load(daemon, callers, wait_for_a_checkpoint)
    assert unfinished > 0


def test_a_copy_made_under_load_has_all_that_was_answered_before(start, tmp_path):
    caller, state, copy = Caller("caller"), tmp_path / "state", tmp_path / "copy"
    copy.mkdir()
    answered = []

    def back_up():
        answered.append(caller.answered)
        subprocess.run(["cp", *sorted(state.glob("journal.*")), state / "state", copy], check=True)

    crash_under_load(start("--state-dir", state, config=CONFIG), [caller], back_up)
    restored = start("--state-dir", copy, config=CONFIG)
    assert 0 < answered[0] <= spent(restored, caller.buckets[0]) <= caller.sent


def test_the_journal_goes_on_from_file_to_file_and_stays_short(start, tmp_path):
    state = tmp_path / "state"
    daemon = start("--state-dir", state, config=CONFIG)
    checks = [{"all": [{"user": f"{n:01000}"} for n in range(16)]}] * 100
    with daemon.lines() as lines:
        for _ in range(100):
            lines.ask(checks)
    wait_until(lambda: len(list(state.glob("journal.*"))) <= 3, "old journals to go")
    assert not (state / "journal.1").exists()
    wait_until(lambda: not daemon.metrics()["ratelimitd_snapshot_failing"])
    daemon.kill()
    assert spent(start("--state-dir", state, config=CONFIG), checks[0]["all"][7]) == 10_000
