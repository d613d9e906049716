"""Retries under an id, and settling."""

import pytest
from harness import policies

pytestmark = pytest.mark.any_store

POLICIES = {
    "default": {"capacity": 10_000, "refill": 10_000, "period": "1m"},
    "month": {"capacity": 50_000, "resets": "month", "plans": {"pro": {}}},
    "window": {"capacity": 5, "window": 60},
    "streams": {"capacity": 2, "lease": 30},
    "llm": {"all": ["default", "month", {"policy": "streams", "tokens": 1}]},
}


@pytest.fixture
def daemon(start):
    return start(config={"policies": POLICIES})


@pytest.fixture
def call(daemon):
    return lambda operation, at, **fields: daemon.call(operation, user="u", timestamp=at, **fields)


def test_a_check_sent_three_times_is_charged_once(daemon, call):
    replies = [call("check", 0, id="a", tokens=100) for _ in range(3)]
    assert [(reply["remaining"], "repeated" in reply) for reply in replies] == [
        (9900, False),
        (9900, True),
        (9900, True),
    ]
    assert daemon.counted("repeats") == 2


def test_an_id_is_for_one_call(daemon, call):
    call("check", 0, id="a", tokens=100)
    for operation, tokens in [("check", 99), ("charge", 100), ("refund", 100)]:
        reply = daemon.post(operation, {"user": "u", "id": "a", "tokens": tokens, "timestamp": 0})
        assert (reply.status, reply.error["code"]) == (409, "id_reused")
    assert call("settle", 0, id="a")["remaining"] == 9900
    assert call("check", 0, id="a", tokens=100)["error"]["code"] == "id_reused"


def test_an_id_is_forgotten_ttl_after_its_last_use(call):
    repeats = ["repeated" in call("check", at, id="a", ttl=10) for at in (0, 9, 18, 28)]
    assert repeats == [False, True, True, False]


def test_settling_twice_frees_one_lease(call):
    for holder in "ab":
        call("check", 0, policy="streams", id=holder)
    replies = [call("settle", 1, policy="streams", id="a") for _ in range(2)]
    assert [(reply["remaining"], "repeated" in reply) for reply in replies] == [
        (1, False),
        (1, True),
    ]


def test_what_refill_has_brought_back_is_not_returned_again(call):
    call("check", 0, id="a", tokens=10_000)
    assert call("check", 60, tokens=10_000)["allowed"]
    assert call("settle", 60, id="a", tokens=100)["remaining"] == 0


def test_what_the_bucket_still_lacks_is_returned(call):
    call("check", 0, tokens=8000)
    call("check", 0, id="a", tokens=2000)
    before = call("peek", 20)["remaining"]
    assert call("settle", 20, id="a", tokens=500)["remaining"] == before + 1500


def test_a_settle_that_overtakes_its_check_is_charged_once(daemon, call):
    settled = call("settle", 0, id="a", tokens=300)
    assert (settled["held"], settled["remaining"]) == (False, 9700)
    assert call("check", 0, id="a", tokens=1000)["error"]["code"] == "id_reused"
    assert daemon.counted("late_settles") == 1


def test_one_call_holds_three_kinds_for_three_users(daemon):
    def call(operation, holder, tokens):
        items = [
            {"user": user, "policy": "llm", "tokens": tokens} for user in (holder, "team", "org")
        ]
        reply = daemon.call(operation, all=items, id=holder, timestamp=0)
        return [result["remaining"] for result in reply["results"]][-3:]

    assert call("check", "a", 4000) == [6000, 46_000, 1]
    assert call("check", "b", 4000) == [2000, 42_000, 0]
    assert call("check", "c", 1) == [2000, 42_000, 0]
    assert call("settle", "a", 5000) == [1000, 41_000, 1]
    assert call("settle", "b", 0) == [5000, 45_000, 2]


def test_users_and_ids_never_run_together(start):
    daemon = start(config=policies(a=(1, 0)))
    pairs = [("u", "1:2"), ("u:1", "2"), ("u}:a:1", "2"), ("u", "}{"), ("u", "é" * 64)]
    replies = [
        daemon.call("check", policy="a", user=user, id=each, tokens=0) for user, each in pairs
    ]
    assert all(reply["allowed"] and "repeated" not in reply for reply in replies)


BAD = [
    ("check", {"policy": "streams"}, "id is missing: streams is a lease"),
    ("check", {"policy": "llm"}, "id is missing: streams is a lease"),
    ("charge", {"policy": "streams", "tokens": 1}, "takes no charge"),
    ("add", {"policy": "llm"}, "is a group"),
    ("settle", {}, "id is missing"),
    ("check", {"id": ""}, "1 to 128 bytes"),
    ("check", {"id": "x" * 129}, "1 to 128 bytes"),
    ("check", {"ttl": 5}, "ttl needs an id"),
    ("check", {"id": "a", "ttl": "25h"}, "at most a day"),
    ("check", {"policy": "month", "plan": "gold"}, 'month has no plan named "gold"'),
    ("check", {"policy": "month", "refill": 1}, "this limit is a quota"),
    ("check", {"policy": "month", "max_wait": 1}, "max_wait is for buckets and windows"),
    ("check", {"policy": "window", "reset_day": 2}, "this limit is a window"),
    ("check", {"policy": "llm", "id": "a", "capacity": 5}, "takes only reset_day"),
    ("check", {"capacity": 5, "window": 1}, 'unknown field "window"'),
]


def test_bad_input_is_told_its_cause_and_changes_nothing(daemon):
    for operation, fields, cause in BAD:
        reply = daemon.post(operation, {"user": "u"} | fields)
        assert reply.status == 400 and cause in reply.error["message"], fields
        assert reply.error["code"] == ("unknown_plan" if "plan" in fields else "invalid_request")
    assert not any(daemon.call("peek", user="u", policy=name).get("known") for name in POLICIES)
