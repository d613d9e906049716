"""Several daemons on one Redis or one Cluster, and what happens when it fails."""

import os
import random
import time
from contextlib import ExitStack

import pytest
from conda import conda_program
from harness import PATIENCE, encode, in_background, wait_until
from redis_fronts import CAPACITY, KEY, assert_unavailable, outcomes, race, spent, user_on


@pytest.mark.concurrent
@pytest.mark.parametrize("program", ["redis-server", "valkey-server"])
def test_three_daemons_grant_exactly_the_capacity(serve, front, program):
    server = serve(
        program=program if program == "redis-server" else conda_program(program, program)
    )
    results = race([front(server.address) for _ in range(3)], [{"user": "u"}] * 2000)
    assert (results.count(True), results.count(False)) == (CAPACITY, 2000)


@pytest.mark.concurrent
def test_three_daemons_grant_exactly_the_capacity_while_the_slot_moves(cluster, front):
    daemons = [front(node.address) for node in cluster.nodes]
    slot = cluster.nodes[0].cluster("KEYSLOT", KEY)
    source = cluster.owner(slot)
    target = next(node for node in cluster.nodes if node is not source)
    with in_background(lambda: race(daemons, [{"user": "u"}] * 25)) as rounds:

        def await_a_round():
            seen = len(rounds)
            wait_until(lambda: len(rounds) > seen + 1)

        cluster.move_slot(slot, source, target, midway=await_a_round)
        wait_until(lambda: False in rounds[-1])
    results = [outcome for each in rounds for outcome in each]
    assert results.count(True) == CAPACITY and set(results) == {True, False}
    errors = source.client.info("errorstats")
    assert "errorstat_ASK" in errors and "errorstat_MOVED" in errors


def test_a_cluster_failover_is_followed(cluster, front):
    daemon = front(cluster.nodes[0].address, timeout=1)
    primary = cluster.owner(cluster.nodes[0].cluster("KEYSLOT", KEY))
    replica = cluster.add_node()
    wait_until(lambda: primary.port in [each[2][1] for each in replica.cluster("SLOTS")])
    replica.cluster("REPLICATE", primary.id)
    wait_until(lambda: daemon.call("check", user="u", tokens=7).get("allowed"))
    wait_until(lambda: replica.client.dbsize() == 1, "the bucket to be replicated")
    before = spent(daemon)

    with in_background(lambda: outcomes(daemon, [{"user": "other"}])):
        primary.kill()
        wait_until(lambda: daemon.get("/readyz").status == 503)
        replica.cluster("FAILOVER", "TAKEOVER")
        reply = wait_until(lambda: daemon.call("peek", user="u").get("count"), "the new primary")
    assert reply == before


@pytest.mark.concurrent
def test_all_across_slots_never_grants_too_much(shared_cluster, front, tmp_path):
    daemons = [
        front(shared_cluster.nodes[0].address, limit=(40, 0), prefix=f"{tmp_path}:")
        for _ in range(3)
    ]
    org = {"user": "acme", "policy": "org"}
    requests = [{"all": [{"user": f"u{n % 10}"}, org]} for n in range(200)]
    results = race(daemons, requests)
    by_user = [results[n::10].count(True) for n in range(10)]
    assert all(0 < by_user[n] <= spent(daemons[0], f"u{n}") <= 40 for n in range(10))
    assert sum(by_user) <= spent(daemons[0], **org)


def test_a_partial_take_across_slots_is_undone(shared_cluster, front, tmp_path):
    address = shared_cluster.nodes[0].address
    first, second = (front(address, limit=(1, 0), prefix=f"{tmp_path}:") for _ in range(2))
    assert first.allows("u")
    org = {"user": "acme", "policy": "org"}
    assert not second.call("check", all=[{"user": "u"}, org])["allowed"]
    assert spent(first, **org) == 0


def test_a_wrong_guess_about_a_user_never_touches_the_organisation(cluster, front):
    first, second = (front(cluster.nodes[0].address, limit=(1, 0)) for _ in range(2))
    user, org = (user_on(cluster, node) for node in cluster.nodes[:2])
    assert first.allows(user)
    assert not second.call("check", all=[{"user": user}, {"user": org, "policy": "org"}])["allowed"]
    assert cluster.nodes[1].client.info("commandstats")["cmdstat_mget"]["calls"] == 1


@pytest.mark.parametrize("harm", ["kill", "freeze"])
def test_one_bad_primary_fails_only_the_requests_that_need_it(cluster, front, harm):
    for node in cluster.nodes:
        node.client.config_set("cluster-require-full-coverage", "no")
    healthy, shared, doomed = (user_on(cluster, node) for node in cluster.nodes)
    daemon = front(cluster.nodes[0].address, limit=(100, 0), timeout=1)
    org = {"user": shared, "policy": "org"}
    requests = [{"all": [{"user": user}, org]} for user in (healthy, doomed)]
    getattr(cluster.nodes[2], harm)()
    assert outcomes(daemon, requests[1:]) == ["store_unavailable"]
    assert outcomes(daemon, requests * 10) == [True, "store_unavailable"] * 10
    assert spent(daemon, **org) == 10


def test_an_undo_spares_an_equal_bucket_that_another_daemon_wrote(cluster, front):
    first, second = (front(cluster.nodes[0].address, limit=(1, 0)) for _ in range(2))
    a, b = ({"user": user_on(cluster, node)} for node in cluster.nodes[:2])
    b["policy"] = "org"
    second.call("check", tokens=CAPACITY, timestamp=100, **b)
    cluster.nodes[1].freeze()
    with first.lines() as lines:
        lines.send({"all": [a, b], "timestamp": 100})
        wait_until(cluster.nodes[0].client.dbsize)
        second.call("refund", timestamp=100, **a)
        assert second.allows(timestamp=100, **a)
        cluster.nodes[1].thaw()
        assert not lines.receive().get("allowed")
    assert not second.allows(timestamp=100, **a)


def test_separate_checks_of_one_user_pass_while_their_slot_moves(cluster, front):
    daemon = front(cluster.nodes[0].address)
    source, target, _ = cluster.nodes
    user = user_on(cluster, source)
    daemon.allows(user)

    def check_both():
        assert outcomes(daemon, [{"user": user}, {"user": user, "policy": "org"}]) == [True] * 2

    cluster.move_slot(source.cluster("KEYSLOT", user), source, target, midway=check_both)


def test_a_moving_slot_fails_only_the_requests_that_need_it(cluster, front):
    daemon = front(cluster.nodes[0].address, timeout=2)
    source, target, other = cluster.nodes
    user, org = {"user": user_on(cluster, source)}, {"user": user_on(cluster, other)}
    daemon.call("check", **user)
    slot = source.cluster("KEYSLOT", user["user"])
    target.cluster("SETSLOT", slot, "IMPORTING", source.id)
    source.cluster("SETSLOT", slot, "MIGRATING", target.id)
    split = {"all": [org, user, user | {"policy": "org"}]}
    assert outcomes(daemon, [split, org]) == ["store_unavailable", True]
    assert spent(daemon, **org) == 1


def test_it_is_not_ready_while_redis_loads(serve, front):
    server = serve("--key-load-delay", 20_000, "--loading-process-events-interval-bytes", 1024)
    server.client.mset({n: os.urandom(1024) for n in range(2000)})
    server.client.save()
    daemon = front(server.address)
    server.kill()
    server.launch()
    wait_until(lambda: b"loading" in daemon.get("/readyz").body)


def test_a_right_guess_takes_one_commit(server, front):
    daemon, other = front(server.address), front(server.address)
    for _ in range(5):
        daemon.allows("u")
    assert (daemon.counted("store_commits"), daemon.counted("store_conflicts")) == (5, 0)
    assert other.call("check", user="u")["remaining"] == CAPACITY - 6
    assert (other.counted("store_commits"), other.counted("store_conflicts")) == (2, 1)


def test_waiting_requests_share_a_commit(server, front):
    daemon = front(server.address)
    assert len(daemon.post("check", [{"user": "u"}] * 1000).json) == 1000
    assert daemon.counted("store_commits") == 1


def test_a_denial_is_confirmed_by_redis(server, front):
    daemon = front(server.address, limit=(1, 0))
    assert daemon.allows("u") and not daemon.allows("u")
    server.client.delete(KEY)
    assert daemon.allows("u")


def test_a_denial_and_removing_nobody_write_nothing(server, front):
    daemon = front(server.address, limit=(1, 1, "1h"))
    assert daemon.allows("u")
    changes = server.client.info()["rdb_changes_since_last_save"]
    for n in range(20):
        assert not daemon.allows("u") and not daemon.allows(n, tokens=2)
        assert daemon.call("remove", user=n) == {"removed": 0}
    assert server.client.info()["rdb_changes_since_last_save"] == changes


def test_daemons_that_disagree_grant_no_more_than_the_larger_capacity(server, front):
    daemons = [front(server.address, limit=(capacity, 0)) for capacity in (100, 10)]
    assert sum(daemons[n % 2].allows("u") for n in range(1000)) == 100


@pytest.mark.parametrize("seed", range(3))
def test_no_mix_of_daemons_prunes_and_restarts_makes_tokens(server, front, seed):
    draw = random.Random(seed).randint
    limits = [(draw(0, 100), draw(0, 5)) for _ in range(4)]
    largest, fastest = map(max, zip(*limits))
    daemons = [front(server.address, limit=limit) for limit in limits[:3]]
    now = excess = 0
    for _ in range(300):
        elapsed, which, event = draw(0, 1) * draw(0, 9), draw(0, 2), draw(0, 50)
        now, excess = now + elapsed, max(excess - elapsed * fastest, 0)
        if event == 0:
            daemons[which].kill()
            daemons[which] = front(server.address, limit=limits[draw(0, 3)])
        elif event < 10:
            daemons[which].call("prune", timestamp=now)
        tokens = draw(0, 1) * draw(0, 30) + 1
        excess += tokens * daemons[which].allows("u", tokens=tokens, timestamp=now)
        assert excess <= largest, f"seed {seed}"


def test_a_marked_value_is_still_the_bucket(server, front):
    daemon = front(server.address)
    daemon.allows("u", tokens=3)
    server.client.append(KEY, b"\x01\xff")
    assert spent(daemon) == 3
    assert not server.client.get(KEY).endswith(b"\xff")


def test_the_first_value_format_still_opens(server, front):
    server.client.set(KEY, bytes.fromhex("b1 00 904e 00 00 c0843d 07 00 00 00 01020304"))
    assert spent(front(server.address)) == 7


def test_keys_expire_as_buckets_are_forgotten(server, front):
    daemon = front(server.address, limit=(500, 1))
    daemon.allows("u", tokens=100)
    daemon.allows("stamped", tokens=100, timestamp=0)
    daemon.allows("u", policy="org")
    daemon.call("resize", user="sized", capacity=3)
    assert 160 - PATIENCE < server.client.ttl(KEY) <= 160
    assert 3760 - PATIENCE < server.client.ttl("ratelimitd:{stamped}:default") <= 3761
    assert server.client.ttl("ratelimitd:{u}:org") == -1
    assert server.client.ttl("ratelimitd:{sized}:default") == -1


@pytest.mark.parametrize(
    "value", [b"", b"?", b"text", b"\xb1\x00", b"\xb1" * 5000, b"\xbf" * 99, ["a list"]]
)
def test_a_foreign_value_fails_only_its_own_requests(server, front, value):
    daemon = front(server.address)
    server.client.rpush(KEY, *value) if isinstance(value, list) else server.client.set(KEY, value)
    before = server.client.dump(KEY)
    requests = [{"user": "v"}, {"all": [{"user": "v"}, {"user": "u"}]}, {"user": "v"}]
    assert outcomes(daemon, requests) == [True, "store_unavailable", True]
    assert_unavailable(daemon, "not a bucket")
    assert spent(daemon, "v") == 2
    assert daemon.call("reset", policy="default") == {"removed": 1}
    assert server.client.dump(KEY) == before
    server.client.delete(KEY)
    assert daemon.allows("u")


def test_reset_stays_inside_its_prefix(server, front):
    starred, plain = front(server.address, prefix="a*[?]"), front(server.address, prefix="ab?")
    for daemon in (starred, plain):
        outcomes(daemon, [{"user": n} for n in range(1500)], in_flight=500)
    assert starred.call("reset", policy="default") == {"removed": 1500}
    assert server.client.dbsize() == 1500 and spent(plain, 7) == 1
    assert "cmdstat_keys" not in server.client.info("commandstats")


def test_flushed_scripts_lose_no_request(server, front):
    daemon = front(server.address)
    daemon.allows("warm")
    server.client.script_flush()
    with in_background(server.client.script_flush):
        assert outcomes(daemon, [{"user": "u"}] * 1000, in_flight=5) == [True] * 1000
    assert spent(daemon) == 1000 and daemon.counted("store_redirects") > 0


@pytest.mark.concurrent
@pytest.mark.parametrize("harm, cure", [("freeze", "thaw"), ("kill", "start")])
def test_an_outage_under_load_grants_nothing_unpaid(serve, front, harm, cure):
    server = serve("--appendonly", "yes", "--appendfsync", "no")
    daemon = front(server.address, limit=(10**9, 0), timeout="100ms")
    with in_background(lambda: outcomes(daemon, [{"user": "u"}] * 20)) as batches:
        wait_until(lambda: any(True in batch for batch in batches))
        getattr(server, harm)()
        assert_unavailable(daemon, "Redis")
        wait_until(lambda: daemon.get("/readyz").status == 503)
        assert daemon.get("/healthz").status == 200
        assert daemon.metrics()["ratelimitd_store_up"] == 0
        getattr(server, cure)()
        wait_until(lambda: True in batches[-1], "the store to come back")
    results = [outcome for batch in batches for outcome in batch]
    total = wait_until(lambda: daemon.call("peek", user="u").get("count"))
    assert results.count(True) <= total <= len(results) + 1
    assert set(results) == {True, "store_unavailable"}


def test_a_reply_past_its_deadline_grants_nothing_and_is_not_sent_again(server, front):
    daemon = front(server.address, timeout="500ms")
    server.freeze()
    assert_unavailable(daemon, "in time")
    server.thaw()
    wait_until(lambda: "count" in daemon.call("peek", user="u"))
    assert spent(daemon) <= 1


def test_the_queue_is_bounded(server, front):
    daemon = front(server.address)
    body = encode([{"all": [{"user": "u"}] * 16}] * 1000)
    with ExitStack() as stack:
        connections = [stack.enter_context(daemon.connect()) for _ in range(6)]
        for connection in connections:
            connection.sendall(body)
        # Only now, since nothing is queued after a second of silence.
        server.freeze()
        for connection in connections:
            connection.sendall(b"\n")
        wait_until(lambda: daemon.counted("store_queue_refusals") == 1)
        server.thaw()


def test_a_daemon_killed_mid_commit_leaves_whole_buckets(server, front):
    victim, survivor = front(server.address), front(server.address)
    both = {"all": [{"user": "u"}, {"user": "v"}]}
    with victim.lines() as lines:
        lines.send(*[both] * 5000)
        granted = sum(lines.receive()["allowed"] for _ in range(100))
        victim.kill()
    wait_until(lambda: len(server.client.client_list()) == 2, "Redis to drop the victim")
    assert granted <= spent(survivor, "u") == spent(survivor, "v")


def test_it_starts_before_redis_does(server, front):
    server.kill()
    daemon = front(server.address, ready=False)
    assert_unavailable(daemon, "cannot be reached")
    assert daemon.post("reset", {"policy": "default"}).status == 503
    server.start()
    daemon.wait_for_store()
    assert daemon.allows("u")
    assert sum("cannot use Redis" in line for line in daemon.log) == 1


def test_clocks_that_differ_make_no_tokens(server, front):
    daemons = [front(server.address, limit=(5, 1)) for _ in range(2)]
    now = int(time.time())
    granted = [
        daemons[n % 2].allows("u", timestamp=now - 100 + n // 2 - 30 * (n % 2)) for n in range(100)
    ]
    assert sum(granted) == 5 + 49
