"""The rule on chosen cases, most of them faults that other limiters have had."""

import json
import time
from decimal import Decimal

import pytest
from harness import in_parallel, policies, run

EXAMPLES = [
    (5, 1, [["alice", 0, 4], ["bob", 1, 5], ["alice", 2, 3], ["alice", 3, 2]], "yyyn"),
    (5, 2, [["u", 0, 6], ["u", 0, 5]], "ny"),
    (5, 3, [["u", 0, 5], ["u", 100, 5], ["u", 100, 1]], "yyn"),
]
DAY = 86400

pytestmark = pytest.mark.any_store


def spelt(results):
    return "".join("y" if allowed else "n" for allowed in results)


def verdicts(daemon, limit, times, tokens=1):
    fields = dict(zip(("capacity", "refill", "period"), limit), user="u", tokens=tokens)
    with daemon.lines() as lines:
        replies = lines.ask_all([fields | {"timestamp": at} for at in times])
    return spelt(reply["allowed"] for reply in replies)


@pytest.mark.parametrize("capacity, refill, events, expected", EXAMPLES)
def test_the_examples_through_every_interface(start, capacity, refill, events, expected):
    daemon = start("--capacity", capacity, "--refill", refill)

    def checks(tag):
        return [{"user": user + tag, "timestamp": at, "tokens": n} for user, at, n in events]

    replay = {"capacity": capacity, "refill": refill, "events": events}
    with daemon.lines() as lines:
        results = [
            [daemon.post("check", check).status == 200 for check in checks("http")],
            [reply["allowed"] for reply in daemon.post("check", checks("array")).json],
            [reply["allowed"] for reply in lines.ask_all(checks("lines"))],
            daemon.post("replay", replay).json["results"],
            lines.ask(replay | {"op": "replay"})["results"],
            json.loads(run("replay", "-", input=json.dumps(replay)).stdout)["results"],
        ]
    assert list(map(spelt, results)) == [expected] * 6


def test_polling_never_loses_a_fraction_of_a_token(daemon):
    assert verdicts(daemon, (10, 1, 3), range(31)).count("y") == 20
    assert verdicts(daemon, (1, 2), [n / 4 for n in range(40)]).count("y") == 20


def test_long_periods_and_large_amounts_are_exact(daemon):
    assert verdicts(daemon, (1, 1, "1m"), [0, Decimal("59.999999"), 60]) == "yny"
    assert verdicts(daemon, (1, 1, "30d"), [0, 25 * DAY, 30 * DAY]) == "yny"
    assert verdicts(daemon, (10**9, 10**9), [0, 10**9], tokens=10**9) == "yy"


def test_a_clock_that_goes_back_makes_no_tokens(daemon):
    assert verdicts(daemon, (2, 1), [100, 50, 100, 101]) == "yyny"
    assert daemon.counted("late_timestamps") == 1


def test_timestamps_too_early_or_too_late_change_nothing(daemon):
    daemon.call("check", user="u", timestamp=100)
    early = daemon.post("check", {"user": "u", "timestamp": Decimal("39.999999")})
    late = daemon.post("check", {"user": "u", "timestamp": int(time.time() * 1000)})
    assert (early.status, early.error["code"]) == (409, "timestamp_out_of_order")
    assert (late.status, late.error["code"]) == (400, "timestamp_in_future")
    assert "seconds" in late.error["message"]
    assert daemon.call("peek", user="u", timestamp=100)["remaining"] == 4


def test_a_request_without_a_timestamp_is_never_refused_over_time(daemon):
    assert daemon.allows("u", timestamp=int(time.time()) + 59)
    assert daemon.allows("u")


def test_one_bucket_takes_requests_with_and_without_timestamps(start):
    daemon = start(config=policies(default=(100, 0)))
    stamps = [{}, {"timestamp": int(time.time())}] * 3
    requests = [{"user": n} | stamp for stamp in stamps for n in range(300)]
    with daemon.lines() as lines:
        remaining = [reply["remaining"] for reply in lines.ask_all(requests)]
    assert remaining == [99 - n // 300 for n in range(1800)]


def test_retry_after_is_neither_early_nor_late(start):
    daemon = start(config=policies(default=(1, 1, 2)))
    assert "Retry-After" not in daemon.post("check", {"user": "u", "timestamp": 0}).headers
    replies = [daemon.post("check", {"user": "u", "timestamp": at}) for at in (0, 0.5, 1.9995)]
    assert [reply.headers["Retry-After"] for reply in replies] == ["2", "2", "1"]


def test_asking_again_after_exactly_retry_after_succeeds(start):
    daemon = start(config=policies(default=(1, 3, 7)))
    daemon.allows("u", timestamp=0)
    wait = daemon.call("check", user="u", timestamp=0)["retry_after"]
    assert wait == Decimal("2.333334")
    assert not daemon.allows("u", timestamp=wait - Decimal("0.000001"))
    assert daemon.allows("u", timestamp=wait)


def test_the_impossible_has_no_wait(daemon):
    reply = daemon.post("check", {"user": "u", "capacity": 3, "refill": 1, "tokens": 4})
    assert (reply.status, reply.json["retry_after"], reply.json["remaining"]) == (429, None, 3)
    assert "Retry-After" not in reply.headers


def test_headers_describe_each_limit(start):
    daemon = start(config=policies(default=(5, 1), big=(10**15, 0)))
    headers = daemon.post("check", {"user": "u", "timestamp": 0, "tokens": 4}).headers
    assert headers["RateLimit"] == '"default";r=1;t=1'
    assert headers["RateLimit-Policy"] == '"default";q=5;w=5'
    both = [{"user": "v"}, {"user": "v", "policy": "big"}]
    headers = daemon.post("check", {"all": both}).headers
    assert headers["RateLimit"] == '"default";r=4;t=1, "big";r=999999999999999'
    assert headers["RateLimit-Policy"] == '"default";q=5;w=5, "big";q=999999999999999'


def test_the_header_says_when_more_is_there(start):
    daemon = start(config=policies(default=(1000, 1000, "1h")))

    def headers(tokens):
        found = daemon.post("check", {"user": "u", "timestamp": 0, "tokens": tokens}).headers
        return found["RateLimit"], found["Retry-After"]

    assert headers(0) == ('"default";r=1000;t=0', None)
    assert headers(1000) == ('"default";r=0;t=4', None)
    assert headers(1) == ('"default";r=0;t=4', "4")
    assert headers(10) == ('"default";r=0;t=36', "36")
    assert headers(1001) == ('"default";r=0', None)


def test_a_shadow_policy_stays_out_of_the_headers_that_clients_obey(start):
    config = policies(default=(5, 0), trial=(1, 0))
    config["policies"]["trial"]["shadow"] = True
    daemon = start(config=config)
    trial = {"user": "u", "policy": "trial"}
    assert not [name for name in daemon.post("check", trial).headers if "RateLimit" in name]
    headers = daemon.post("check", {"all": [trial, {"user": "u"}]}).headers
    assert headers["RateLimit"] == '"default";r=4'
    assert headers["RateLimit-Policy"] == '"default";q=5'
    assert headers["RateLimit-Would-Deny"] == '"trial"'


def test_zero_is_a_value(start):
    daemon = start(config=policies(default=(5, 0), closed=(0,)))
    for tokens in (0, 1):
        reply = daemon.call("check", user="u", policy="closed", tokens=tokens)
        assert (reply["allowed"], reply["retry_after"]) == (False, None)
    assert daemon.allows("u", tokens=5) and daemon.allows("u", tokens=0)
    daemon.call("charge", user="u")
    assert not daemon.allows("u", tokens=0)


def test_shrinking_and_growing_again_forgives_nothing(start):
    daemon = start(config=policies(default=(100_000, 0), small=(100, 0)))
    daemon.allows("u", tokens=50_000)
    assert daemon.call("resize", user="u", capacity=1000)["count"] == 1000
    assert daemon.call("resize", user="u", capacity=100_000)["count"] == 50_000

    debtor = {"user": "u", "policy": "small"}
    daemon.call("charge", tokens=600, **debtor)
    debts = [daemon.call("resize", capacity=size, **debtor)["debt"] for size in [1, 100] * 6]
    assert debts == [500] * 12


def test_what_was_set_aside_is_paid_off_once_the_bucket_is_full(start):
    daemon = start(config=policies(default=(100, 1)))
    daemon.allows("u", tokens=100, timestamp=0)
    daemon.reload(policies(default=(10, 1)))
    assert daemon.call("check", user="u", timestamp=0)["reset_after"] == 10
    assert daemon.call("prune", timestamp=99) == {"removed": 0}
    daemon.call("refund", user="u", tokens=5, timestamp=30)
    daemon.reload(policies(default=(100, 1)))
    assert daemon.call("peek", user="u", timestamp=30)["count"] == 65


def test_a_denial_creates_no_bucket(daemon):
    assert not daemon.allows("u", tokens=6)
    assert not daemon.call("check", all=[{"user": "v"}, {"user": "u", "tokens": 6}])["allowed"]
    assert [daemon.call("peek", user=user)["known"] for user in "uv"] == [False, False]


def test_own_limits_and_throttle_keys_can_be_counted_ranked_and_reset(start, store):
    daemon = start("--refill", 0)
    daemon.allows("u")
    for capacity in (1, 2):
        assert [daemon.allows("u", capacity=capacity, refill=0) for _ in range(3)].count(False)
    daemon.exchange(b"CL.THROTTLE k 0 1 999\r\n" * 2)
    if not store:
        assert daemon.call("policies")["unnamed"] == {"(own)": 2, "(throttle)": 1}
    assert daemon.call("top", policy="(own)")["users"] == [{"user": "u", "denied": 3}]
    assert daemon.call("top", policy="(throttle)")["users"] == [{"user": "k", "denied": 1}]
    assert daemon.call("reset", policy="(own)") == {"removed": 2}
    assert daemon.call("reset", policy="(throttle)") == {"removed": 1}
    assert daemon.call("peek", user="u")["remaining"] == 4
    assert daemon.post("check", {"user": "u", "policy": "(own)"}).error["code"] == "unknown_policy"


def test_a_sweep_does_not_go_by_another_users_clock(daemon):
    assert daemon.allows("u", timestamp=0, tokens=5, capacity=5, refill=10**6)
    assert daemon.allows("other", timestamp=10**6, capacity=5, refill=10**6)
    assert daemon.call("prune") == {"removed": 0}
    assert not daemon.allows("u", timestamp=0, capacity=5, refill=10**6)


def test_prune_forgets_only_what_is_full(start):
    daemon = start(config=policies(default=(5, 10**9), never=(5, 0)))
    daemon.allows("quick")
    daemon.allows("spent", policy="never")
    daemon.call("resize", user="resized", capacity=9)
    assert daemon.call("prune") == {"removed": 1}
    assert daemon.call("peek", user="spent", policy="never")["remaining"] == 4
    assert daemon.call("peek", user="resized")["capacity"] == 9


def test_denials_do_not_drain_a_shared_limit(start):
    daemon = start(config=policies(user=(2, 0), org=(5, 0)))
    both = [{"user": "A", "policy": "user"}, {"user": "acme", "policy": "org"}]
    assert sum(daemon.call("check", all=both)["allowed"] for _ in range(10)) == 2
    assert daemon.call("peek", **both[1])["remaining"] == 3


def test_two_limits_of_one_user_have_two_buckets(daemon):
    minute = {"user": "u", "capacity": 2, "refill": 2, "period": "1m"}
    hour = {"user": "u", "capacity": 5, "refill": 5, "period": "1h"}
    assert (
        sum(daemon.call("check", all=[minute, hour], timestamp=0)["allowed"] for _ in range(10))
        == 2
    )
    assert daemon.call("peek", timestamp=0, **hour)["remaining"] == 3


def test_names_never_run_together(start):
    daemon = start(config=policies(**dict.fromkeys(["a", "a_b", "a.b", "b"], (1, 0))))
    users = [
        "c",
        "b_c",
        "b.c",
        "b:c",
        "{c}",
        "c}:a",
        "c}",
        "%7Bc%7D",
        "C",
        "c ",
        "c%20",
        "\xe9",
        "e\u0301",
    ]
    for policy in ("a", "a_b", "a.b", "b"):
        assert all(daemon.allows(user, policy=policy) for user in users)
    assert daemon.call("reset", policy="b") == {"removed": len(users)}


def test_an_integer_user_is_its_decimal_string(start):
    daemon = start(config=policies(default=(3, 0)))
    for body in ('{"user":1200}', '{"user":"1200"}', '{"user":1.2e3}'):
        assert daemon.post("check", body).status == 200
    assert not daemon.allows("1200")


def test_debt_never_turns_into_tokens(start):
    daemon = start(config=policies(default=(5, 0)))
    assert daemon.call("charge", user="u", tokens=10)["debt"] == 5
    assert daemon.call("add", user="u", tokens=10)["added"] == 0
    assert daemon.call("resize", user="u", capacity=5)["debt"] == 5


def test_the_meter_takes_what_fits(start):
    mebibyte = 2**20
    daemon = start(config=policies(default=(10, 0.5), bytes=(10 * mebibyte, mebibyte)))
    assert [daemon.call("add", user="u", tokens=n, timestamp=0)["added"] for n in (5, 5, 1)] == [
        5,
        5,
        0,
    ]
    assert (
        daemon.call("add", user="u", policy="bytes", tokens=100 * mebibyte)["added"]
        == 10 * mebibyte
    )


def test_raising_the_rate_denies_nobody(start):
    daemon = start(config=policies(default=(16, 0.5)))
    daemon.allows("u", tokens=3, timestamp=0)
    daemon.reload(policies(default=(16, 50)))
    reply = daemon.call("check", user="u", timestamp=0)
    assert (reply["allowed"], reply["remaining"]) == (True, 12)


def test_a_reload_refills_nothing(start):
    daemon = start(config=policies(default=(5, 1, "1h")))
    assert daemon.allows("u", tokens=5)
    assert "reloaded" in daemon.reload()
    assert not daemon.allows("u")


def test_explain_names_the_source_of_each_limit(start):
    config = policies(plain=(5, 0), special=(5, 0), sized=(5, 0), unused=(5, 0))
    config["policies"]["special"]["overrides"] = {"u": {"capacity": 7, "refill": 0}}
    daemon = start(config=config)
    daemon.allows("u", policy="plain")
    daemon.call("resize", user="u", policy="sized", capacity=9)
    found = daemon.get("/v1/explain?user=u").json["policies"]
    assert {name: (each["source"], each["remaining"]) for name, each in found.items()} == {
        "plain": ("policy", 4),
        "special": ("override", 7),
        "sized": ("resize", 9),
    }


def test_policies_lists_the_limits(start, store):
    daemon = start(config=policies(login=(5, 0.5, "15m")))
    daemon.allows("u", policy="login")
    expected = {"capacity": 5, "refill": 0.5, "period": 900} | ({} if store else {"buckets": 1})
    unnamed = {} if store else {"unnamed": {"(own)": 0, "(throttle)": 0}}
    assert daemon.get("/v1/policies").json == {"policies": {"login": expected}} | unnamed


def granted(daemon, request, times):
    with daemon.lines() as lines:
        return sum(reply["allowed"] for reply in lines.ask_all([request] * times, in_flight=20))


@pytest.mark.concurrent
def test_racing_callers_are_granted_exactly_the_capacity(start):
    daemon = start("--workers", 4, "--capacity", 3000, "--refill", 0)
    assert sum(in_parallel(lambda _: granted(daemon, {"user": "u"}, 300), 16)) == 3000


@pytest.mark.concurrent
def test_all_is_atomic_with_buckets_named_in_opposite_orders(start):
    daemon = start("--workers", 4, config=policies(small=(1000, 0), large=(5000, 0)))
    items = [{"user": "a", "policy": "small"}] + [
        {"user": name, "policy": "large"} for name in "bc"
    ]
    orders = [items, items[::-1]]
    assert sum(in_parallel(lambda n: granted(daemon, {"all": orders[n % 2]}, 200), 8)) == 1000
    assert [daemon.call("peek", **item)["remaining"] for item in items] == [0, 4000, 4000]
