"""Finding Redis, logging in to it, and knowing whether it can be used."""

import re
import socket
import time
from contextlib import ExitStack, closing

import pytest
from harness import (
    PATIENCE,
    ROOT,
    free_port,
    in_background,
    make_certificate,
    wait_until,
    with_clock,
)
from redis_fronts import assert_unavailable, outcomes, spent, user_on
from redis_servers import RedisCluster, Sentinel


def add_documented_user(server, *more):
    commands = re.findall(r"(?<=[`\s])\+[a-z|]+", (ROOT / "docs/redis-store.md").read_text())
    server.client.execute_command("ACL SETUSER limiter on >for-us ~ratelimitd:*", *commands, *more)


def tls_options(files, port):
    certificate, key = files.values()
    options = ["--tls-cert-file", certificate, "--tls-key-file", key]
    return ["--tls-port", port, "--tls-ca-cert-file", certificate, *options]


def test_a_password_and_an_acl_user(serve, front, tmp_path):
    server = serve(password="for-admins")
    add_documented_user(server)
    for name in ("for-admins", "for-us", "mistaken"):
        (tmp_path / name).write_text(name + "\r\n")
    assert front(server.address, password_file="for-admins").allows("u")
    daemon = front(server.address, username="limiter", password_file="for-us")
    assert daemon.allows("u") and daemon.call("reset", policy="default") == {"removed": 1}

    refused = front(server.address, password_file="mistaken", ready=False)
    refused.wait_for_log("WRONGPASS")
    assert_unavailable(refused, "cannot be reached")
    assert "mistaken" not in "".join(refused.log)


def test_tls_checks_the_servers_name(serve, front, tmp_path):
    files, port = make_certificate(tmp_path), free_port()
    serve(*tls_options(files, port))
    tls = files | {"ca_file": files["certificate_file"]}
    daemon = front(f"localhost:{port}", tls=tls)
    assert outcomes(daemon, [{"user": n} for n in range(3000)], in_flight=1000) == [True] * 3000
    front(f"127.0.0.1:{port}", tls=tls, ready=False).wait_for_log("mismatch")
    front(f"localhost:{port}", tls=True, ready=False).wait_for_log("self.signed")
    front(f"rediss://localhost:{port}", ready=False).wait_for_log("self.signed")
    assert front(f"rediss://localhost:{port}", tls=tls).allows("u")


def test_an_eviction_policy_is_warned_of(serve, front):
    risky = serve("--maxmemory", "100mb", "--maxmemory-policy", "volatile-lru")
    front(risky.address).wait_for_log("may evict")
    daemon = front(serve("--maxmemory", "100mb").address)
    assert daemon.allows("u") and "evict" not in "".join(daemon.log)


def test_a_full_redis_refuses_and_says_why(server, front):
    daemon = front(server.address)
    server.client.config_set("maxmemory", 1)
    assert_unavailable(daemon, "refused")
    daemon.wait_for_log("OOM")


def test_a_replica_and_separate_servers_are_not_used(serve, server, front):
    other = serve()
    pair = front(server.address, other.address, ready=False)
    wait_until(lambda: "not a Cluster" in pair.get("/readyz").error["message"])
    assert_unavailable(pair, "not a Cluster")

    daemon = front(other.address)
    other.client.replicaof("127.0.0.1", server.port)
    daemon.wait_for_log("not a primary")


def test_the_documented_acl_is_enough_on_a_cluster(cluster, front, tmp_path):
    for node in cluster.nodes:
        add_documented_user(node)
    (tmp_path / "password").write_text("for-us")
    source, target, _ = cluster.nodes
    daemon = front(source.address, username="limiter", password_file="password")
    user = user_on(cluster, source)
    cluster.move_slot(
        source.cluster("KEYSLOT", user), source, target, midway=lambda: daemon.allows(user)
    )
    assert spent(daemon, user) == 2
    assert daemon.call("reset", policy="default") == {"removed": 1}
    assert all(node.client.acl_log() == [] for node in cluster.nodes)


def test_hello_is_never_sent_since_redis_6_0_refuses_it_to_the_documented_user(serve, front):
    server = serve("--rename-command", "HELLO", "")
    add_documented_user(server)
    daemon = front(f"redis://limiter:for-us@{server.address}")
    wait_until(lambda: server.client.info("commandstats")["cmdstat_time"]["calls"] > 3)
    assert daemon.allows("u") and daemon.counted("store_disconnects") == 0


def test_a_user_who_may_not_read_the_clock_is_told_so(server, front):
    add_documented_user(server, "-time")
    front(f"redis://limiter:for-us@{server.address}", ready=False).wait_for_log("NOPERM.*time")


def test_a_url_gives_the_password_and_the_database(serve, front):
    server = serve(password="p@ss/+ word")
    daemon = front(f"redis://:p%40ss%2F+%20word@{server.address}/3")
    assert daemon.allows("u") and list(server.client.info("keyspace")) == ["db3"]
    refused = front(f"redis://:mistaken@{server.address}", ready=False)
    refused.wait_for_log("WRONGPASS")
    assert "mistaken" not in "".join(refused.log) and "word" not in "".join(daemon.log)


def test_a_server_without_auth_does_not_get_the_password_into_the_log(serve, front):
    server = serve("--rename-command", "AUTH", "")
    daemon = front(f"redis://:hunter2@{server.address}", ready=False)
    daemon.wait_for_log("Redis 6 or later")
    assert "hunter2" not in "".join(daemon.log)


def test_a_tls_cluster_that_announces_addresses_and_certifies_a_name(front, tmp_path):
    files = make_certificate(tmp_path, "cache.example")

    def options():
        return [*tls_options(files, free_port()), "--tls-cluster", "yes"]

    with closing(RedisCluster(tmp_path / "cluster", 2, options)) as cluster:
        url = f"rediss://127.0.0.1:{cluster.nodes[0].client.config_get()['tls-port']}"
        tls = files | {"ca_file": files["certificate_file"]}
        daemon = front(url, tls=tls | {"server_name": "cache.example"})
        assert outcomes(daemon, [{"user": n} for n in range(50)]) == [True] * 50
        assert all(node.client.dbsize() > 0 for node in cluster.nodes)
        front(url, tls=tls | {"server_name": "other.example"}, ready=False).wait_for_log("mismatch")


def test_a_primary_listed_with_its_replica_is_named_as_the_cause(serve, server, front):
    replica = serve("--replicaof", "127.0.0.1", server.port)
    daemon = front(replica.address, server.address, ready=False)
    daemon.wait_for_log("lists a replica beside its primary")
    assert_unavailable(daemon, "list only the primary")


def test_an_endpoint_that_hides_shards_is_served(front, relay, tmp_path):
    def hide(reply):
        return reply.replace(b"cluster_enabled:1", b"cluster_enabled:0")

    with closing(RedisCluster(tmp_path / "cluster", 1)) as cluster:
        daemon = front(relay(cluster.nodes[0], rewrite=hide))
        requests = [{"all": [{"user": n}, {"user": "acme", "policy": "org"}]} for n in range(50)]
        assert outcomes(daemon, requests + [{"user": n} for n in range(50)]) == [True] * 100
        assert (spent(daemon, 7), spent(daemon, "acme", policy="org")) == (2, 50)
        assert daemon.call("reset", policy="default") == {"removed": 50}
        assert cluster.nodes[0].client.info("errorstats")["errorstat_CROSSSLOT"]


# Readiness.


def assert_stays_unready(daemon):
    """For longer than the daemon remembers a refusal, or keeps a silent connection."""
    wait_until(lambda: daemon.get("/readyz").status == 503)
    for _ in range(250):
        assert daemon.get("/readyz").status == 503
        assert daemon.metrics()["ratelimitd_store_up"] == 0
        time.sleep(0.01)


@pytest.mark.parametrize(
    "setting, word", [("maxmemory", "OOM"), ("min-replicas-to-write", "NOREPLICAS")]
)
def test_an_idle_daemon_is_unready_until_redis_takes_writes_again(server, front, setting, word):
    daemon = front(server.address)
    server.client.config_set(setting, 1)
    assert_stays_unready(daemon)
    daemon.wait_for_log(word)
    server.client.config_set(setting, 0)
    daemon.wait_for_store()
    assert server.client.dbsize() == 0 and daemon.allows("u")


def test_it_is_unready_while_a_script_keeps_redis_busy(serve, front):
    server = serve("--lua-time-limit", 10)
    daemon = front(server.address)
    with socket.create_connection(("127.0.0.1", server.port)) as other:
        other.sendall(b'EVAL "while true do end" 0\r\n')
        assert_stays_unready(daemon)
        daemon.wait_for_log("BUSY")
        server.client.script_kill()
    daemon.wait_for_store()


def test_it_is_unready_while_the_cluster_is_down(front, tmp_path):
    with closing(RedisCluster(tmp_path / "cluster", 1)) as cluster:
        daemon = front(cluster.nodes[0].address)
        cluster.nodes[0].cluster("DELSLOTS", 0)
        assert_stays_unready(daemon)
        daemon.wait_for_log("CLUSTERDOWN")
        cluster.nodes[0].cluster("ADDSLOTS", 0)
        daemon.wait_for_store()


def test_nobody_waits_out_the_timeout_for_a_frozen_redis(server, front):
    daemon = front(server.address, timeout=100 * PATIENCE)
    server.freeze()
    assert_unavailable(daemon, "in time")
    assert_unavailable(front(server.address, timeout=100 * PATIENCE, ready=False), "reached")
    assert_stays_unready(daemon)
    server.thaw()
    daemon.wait_for_store()


# Redis's clock.


@pytest.mark.release_only
@pytest.mark.parametrize("error", ["+40d", "-40d"])
def test_a_daemon_with_a_wrong_clock_changes_nobodys_balance(server, front, error):
    policy = {"monthly": {"capacity": 5, "resets": "month"}}
    right = front(server.address, limit=(5, 1, "1h"), policy=policy)
    wrong = front(server.address, limit=(5, 1, "1h"), policy=policy, env=with_clock(error))
    assert abs(time.time() - wrong.metrics()["ratelimitd_start_time_seconds"]) > 86400
    for name in ("default", "monthly"):
        assert sum(each.allows("u", policy=name) for each in [right, wrong] * 10) == 5
    assert wrong.call("prune") == {"removed": 0}
    assert wrong.allows("v", tokens=5)
    for daemon in (right, wrong):
        assert 3600 - PATIENCE < daemon.call("check", user="v")["retry_after"] < 3601


# Sentinel.


@pytest.fixture
def watch(tmp_path):
    with ExitStack() as stack:
        yield lambda primary: stack.enter_context(
            closing(Sentinel(tmp_path / f"sentinel-{free_port()}", primary, quorum=1))
        )


@pytest.mark.concurrent
def test_a_sentinel_failover_under_load_is_followed(serve, front, watch):
    primary = serve("--repl-diskless-sync-delay", 0)
    replica = serve("--replicaof", "127.0.0.1", primary.port)
    wait_until(lambda: replica.client.info()["master_link_status"] == "up")
    sentinel = watch(primary)
    wait_until(lambda: sentinel.client.sentinel_slaves("main"))
    addresses = [f"127.0.0.1:{free_port()}", sentinel.address]
    daemon = front(limit=(10**9, 0), sentinels=addresses, primary="main")
    assert daemon.allows("u", tokens=7)
    wait_until(replica.client.dbsize, "the bucket to be replicated")

    with in_background(lambda: outcomes(daemon, [{"user": "other"}] * 5)) as batches:
        wait_until(lambda: batches)
        primary.kill()
        wait_until(lambda: "store_unavailable" in batches[-1])
        wait_until(lambda: batches[-1] == [True] * 5, "the new primary")
    assert spent(daemon) == 7 and replica.client.info()["role"] == "master"
    daemon.wait_for_store()


def test_a_sentinel_that_missed_a_failover_is_not_believed(serve, front, watch):
    old, new = serve(), serve()
    behind, current = watch(old), watch(new)
    current.kill()
    current.file.write_text(
        current.file.read_text().replace("config-epoch main 0", "config-epoch main 1")
    )
    daemon = front(sentinels=[behind.address, current.address], primary="main")
    current.start()
    daemon.wait_for_log(f"the primary is at {new.address}")
    current.kill()
    daemon.wait_for_log("cannot use Sentinel|lost Sentinel")
    assert daemon.allows("u") and (old.client.dbsize(), new.client.dbsize()) == (0, 1)


def test_mistakes_with_sentinels_are_named(server, front, watch):
    sentinel = watch(server)
    daemon = front(sentinels=[sentinel.address], primary="mian", ready=False)
    daemon.wait_for_log('"mian".*No such master')
    assert_unavailable(daemon, "no Sentinel names the primary")
    front(sentinel.address, ready=False).wait_for_log("belongs in store.sentinels")
    front(sentinels=[server.address], primary="main", ready=False).wait_for_log("not a Sentinel")
