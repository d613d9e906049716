"""Quotas, windows, leases and blocks on chosen cases."""

import random
import time
from bisect import bisect_left, bisect_right
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from harness import in_parallel
from model import stated
from model_kinds import QuotaLimit

DAY = 86400
any_store = pytest.mark.any_store


@pytest.fixture
def under(start):
    """A daemon with this default policy."""
    return lambda *flags, **policy: start(*flags, config={"policies": {"default": policy}})


def at(text, zone="UTC"):
    return int(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).timestamp())


def check(daemon, timestamp, tokens=1, **fields):
    return daemon.call("check", user="u", timestamp=timestamp, tokens=tokens, **fields)


@any_store
def test_a_month_begins_on_its_first_day(under):
    daemon = under(capacity=10, resets="month")
    assert check(daemon, at("2026-01-31 23:59"), 10)["resets_at"] == at("2026-02-01")
    assert check(daemon, at("2026-01-31 23:59:59"))["retry_after"] == 1
    assert check(daemon, at("2026-02-01"), 10)["allowed"]
    assert daemon.call("peek", user="u", timestamp=at("2026-03-31"))["previous"] == 10
    assert daemon.call("peek", user="u", timestamp=at("2026-04-01"))["previous"] == 0


@any_store
def test_a_day_may_last_23_hours(under):
    daemon = under(capacity=10, resets="day", time_zone="America/New_York")
    midnight = at("2026-03-08", "America/New_York")
    assert check(daemon, midnight, 10)["allowed"]
    assert check(daemon, midnight)["retry_after"] == 82_800


@any_store
def test_a_short_month_bills_on_its_last_day(under):
    daemon = under(capacity=10, resets="month", reset_day=31)
    assert check(daemon, at("2026-01-31"), 10)["resets_at"] == at("2026-02-28")
    fresh = check(daemon, at("2026-02-28"), 10)
    assert fresh["allowed"] and fresh["resets_at"] == at("2026-03-31")


def clock_changes(zone):
    """The hours in which its offset changed, from 1985 on."""

    def offset(second):
        return datetime.fromtimestamp(second, ZoneInfo(zone)).utcoffset()

    days = [
        day
        for day in range(at("1985-01-01"), at("2026-01-01"), DAY)
        if offset(day) != offset(day + DAY)
    ]
    return [h for day in days for h in range(day, day + DAY, 3600) if offset(h) != offset(h + 3600)]


@pytest.mark.parametrize(
    "zone",
    [
        "Europe/Berlin",
        "America/Sao_Paulo",  # skips midnight, and goes back from it
        "America/Havana",  # has midnight twice
        "Asia/Beirut",
        "Asia/Kathmandu",  # +05:45
        "Australia/Lord_Howe",  # changes by half an hour
        "Pacific/Chatham",  # +12:45, and changes at 02:45
        "Pacific/Apia",  # had no 30 December 2011
    ],
)
def test_calendars_agree_with_zoneinfo(start, zone):
    draw = random.Random(zone)
    limits = [QuotaLimit(1, unit, zone) for unit in ("minute", "hour", "day", "week", "year")]
    limits += [QuotaLimit(1, "month", zone, day) for day in (1, 15, 30, 31)]
    daemon = start(config={"policies": {f"p{n}": stated(limit) for n, limit in enumerate(limits)}})
    offsets = [-DAY, -3600, -1, 0, 1800, 3599, 3600, 5400, 7200]
    times = [
        change + offset for change in clock_changes(zone) for offset in draw.sample(offsets, 4)
    ]
    times += [draw.randrange(at("1985-01-01"), at("2026-01-01")) for _ in range(50)]
    cases = [(n, second) for n in range(len(limits)) for second in times]
    peeks = [{"op": "peek", "user": "u", "policy": f"p{n}", "timestamp": t} for n, t in cases]
    with daemon.lines() as lines:
        for (n, second), reply in zip(cases, lines.ask_all(peeks)):
            assert reply["resets_at"] == limits[n].period_at(second)[1], (limits[n], second)


@any_store
def test_a_quota_without_timestamps_follows_the_wall_clock(under):
    daemon = under(capacity=1, resets="year", time_zone="Asia/Tokyo")
    before, reply, after = time.time(), daemon.call("check", user="u"), time.time()
    year = QuotaLimit(1, "year", "Asia/Tokyo")
    assert reply["resets_at"] in (year.period_at(before)[1], year.period_at(after)[1])


@any_store
def test_an_upgrade_keeps_the_months_usage(under):
    daemon = under(
        capacity=1, resets="month", plans={"free": {"capacity": 1000}, "pro": {"capacity": 5000}}
    )
    assert check(daemon, 0, 900, plan="free")["allowed"]
    upgraded = check(daemon, 1, plan="pro")
    assert (upgraded["used"], upgraded["remaining"]) == (901, 4099)
    (explained,) = daemon.call("explain", user="u")["policies"].values()
    assert (explained["source"], explained["plan"]) == ("plan", "pro")


@any_store
def test_each_token_of_a_window_comes_back_by_itself(under):
    daemon = under(capacity=3, window=60)
    assert [t for t in range(0, 61, 10) if check(daemon, t)["allowed"]] == [0, 10, 20, 60]


@any_store
@pytest.mark.parametrize("max_wait", [0, 25])
def test_a_busy_window_is_never_early_and_at_most_a_hundredth_late(under, max_wait):
    daemon = under(capacity=1000, window=10)
    draw = random.Random(max_wait)
    times = sorted(Decimal(draw.randrange(40 * 10**6)) / 10**6 for _ in range(6000))
    with daemon.lines() as lines:
        replies = lines.ask_all(
            [{"user": "u", "timestamp": t, "max_wait": max_wait} for t in times]
        )
    goes = []
    late = Decimal(10 + max_wait) / 100
    for asked, reply in zip(times, replies):
        wait = reply["wait"] if reply["allowed"] else reply["retry_after"] + max_wait
        earliest = max([asked, *goes[-1:]] + [goes[-1000] + 10 for _ in goes[999:1000]])
        assert earliest <= asked + wait <= earliest + late
        goes += [asked + wait] * reply["allowed"]
    assert len(goes) > 3900


@any_store
def test_paced_workers_give_a_strict_partner_its_full_rate(under):
    daemon = under(capacity=100, window=1)
    free_at, calls = [Decimal(n) / 1000 for n in range(15)], []
    with daemon.lines() as lines:
        while (now := min(free_at)) < 5:
            calls.append(now + lines.ask({"user": "u", "timestamp": now, "max_wait": 5})["wait"])
            free_at[free_at.index(now)] = calls[-1] + Decimal("0.02")
    assert max(bisect_left(calls, t + 1) - bisect_left(calls, t) for t in calls) == 100
    assert bisect_right(calls, Decimal("4.999")) == 500


@any_store
def test_a_lease_that_is_never_settled_expires(under):
    daemon = under(capacity=2, lease=30)
    assert check(daemon, 0, id="a")["allowed"] and check(daemon, 0, id="b")["allowed"]
    assert check(daemon, 29, id="c")["retry_after"] == 1
    assert check(daemon, 29, id="a")["repeated"]
    assert check(daemon, 30, id="c")["allowed"]
    assert check(daemon, 30, id="b")["retry_after"] == 29


@any_store
def test_a_lease_has_no_bound_on_its_holders(under):
    daemon = under(capacity=2000, lease=600)
    holders = [{"user": "u", "id": str(n), "timestamp": Decimal(n) / 10} for n in range(2001)]
    settles = [holder | {"op": "settle", "timestamp": 201} for holder in holders[:2000]]
    random.Random(1).shuffle(settles)
    with daemon.lines() as lines:
        assert [reply["allowed"] for reply in lines.ask_all(holders)] == [True] * 2000 + [False]
        states = [(reply["held"], reply["remaining"]) for reply in lines.ask_all(settles)]
    assert states == [(True, n + 1) for n in range(2000)]


@any_store
def test_denials_do_not_extend_a_block(under):
    daemon = under(capacity=100, refill=100, period="1m", block="10m")
    assert check(daemon, 0, 100)["allowed"]
    with daemon.lines() as lines:
        replies = lines.ask_all([{"user": "u", "timestamp": t} for t in range(601)])
    assert [reply["retry_after"] for reply in replies] == list(range(600, -1, -1))
    assert replies[599]["blocked"] and "blocked" not in replies[600]
    assert daemon.counted("blocks") == 1


@any_store
def test_blocks_grow_and_start_over_after_a_quiet_day(under):
    daemon = under(capacity=1, refill=1, block=["1m", "10m"])
    times = [0, 60, 660, 1260 + DAY - 1, 1859 + 2 * DAY]
    waits = [check(daemon, t)["allowed"] and check(daemon, t)["retry_after"] for t in times]
    assert waits == [60, 600, 600, 600, 60]


@any_store
def test_a_ban_ends_by_itself_or_by_restore(under):
    daemon = under(capacity=5, refill=0)
    check(daemon, 0, 2)
    for user in "uv":
        daemon.call("resize", user=user, capacity=0, timestamp=0, **{"for": "1h"})
    assert check(daemon, 600)["retry_after"] == 3000
    assert check(daemon, 3600)["remaining"] == 2
    assert daemon.call("restore", user="v", timestamp=1)["remaining"] == 5


@any_store
def test_headers_describe_each_kind(start):
    limits = {
        "q": {"capacity": 9, "resets": "day"},
        "w": {"capacity": 3, "window": 60},
        "l": {"capacity": 2, "lease": 30},
    }
    daemon = start(config={"policies": limits | {"default": {"all": list(limits)}}})
    check(daemon, 100, id="a")
    headers = daemon.post("check", {"user": "u", "id": "b", "timestamp": 110}).headers
    assert headers["RateLimit"] == '"q";r=7;t=86290, "w";r=1;t=50, "l";r=0;t=20'
    assert (
        headers["RateLimit-Policy"]
        == '"q";q=9;w=86400, "w";q=3;w=60, "l";q=2;qu="concurrent-requests"'
    )


@any_store
def test_a_gate_takes_a_group_of_kinds(start):
    limits = {"q": {"capacity": 9, "resets": "year"}, "w": {"capacity": 2, "window": "1h"}}
    gates = {"site": {"limits": [{"key": "global"}]}}
    daemon = start(config={"policies": limits | {"default": {"all": list(limits)}}, "gates": gates})
    assert [daemon.get("/v1/gate/site", {"X-Forwarded-For": "::1"}).status for _ in range(3)] == [
        200,
        200,
        429,
    ]


@any_store
@pytest.mark.concurrent
@pytest.mark.parametrize("member", [{"resets": "year"}, {"window": "1h"}, {"lease": "1h"}], ids=str)
def test_racing_workers_and_daemons_never_exceed_a_capacity(under, store, member):
    daemons = [under("--workers", 2, capacity=500, **member) for _ in range(3 if store else 1)]

    def race(worker):
        checks = [{"user": "u", "id": f"{worker}-{n}", "timestamp": 0} for n in range(100)]
        with daemons[worker % len(daemons)].lines() as lines:
            return sum(reply["allowed"] for reply in lines.ask_all(checks, in_flight=10))

    assert sum(in_parallel(race, 9)) == 500


@any_store
@pytest.mark.concurrent
def test_racing_holders_never_outnumber_the_leases(under, store):
    daemons = [under("--workers", 2, capacity=3, lease="1h") for _ in range(3 if store else 1)]
    holders = set()

    def work(worker):
        most = 0
        with daemons[worker % len(daemons)].lines() as lines:
            for n in range(60):
                lease = {"user": "u", "id": f"{worker}-{n}"}
                if lines.ask(lease)["allowed"]:
                    holders.add(worker)
                    assert lines.ask(lease)["repeated"]
                    most = max(most, len(holders))
                    holders.remove(worker)
                    assert lines.ask(lease | {"op": "settle"})["held"]
        return most

    assert 1 <= max(in_parallel(work, 9)) <= 3
    assert daemons[0].call("peek", user="u")["used"] == 0
