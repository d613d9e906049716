"""A bucket that many daemons want at once. tests/unit/fleet has the timing and the faults."""

import uuid

import pytest
from harness import in_background, in_parallel, wait_until
from redis_fronts import KEY, outcomes, spent

HOT = b"\xbf"
POLICIES = {
    "small": {"capacity": 600, "refill": 0},
    "yearly": {"capacity": 600, "resets": "year", "time_zone": "Asia/Tokyo"},
    "strict": {"capacity": 600, "refill": 0, "block": "1h"},
    "planned": {"capacity": 5, "refill": 0, "plans": {"pro": {"capacity": 600}}},
    "quick": {"capacity": 5, "refill": 300},
    "secondly": {"capacity": 100, "resets": "second"},
}


@pytest.fixture
def fleet(front, relay):
    """fleet(server, size) gives daemons that are 5 ms from it."""

    def start_fleet(server, size, **settings):
        address = relay(server, delay=0.005)
        return [front(address, policy=POLICIES, **settings) for _ in range(size)]

    return start_fleet


def crowd(daemons, requests_of):
    lists = in_parallel(lambda n: outcomes(daemons[n], requests_of(n), 2), len(daemons))
    return [outcome for each in lists for outcome in each]


def total(daemons, counter):
    return sum(daemon.counted(counter) for daemon in daemons)


@pytest.mark.concurrent
def test_sixteen_daemons_share_a_bucket_exactly_and_seldom_lose_a_round(server, fleet):
    daemons = fleet(server, 16)
    for fields in ({"policy": "small"}, {"policy": "yearly"}, {"policy": "planned", "plan": "pro"}):
        results = crowd(daemons, lambda n: [{"user": "u"} | fields] * 60)
        assert (results.count(True), results.count(False)) == (600, 360)
        assert server.client.get(f"ratelimitd:{{u}}:{fields['policy']}").startswith(HOT)
        assert spent(daemons[0], policy=fields["policy"]) == 600
    # A pair of requests may lose one round to an old guess.
    assert total(daemons, "store_conflicts") < 2 * (3 * 16 * 30)
    assert server.client.ttl("ratelimitd:{u}:small") == -1
    assert server.client.ttl("ratelimitd:{u}:yearly") > 365 * 86400


@pytest.mark.concurrent
@pytest.mark.parametrize("kind", ["redis", "cluster"])
def test_a_hot_bucket_inside_all_charges_only_those_who_pass(request, front, fleet, kind):
    shared, prefix = request.getfixturevalue(f"shared_{kind}"), f"{uuid.uuid4()}:"
    settings = {"limit": (20, 0), "prefix": prefix}
    if kind == "redis":
        daemons = fleet(shared, 8, **settings)
    else:
        daemons = [front(shared.nodes[0].address, policy=POLICIES, **settings) for _ in range(8)]
    org = {"user": "acme", "policy": "small"}
    results = crowd(
        daemons, lambda n: [{"all": [{"user": f"{n}/{k // 25}"}, org]} for k in range(125)]
    )
    assert (results.count(True), results.count(False)) == (600, 400)
    by_user = [spent(daemons[0], f"{n}/{k}") for n in range(8) for k in range(5)]
    assert by_user == [results[first : first + 25].count(True) for first in range(0, 1000, 25)]
    assert spent(daemons[0], **org) == 600


@pytest.mark.parametrize("policy, burst, rate", [("quick", 5, 300), ("secondly", 200, 100)])
def test_a_hot_bucket_refills_by_the_clock_of_redis(server, fleet, policy, burst, rate):
    def now():
        seconds, micros = server.client.time()
        return seconds + micros / 1e6

    daemons, results, started = fleet(server, 6), [], now()
    while results.count(True) < 300:
        results += crowd(daemons, lambda n: [{"user": "u", "policy": policy}] * 20)
    assert results.count(True) <= burst + rate * (now() - started)
    assert set(results) <= {True, False}


def test_other_operations_get_their_turn_at_a_hot_bucket(server, fleet):
    admin, *daemons = fleet(server, 7, limit=(10**9, 0))
    with in_background(lambda: crowd(daemons, lambda n: [{"user": "u"}] * 20)) as rounds:
        for n in range(5):
            wait_until(lambda: (server.client.get(KEY) or b"").startswith(HOT))
            assert admin.call("refund", user="u", tokens=1)["refunded"] == 1
            assert admin.allows("u", id=f"job-{n}", tokens=3)
    granted = sum(each.count(True) for each in rounds)
    assert spent(admin) == granted + 10


def test_a_denial_by_a_hot_bucket_starts_its_block(server, fleet):
    daemons = fleet(server, 6)
    assert crowd(daemons, lambda n: [{"user": "u", "policy": "strict"}] * 110).count(True) == 600
    assert daemons[0].call("peek", user="u", policy="strict")["blocked"]
    assert total(daemons, "blocks") == 1


def test_a_bucket_that_one_daemon_has_to_itself_cools_down(server, fleet):
    daemons = fleet(server, 6)
    crowd(daemons, lambda n: [{"user": "u"}] * 30)
    assert server.client.get(KEY).startswith(HOT)
    wait_until(lambda: daemons[0].allows("u") and not server.client.get(KEY).startswith(HOT))
