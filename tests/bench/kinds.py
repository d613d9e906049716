"""Quotas, windows, leases and ids beside the plain bucket and their peers."""

from .compare import Case, Comparison
from .lab import Lab
from .load import Load
from .report import VERDICT_COLUMNS, Table, at_most, verdict
from .scenarios import cost, faster_than
from .servers import Daemon, redis
from .state import bytes_per_user
from .traffic import (
    CAPACITY,
    INCREX,
    LIMIT,
    LINE_CHECK,
    LUA_WINDOW_CHECK,
    USER,
    WINDOW_S,
    Request,
    encode,
    line,
)

POLICIES = {
    "default": LIMIT | {"plans": {"pro": {"capacity": 2 * CAPACITY}}},
    "quota": {"capacity": CAPACITY, "resets": "month", "time_zone": "Europe/Berlin"},
    "window": {"capacity": CAPACITY, "window": WINDOW_S},
    "lease": {"capacity": CAPACITY, "lease": "10m"},
    "group": {"all": ["default", "quota"]},
}
DAEMON = Daemon(settings={"policies": POLICIES})
ID = "@" * 12


def under(policy: str, **fields: object) -> Request:
    return line(encode({"user": USER, "policy": policy} | fields))


SETTLE = encode({"op": "settle", "user": USER.replace("#", "~"), "id": ID, "tokens": 1})
CHECK_AND_SETTLE = Request(
    "line-pairs", line(encode({"user": USER, "id": ID, "tokens": 2})).text + SETTLE + "\n"
)
RENEWAL = under("lease", user="pool", id="holder:########")

SPEED = Comparison(
    "Each kind as JSON lines, 64 in flight. A check and its settle count as one.",
    [
        Case("Redis INCREX", Load(INCREX, 64), server=redis),
        Case("Redis Lua window", Load(LUA_WINDOW_CHECK, 64), server=redis),
        Case("bucket", Load(LINE_CHECK, 64), [faster_than("Redis INCREX", 3.2)], DAEMON),
        Case("bucket by plan", Load(under("default", plan="pro"), 64), cost("bucket"), DAEMON),
        Case("quota", Load(under("quota"), 64), [faster_than("Redis INCREX", 2.8)], DAEMON),
        Case("group of both", Load(under("group"), 64), cost("bucket"), DAEMON),
        Case(
            "window",
            Load(under("window"), 64),
            [faster_than("Redis INCREX", 1.5), faster_than("Redis Lua window", 8)],
            DAEMON,
        ),
        Case("check and settle", Load(CHECK_AND_SETTLE, 32), cost("bucket", 4), DAEMON),
        Case("lease, 3 holders", Load(RENEWAL, 64, users=3), cost("bucket"), DAEMON),
        Case(
            "lease, 10,000 holders",
            Load(RENEWAL, 64, users=10_000),
            cost("lease, 3 holders", 1.5),
            DAEMON,
        ),
    ],
    rounds=9,
    seconds=0.3,
)


def measure_memory(lab: Lab) -> Table:
    table = Table(
        "Growth in resident memory for a million of each.", ["case", "bytes each", *VERDICT_COLUMNS]
    )
    quota = bytes_per_user(lab, DAEMON, under("quota"))
    table.add("a quota's user, of 13 bytes", quota, *verdict(quota, at_most(64)))
    table.add("a window's user with one take", bytes_per_user(lab, DAEMON, under("window")))
    names = len("pool") + len(USER)
    beyond = bytes_per_user(lab, DAEMON, under("default", user="pool", id=USER)) - names
    table.add("an id, beyond its names", beyond, *verdict(beyond, at_most(100)))
    return table
