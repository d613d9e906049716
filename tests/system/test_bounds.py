"""Input past a bound is refused, while other callers are served."""

import resource
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from harness import encode, in_parallel, is_sanitized, policies, read_to_end, wait_until, with_clock

MIB = 2**20


@pytest.fixture
def capped(start):
    """A daemon with little memory and few descriptors. A sanitizer needs more address space."""

    def cap():
        resource.setrlimit(resource.RLIMIT_NOFILE, (80, 80))
        if not is_sanitized():
            resource.setrlimit(resource.RLIMIT_DATA, (512 * MIB, 512 * MIB))

    daemon = start("--workers", 2, preexec_fn=cap)
    with daemon.lines() as bystander:
        yield daemon
        assert bystander.ask({"user": "bystander"})["allowed"]


def head(path, length):
    return b"POST /v1/%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (path, length)


def test_headers_over_32_kib(capped):
    assert capped.get("/healthz", {"Cookie": "x" * 32_000}).status == 200
    assert capped.get("/healthz", {"Cookie": "x" * 33_000}).status == 431


@pytest.mark.parametrize("path, bound", [(b"check", 8 * MIB), (b"replay", 64 * MIB)])
def test_a_large_body_is_refused_before_it_is_sent(capped, path, bound):
    with capped.connect() as connection:
        connection.sendall(head(path, bound + 1))
        assert read_to_end(connection).startswith(b"HTTP/1.1 413")


def test_a_body_at_its_bound_is_served(capped):
    assert capped.post("check", b'{"user":"u"}'.ljust(8 * MIB)).status == 200
    replay = b'{"capacity":1,"refill":0,"events":[["u",0,1]]}'.ljust(64 * MIB)
    assert capped.post("replay", replay).json == {"results": [True]}


def test_endless_chunks_are_refused(capped):
    chunks = (b"10000\r\n" + b" " * 0x10000 + b"\r\n") * 130
    reply = capped.exchange(
        b"POST /v1/check HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks
    )
    assert reply.startswith(b"HTTP/1.1 413")


def test_a_long_line_gets_one_error_and_the_next_is_served(capped):
    with capped.lines() as lines:
        lines.send(b"{" + b" " * (9 * MIB), {"user": "u"})
        assert lines.receive()["error"]["code"] == "too_large"
        assert lines.receive()["allowed"]


def test_a_body_of_tiny_values_builds_no_huge_tree(capped):
    assert capped.post("check", b"[" + b"0," * (3 * MIB) + b"0]").status == 413


def test_a_huge_redis_command_is_refused(capped):
    assert capped.exchange(b"*2\r\n$4\r\nECHO\r\n$9000000\r\n").startswith(b"-ERR")


def test_new_connections_wait_when_descriptors_run_out(capped):
    with capped.lines() as early, ExitStack() as crowd:
        early.ask({"user": "u"})
        for _ in range(100):
            crowd.enter_context(capped.connect())
        capped.wait_for_log("new connections must wait")
        assert early.ask({"user": "u"})["allowed"]
        with capped.lines() as late:
            late.send({"user": "v"})
            crowd.close()
            assert late.receive()["allowed"]
    assert capped.counted("accept_pauses") > 0


def test_a_client_that_never_reads_is_paused_and_loses_nothing(start):
    daemon = start("--capacity", 10**9, "--refill", 0)
    line, sent = encode({"user": "u"}) + b"\n", 0
    with daemon.connect() as connection:
        connection.setblocking(False)
        while not daemon.counted("read_pauses"):
            with suppress(BlockingIOError):
                sent += connection.send((line * 20_000)[sent % len(line) :])
        assert daemon.metrics()["ratelimitd_buffered_bytes"] < 5 * MIB
        connection.setblocking(True)
        connection.shutdown(socket.SHUT_WR)
        assert read_to_end(connection).count(b"\n") == -(-sent // len(line))


@pytest.mark.release_only
def test_unfinished_requests_are_bounded_together(capped):
    with ExitStack() as stack:
        for _ in range(36):
            connection = stack.enter_context(capped.connect())
            with suppress(ConnectionError):
                connection.sendall(head(b"check", 8 * MIB) + b" " * (8 * MIB - 1))
        wait_until(lambda: capped.metrics()['ratelimitd_errors_total{code="overloaded"}'])
        assert capped.allows("u")
    wait_until(lambda: capped.metrics()["ratelimitd_buffered_bytes"] == 0)


@pytest.mark.release_only
def test_a_request_that_never_ends_times_out(capped):
    with capped.connect() as connection:
        connection.sendall(head(b"check", 20) + b"{")
        assert read_to_end(connection).startswith(b"HTTP/1.1 408")


def flood(daemon, count, **fields):
    with daemon.lines() as lines:
        arrays = [[{"user": n} | fields for n in range(k, k + 1000)] for k in range(0, count, 1000)]
        return [reply for array in arrays for reply in lines.ask(array)]


def test_a_full_table_forgives_nobody(start):
    daemon = start(config=policies(default=(1, 1, "1h")) | {"max_memory_mb": 1})
    assert daemon.allows("A")
    assert flood(daemon, 30_000)[-1]["error"]["code"] == "table_full"
    assert not daemon.allows("A")
    daemon.wait_for_log("new users are being refused")
    metrics = daemon.metrics()
    assert metrics['ratelimitd_errors_total{code="table_full"}'] > 0
    assert 0.8 * MIB < metrics["ratelimitd_memory_bytes"] < MIB


def test_a_flood_under_one_policy_leaves_the_others_working(start):
    daemon = start(config=policies(trial=(1, 1, "30d"), login=(5, 0)) | {"max_memory_mb": 1})
    assert flood(daemon, 30_000, policy="trial")[-1]["error"]["code"] == "table_full"
    assert all(reply.get("allowed") for reply in flood(daemon, 1000, policy="login"))
    assert flood(daemon, 5000, capacity=5, refill=0)[-1]["error"]["code"] == "table_full"
    assert (
        daemon.allows(0, policy="login")
        and daemon.exchange(b"CL.THROTTLE k 1 1 1\r\n")[0:1] == b"*"
    )
    assert daemon.call("reset", policy="(own)")["removed"] > 0
    assert daemon.allows("new", capacity=5, refill=0)


def test_growing_buckets_and_new_ids_take_no_room_from_other_policies(start):
    config = policies(login=(5, 0)) | {"max_memory_mb": 1}
    config["policies"]["w"] = {"capacity": 100, "window": "1h"}
    daemon = start(config=config)
    assert flood(daemon, 30_000, policy="w")[-1]["error"]["code"] == "table_full"
    for _ in range(12):
        assert all(reply.get("allowed") for reply in flood(daemon, 5000, policy="w"))
    assert daemon.call("check", user=0, policy="w", id="new")["error"]["code"] == "table_full"
    assert daemon.call("peek", user=0, policy="w")["used"] == 13
    assert all(reply.get("allowed") for reply in flood(daemon, 1000, policy="login"))


def test_a_user_who_has_a_bucket_is_never_refused_for_room(start):
    def config(extra):
        overrides = {f"u{n}": {"capacity": 10 + n + extra, "refill": 0} for n in range(400)}
        default = {"capacity": 5 + extra, "refill": 0, "overrides": overrides}
        return {"policies": {"default": default}, "max_memory_mb": 1}

    daemon = start(config=config(0))
    known = [{"user": f"u{n}"} for n in range(500)]
    daemon.post("check", known)
    assert "error" in flood(daemon, 30_000)[-1]
    daemon.reload(config(1000))
    assert all(reply.get("allowed") for reply in daemon.post("check", known).json)


def peak_bytes(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


@pytest.mark.release_only
@pytest.mark.timeout(300)
def test_large_replays_take_turns_within_their_bound(start):
    daemon = start(config={"max_memory_mb": 16})
    events = ",".join(f"[{n},0]" for n in range(4_500_000))
    body = f'{{"capacity":1,"refill":0,"events":[{events}]}}'.encode()

    def replay(_):
        with suppress(ConnectionError):
            # Replays have a low priority, and so wait long on a busy machine.
            reply = daemon.request("POST", "/v1/replay", body, patience=240)
            return reply.body.count(b"true") if reply.status == 200 else reply.error["code"]

    results = in_parallel(replay, 6)
    assert 4_500_000 in results and set(results) <= {4_500_000, "overloaded", None}
    assert peak_bytes(daemon) < 600 * MIB


@pytest.mark.release_only
def test_an_override_takes_under_100_bytes_and_a_reload_twice_that_and_its_text(start):
    count, empty = 300_000, start().resident_bytes()
    overrides = {f"user:{n:08}": {"capacity": n + 1, "refill": 1} for n in range(count)}
    daemon = start(config={"policies": {"p": {"capacity": 1, "refill": 1, "overrides": overrides}}})
    for _ in range(2):
        daemon.reload()
        wait_until(lambda: daemon.resident_bytes() - empty < 100 * count, "memory to go back")
    assert peak_bytes(daemon) - empty < 200 * count + daemon.config_path.stat().st_size


@pytest.mark.release_only
def test_the_sweeper_forgets_full_buckets_by_itself(start):
    config = policies(default=(5, 1), never=(5, 0)) | {"state_dir": "state", "max_memory_mb": 16}
    first = start(config=config)
    first.post("check", [{"user": n} for n in range(200)] + [{"user": 1, "policy": "never"}])
    first.stop()
    daemon = start(config=config, env=with_clock("+2m"))
    wait_until(lambda: daemon.counted("swept_buckets") == 200, "the sweeper")
    assert daemon.metrics()["ratelimitd_buckets"] == 1


def test_a_shadow_policy_turns_nobody_away_from_a_full_table(start):
    config = policies(default=(5, 0), trial=(1, 0)) | {"max_memory_mb": 1}
    config["policies"]["trial"]["shadow"] = True
    daemon = start(config=config)
    daemon.allows("known")
    assert all(reply.get("allowed") for reply in flood(daemon, 30_000, policy="trial"))
    both = daemon.call("check", all=[{"user": "known"}, {"user": "known", "policy": "trial"}])
    assert both["allowed"] and daemon.call("peek", user="known")["remaining"] == 3


def test_full_buckets_make_room_at_the_bound(start):
    daemon = start(config=policies(default=(1, 10**6)) | {"max_memory_mb": 1})
    assert all(reply.get("allowed") for reply in flood(daemon, 40_000))


@pytest.mark.release_only
def test_forgetting_gives_memory_back(start):
    daemon = start("--refill", 0, "--workers", 1)
    flood(daemon, 200_000)
    full = daemon.resident_bytes()
    assert daemon.call("reset", policy="default") == {"removed": 200_000}
    assert daemon.resident_bytes() < full - 8 * MIB
