"""The loads that are compared, and their targets. Unless said: 64 connections, 100,000 users."""

from collections.abc import Callable
from dataclasses import replace

from . import traffic
from .compare import Case, Comparison, Versus
from .load import Load, fill
from .report import at_least, at_most
from .servers import durable_redis, Daemon, Store, floor, nginx, redis
from .traffic import (
    CAPACITY,
    CLIENT_HEADERS,
    CLIENT_TOKEN,
    HTTP_CHECK,
    LINE_CHECK,
    USER,
    Request,
    check,
    encode,
    line,
    long_name,
    post,
)


def faster_than(other: str, times: float) -> Versus:
    return Versus("speed", other, at_least(times))


def cost(other: str, ceiling: float | None = None) -> list[Versus]:
    return [Versus("cost", other, at_most(ceiling) if ceiling else None)]


# The floor cannot tell pipelined requests apart.
ONE_AT_A_TIME = Load(HTTP_CHECK, once=True)
HTTP = Comparison(
    "An HTTP check, one in flight on each connection.",
    [
        Case("floor", Load(HTTP_CHECK), [Versus("speed", "nginx")], floor, ONE_AT_A_TIME),
        Case("nginx", Load(traffic.NGINX_CHECK), server=nginx),
        Case(
            "ratelimitd",
            Load(HTTP_CHECK),
            [
                faster_than("floor", 0.9),
                Versus("speed", "nginx"),
                Versus("p99", "nginx", at_most(1)),
            ],
        ),
    ],
)

BEYOND_REDIS = [faster_than("Redis INCREX", 3.2), faster_than("Redis Lua", 8)]
PIPELINED = Comparison(
    "64 requests, or one array, in flight on each connection.",
    [
        Case("Redis INCREX", Load(traffic.INCREX, 64), server=redis),
        Case("Redis Lua", Load(traffic.LUA_CHECK, 64), server=redis),
        Case("JSON lines", Load(LINE_CHECK, 64), BEYOND_REDIS),
        Case("HTTP arrays of 100", Load(traffic.HTTP_ARRAY), BEYOND_REDIS),
        Case("CL.THROTTLE", Load(traffic.THROTTLE, 64), [faster_than("Redis INCREX", 2)]),
    ],
)

GATED = Daemon(settings={"gates": {"site": {"limits": [{"policy": "default", "key": "address"}]}}})
GATE = Comparison(
    "A limit by address on a browser's request, one in flight on each connection.",
    [
        Case("nginx", Load(traffic.GATE_CHECK), server=nginx),
        Case("ratelimitd", Load(traffic.GATE_CHECK), [faster_than("nginx", 1.2)], GATED),
    ],
)


def operations(
    caption: str, depth: int, render: Callable[[str, dict[str, object]], Request]
) -> Comparison:
    def load(operation: str, **fields: object) -> Load:
        return Load(render(operation, fields | {"user": USER}), depth)

    # Spends enough that refunds never fill a bucket.
    warm = fill(line(encode({"user": USER, "tokens": 10_000})), 100_000)
    near_check = cost("check", 1.3)
    three = Load(render("check", {"all": [{"user": USER}] * 3}), depth)
    cases = [
        Case("check", load("check")),
        Case("add", load("add", tokens=1), near_check),
        Case("peek", load("peek"), near_check, warm=warm),
        Case("refund", load("refund", tokens=1), near_check, warm=warm),
        Case("charge", load("charge", tokens=1), near_check),
        Case("resize", load("resize", capacity=CAPACITY // 2), near_check, warm=warm),
        Case("remove", replace(load("remove"), once=True), near_check, warm=warm),
        Case("all of three", three, cost("check", 3), warm=warm),
        Case("100,000 overrides", load("check"), cost("check", 1.05), Daemon(overrides=100_000)),
    ]
    return Comparison(caption, cases, rounds=7, seconds=0.3)


OPERATIONS = [
    operations(
        "Each operation as JSON lines, 64 in flight.",
        64,
        lambda name, fields: line(encode(dict(op=name, **fields))),
    ),
    operations(
        "Each operation over HTTP, one in flight.",
        1,
        lambda name, fields: post(encode(fields), operation=name),
    ),
]

HARDENED = Daemon(state=True, auth=True)
HTTP_WITH_TOKEN = post(check(), f"Authorization: Bearer {CLIENT_TOKEN}")
LINE_WITH_TOKEN = line(check(), greeting=encode({"op": "auth", "token": CLIENT_TOKEN}) + "\n")
PRODUCTION = Comparison(
    "With a state directory, tokens and a scrape of /metrics each second, and without.",
    [
        Case("HTTP, off", Load(HTTP_CHECK)),
        Case("HTTP, on", Load(HTTP_WITH_TOKEN), cost("HTTP, off", 1.05), HARDENED, scraped=True),
        Case("lines, off", Load(LINE_CHECK, 64)),
        Case("Redis INCREX, everysec", Load(traffic.INCREX, 64), server=durable_redis),
        Case(
            "lines, on",
            Load(LINE_WITH_TOKEN, 64),
            [*cost("lines, off", 1.3), faster_than("Redis INCREX, everysec", 2.5)],
            HARDENED,
            scraped=True,
        ),
    ],
    rounds=7,
    seconds=2,  # So that every round pays for its share of syncs and checkpoints.
)

STORE = Comparison(
    "Redis's CPU for a decision, 16 requests in flight. The daemons share the load's core.",
    [
        Case("Lua", Load(traffic.LUA_CHECK, 16), server=redis),
        Case("Lua, hot user", Load(traffic.LUA_CHECK, 16, users=1), server=redis),
        Case("one daemon", Load(LINE_CHECK, 16), cost("Lua", 0.7), Store()),
        Case("hot user", Load(LINE_CHECK, 16, users=1), cost("Lua, hot user", 0.1), Store()),
        Case("three daemons", Load(LINE_CHECK, 16), cost("Lua"), Store(daemons=3)),
        Case("Cluster of three", Load(LINE_CHECK, 16), cost("Lua"), Store(primaries=3)),
    ],
)


def inputs(caption: str, depth: int, wrap: Callable[[str], Request], *more: Case) -> Comparison:
    def load(body: str) -> Load:
        return Load(wrap(body), depth)

    base = load(check())
    everyone = fill(LINE_CHECK, base.users)
    too_much = encode({"user": USER, "tokens": CAPACITY + 1})
    cases = [
        Case("1 user", replace(base, users=1)),
        Case("10 million users", replace(base, users=10_000_000)),
        Case("one hot user of 100,000", replace(base, users=1), warm=everyone),
        Case("8-byte names", load(check("########"))),
        Case("1,000-byte names", load(check(long_name(1000)))),
        Case("non-ASCII names", load(check("Zoë:利用者:########"))),
        Case("escaped names", load(check('"Zoë"\\利用者\t########', escape=True))),
        Case("all denials", replace(load(too_much), denied=True), warm=everyone),
        Case("10,000 idle connections", replace(base, idle=10_000)),
        Case("Unix socket", base, server=Daemon(transport="unix")),
        Case("TLS", base, server=Daemon(transport="tls")),
        Case("two workers", base, server=Daemon(workers=2)),
        Case("two workers, hot user", replace(base, users=1), server=Daemon(workers=2)),
        *more,
    ]
    against_base = [replace(case, versus=case.versus or cost("base")) for case in cases]
    return Comparison(caption, [Case("base", base), *against_base], rounds=5, seconds=0.3)


REAL_CLIENT = post(check(long_name(200), indent=4), *CLIENT_HEADERS)
INPUTS = [
    inputs(
        "Untuned inputs over HTTP, one in flight. On two cores, a second worker shares the load's.",
        1,
        post,
        Case("indented body", Load(post(check(indent=4)))),
        Case("a client's headers", Load(post(check(), *CLIENT_HEADERS))),
        Case("a connection each", Load(HTTP_CHECK, reconnect=True)),
        Case("real client", Load(REAL_CLIENT, users=2_000_000), cost("base", 1.3)),
        Case("gate", Load(traffic.GATE_CHECK), server=GATED),
        Case("JSON lines", Load(LINE_CHECK)),
        Case("CL.THROTTLE", Load(traffic.THROTTLE)),
    ),
    inputs(
        "Untuned inputs as JSON lines, 64 in flight, where the kernel hides less.",
        64,
        line,
        Case("HTTP", Load(HTTP_CHECK, 64)),
        Case("HTTP, real client", Load(REAL_CLIENT, 64)),
        Case("gate", Load(traffic.GATE_CHECK, 64), server=GATED),
        Case("CL.THROTTLE", Load(traffic.THROTTLE, 64)),
    ),
]
