"""What policies answer when the store cannot."""

import pytest
from harness import in_parallel, wait_until

LIMIT = {"capacity": 5, "refill": 0}
POLICIES = {
    "open": LIMIT | {"on_failure": "allow", "overrides": {"banned": {"capacity": 0}}},
    "alone": LIMIT | {"on_failure": "local"},
    "large": {"capacity": 1000, "refill": 0, "on_failure": "local"},
    "seats": {"capacity": 1, "lease": "1h", "on_failure": "local"},
    "trial": LIMIT | {"shadow": True},
}


def verdict(daemon, *names, user="u", **fields):
    """Whether it is allowed and whether degraded, or the error's code."""
    reply = daemon.call("check", all=[{"user": user, "policy": name} for name in names], **fields)
    return reply["error"]["code"] if "error" in reply else (reply["allowed"], "degraded" in reply)


@pytest.fixture
def daemon(server, front):
    return front(server.address, policy=POLICIES)


def test_allow_lets_checks_pass_unless_the_capacity_is_zero(server, daemon):
    assert verdict(daemon, "open") == (True, False)
    server.kill()
    reply = daemon.post("check", {"user": "u", "policy": "open", "tokens": 99})
    assert (reply.status, reply.json["allowed"], reply.json["degraded"]) == (200, True, True)
    assert verdict(daemon, "open", user="banned") == (False, True)
    assert daemon.post("peek", {"user": "u", "policy": "open"}).status == 503
    assert daemon.counted("degraded_answers") == 2
    assert daemon.call("policies")["policies"]["open"]["on_failure"] == "allow"


@pytest.mark.parametrize("harm", ["freeze", "fill"])
def test_local_goes_on_from_the_last_state_and_redis_never_learns(server, daemon, harm):
    assert daemon.allows("u", policy="alone", tokens=2)
    server.freeze() if harm == "freeze" else server.client.config_set("maxmemory", 1)
    wait_until(lambda: daemon.metrics()["ratelimitd_store_up"] == 0)
    assert daemon.get("/readyz").status == 200
    assert [verdict(daemon, "alone") for _ in range(5)] == [(True, True)] * 3 + [(False, True)] * 2

    server.thaw() if harm == "freeze" else server.client.config_set("maxmemory", 0)
    wait_until(lambda: daemon.metrics()["ratelimitd_store_up"] == 1)
    reply = daemon.call("check", user="u", policy="alone")
    assert reply["remaining"] == 2 and "degraded" not in reply

    server.kill()
    assert [verdict(daemon, "alone")[0] for _ in range(3)] == [True, True, False]


@pytest.mark.parametrize("forget", [{"op": "remove", "user": "u"}, {"op": "reset"}], ids=str)
@pytest.mark.parametrize("was_spent_alone", [True, False])
def test_what_an_admin_erased_stays_so_in_the_next_outage(server, daemon, forget, was_spent_alone):
    def set_memory(limit):
        server.client.config_set("maxmemory", limit)
        wait_until(lambda: daemon.metrics()["ratelimitd_store_up"] == (limit == 0))

    set_memory(int(was_spent_alone))
    assert daemon.allows("u", policy="alone", tokens=5)
    set_memory(0)
    with daemon.lines() as lines:
        assert "removed" in lines.ask(forget | {"policy": "alone"})
    server.kill()
    assert verdict(daemon, "alone") == (True, True)


@pytest.mark.concurrent
def test_local_is_exact_among_connections(server, daemon):
    assert daemon.allows("u", policy="large", tokens=100)
    server.kill()

    def ask(_):
        with daemon.lines() as lines:
            replies = lines.ask_all([{"user": "u", "policy": "large"}] * 300, in_flight=10)
        return sum(reply["allowed"] for reply in replies)

    assert sum(in_parallel(ask, 4)) == 900


def test_local_settles_leases_and_refuses_an_admins_changes(server, daemon):
    assert verdict(daemon, "seats", id="a") == (True, False)
    server.kill()
    assert verdict(daemon, "seats", id="b") == (False, True)
    reply = daemon.call("settle", user="u", policy="seats", id="a")
    assert reply["held"] and reply["degraded"]
    assert verdict(daemon, "seats", id="b") == (True, True)
    assert daemon.post("remove", {"user": "u", "policy": "seats"}).status == 503


def test_the_strictest_applies_and_a_shadow_policy_never_fails_a_check(server, daemon):
    server.kill()
    assert verdict(daemon, "open", "alone", "default") == "store_unavailable"
    assert [verdict(daemon, "open", "alone")[0] for _ in range(6)] == [True] * 5 + [False]
    assert verdict(daemon, "trial") == verdict(daemon, "trial", "open") == (True, True)
    assert verdict(daemon, "trial", "default") == "store_unavailable"


@pytest.mark.parametrize(
    "name, expected", [("open", (True, True)), ("alone", "table_full"), ("default", "table_full")]
)
def test_only_allow_passes_a_full_table(start, name, expected):
    daemon = start(config={"max_memory_mb": 16, "policies": POLICIES | {"default": LIMIT}})
    with daemon.lines() as lines:
        replies = lines.ask_all([{"user": f"{n:01000}", "policy": name} for n in range(17_000)])
    assert replies[0]["allowed"] and "degraded" not in replies[0]
    assert verdict(daemon, name, user="n" * 1000) == expected
