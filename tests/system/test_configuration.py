"""Flags, the file and reloading it."""

import json

import pytest
from harness import ROOT, in_background, policies, run, wait_until

LIMIT = {"capacity": 5, "refill": 1}
QUOTA = {"capacity": 5, "resets": "day"}
MISTAKES = [
    ('{\n"workers": 2\n"listen": []}', "line 3"),
    ("{ /* none */ }", "a comment"),
    ('{"workers": 2,\n// "x": 1\n}', "line 1, column 14: a comma after the last item"),
    ('{"listen": {"a": 1,}, "workers": 2}', "column 19: a comma after the last item"),
    (
        '{"gates": {"g": GATE, "g": GATE}}'.replace("GATE", '{"limits": [{"key": "global"}]}'),
        "repeated",
    ),
    ({"worker": 2}, 'unknown field "worker"'),
    ('{"workers":1,"workers":2}', 'repeated field "workers"'),
    ({"workers": 0}, "workers must be a whole number from 1 to 256"),
    ({"listen": ["8429"]}, 'listen: "8429" is not an address'),
    ({"listen": ["0.0.0.0:8429"]}, "beyond loopback"),
    ({"listen": ["tls:127.0.0.1:8429"]}, "certificate_file"),
    ({"policies": {}}, "at least one policy"),
    ({"policies": {"a b": LIMIT}}, "policies.a b: a name must be"),
    ({"policies": {"a": {"capacity": 5}}}, "policies.a: refill is missing"),
    ({"policies": {"a": LIMIT | {"period": "1w"}}}, "policies.a: period must be"),
    ({"policies": {"a": LIMIT | {"shadow": "yes"}}}, "shadow must be true or false"),
    ({"policies": {"a": LIMIT | {"overrides": {"u": {}}}}}, 'overrides."u": capacity'),
    ({"policies": {"a": LIMIT | {"period": 60, "overrides": {"u": LIMIT}}}}, "does not inherit"),
    ({"policies": {"a": QUOTA | {"time_zone": "Mars/Olympus"}}}, "IANA name that tzdata has"),
    ({"policies": {"a": QUOTA | {"time_zone": "../../etc/passwd"}}}, "IANA name"),
    ({"policies": {"a": QUOTA | {"time_zone": "Europe"}}}, 'not "Europe"'),
    ({"policies": {"a": QUOTA | {"time_zone": "+02:00"}}}, "IANA name"),
    ({"policies": {"a": QUOTA | {"resets": "monthly"}}}, 'week, month or year, not "monthly"'),
    ({"policies": {"a": QUOTA | {"reset_day": 3}}}, "only for a quota that resets each month"),
    ({"policies": {"a": QUOTA | {"resets": "month", "reset_day": 32}}}, "from 1 to 31"),
    ({"policies": {"a": QUOTA | {"refill": 1}}}, "resets is a member of a quota"),
    ({"policies": {"a": {"capacity": 5, "window": 1, "lease": 1}}}, "this limit is a window"),
    ({"policies": {"a": {"capacity": 5, "time_zone": "UTC"}}}, "resets is missing"),
    ({"policies": {"a": QUOTA | {"plans": {"p": {"resets": "week"}}}}}, "plans.p: resets cannot"),
    ({"policies": {"a": QUOTA | {"plans": {"p": {"refill": 1}}}}}, "this limit is a quota"),
    ({"policies": {"a": QUOTA | {"overrides": {"u": "pro"}}}}, 'no plan named "pro"'),
    ({"policies": {"a": LIMIT | {"block": [1] * 9}}}, "up to 8"),
    ({"policies": {"a": LIMIT | {"block": "long"}}}, "block must be"),
    ({"policies": {"a": LIMIT, "g": {"all": ["a"]}, "h": {"all": ["g"]}}}, "holds no group"),
    ({"policies": {"g": {"all": ["a"]}}}, 'policies.g: all[0]: no policy is named "a"'),
    ({"policies": {"a": LIMIT, "g": {"all": ["a"], "block": 5}}}, "block cannot be used with all"),
    (
        {
            "policies": {"default": {"capacity": 1, "lease": 1}},
            "gates": {"g": {"limits": [{"key": "global"}]}},
        },
        "lease",
    ),
    ({"gates": {"g": {"limits": [{"policy": "x", "key": "global"}]}}}, "gates.g: limits[0]"),
    ({"gates": {"g": {"limits": [{"key": "ip"}]}}}, 'key must be "address"'),
    ({"trusted_proxies": ["10.0.0.0/33"]}, "trusted_proxies[0]"),
    ({"auth": {"client_token_file": "absent"}}, "No such file"),
    ({"store": {"redis": "http://host"}}, "starts with redis://"),
    ({"store": {"redis": "redis://host/x"}}, "number of a database"),
    ({"store": {"redis": "redis://host?ssl=true"}}, "no query"),
    ({"store": {"redis": "redis://:100%@host"}}, "two hex digits"),
    ({"store": {"redis": "redis://ann@host"}}, "username needs"),
    ({"store": {"redis": "rediss://host", "tls": False}}, "tls cannot be false"),
    ({"store": {"redis": ["rediss://a", "redis://b"]}}, "must have the scheme"),
    ({"store": {"sentinels": "host"}}, "sentinels and primary"),
    ({"store": {"redis": "a", "sentinels": "b", "primary": "c"}}, "redis cannot be used"),
    ({"policies": {"a": {"capacity": 0, "on_failure": "open"}}}, "on_failure must be"),
    ({"store": {"redis": []}}, "store: redis must list"),
    ({"store": {"redis": ["localhost"], "prefix": "{a}"}}, "prefix"),
    ({"store": {"redis": ["localhost"]}, "state_dir": "state"}, "state_dir cannot"),
]


def test_a_mistake_is_reported_with_its_place(tmp_path):
    path = tmp_path / "ratelimitd.json"
    for config, words in MISTAKES:
        path.write_text(config if isinstance(config, str) else json.dumps(config))
        result = run("--config", path, "--check-config")
        assert result.returncode == 1 and words in result.stderr, config
        assert str(tmp_path) in result.stderr or "listen" in config, config


@pytest.mark.parametrize(
    "flags, status, words",
    [
        (["--capcity", 5], 2, "unknown option --capcity"),
        (["--capacity"], 2, "needs a value"),
        (["--capacity", "5x"], 1, "--capacity: capacity must be"),
        (["--config", "/absent"], 1, "cannot read /absent"),
        (["replay"], 2, "one file"),
        (["-config", "x"], 2, "unknown option -c"),
        (["--config", "a", "--config", "b"], 2, "more than once"),
        (["--state-dir", "--check-config"], 2, "--state-dir needs a value"),
        (["replay", "x", "--capacity", 9], 2, "takes no --capacity"),
        (["replay", "x", "--check-config"], 2, "only one of"),
        (["--auth", "none", "--client-token-file", "x"], 1, "cannot be used with --auth none"),
    ],
)
def test_a_bad_flag_is_named(flags, status, words):
    result = run(*flags)
    assert result.returncode == status and words in result.stderr


def test_the_shipped_files_are_valid():
    for name in ("ratelimitd.json", "proxies/ratelimitd.json"):
        assert run("--config", ROOT / "config" / name, "--check-config").returncode == 0


def test_flags_win_over_the_file(start):
    daemon = start("--capacity", 9, config=policies(default=(5, 2, "1m")))
    reply = daemon.call("peek", user="u")
    assert (reply["capacity"], reply["refill"], reply["period"]) == (9, 2, 60)


def test_a_file_reads_the_same_from_any_editor(start):
    text = (
        '\ufeff// Für Zoë\r\n{\r\n\t"policies": {"default": {"capacity": 5, "refill": 1, // "x\r\n'
        '\t\t"overrides": {"Zoë//a": {"capacity": 7, "refill": 1}}}}\r\n} // end'
    )
    assert start(config=text).call("peek", user="Zoë//a")["capacity"] == 7


def test_100000_overrides_all_apply(start):
    config = policies(default=(5, 1))
    overrides = {f"u{n}": {"capacity": n + 1, "refill": 1} for n in range(100_000)}
    config["policies"]["default"]["overrides"] = overrides
    replies = start(config=config).post("check", [{"user": f"u{n * 101}"} for n in range(1000)])
    expected = [n * 101 + 1 if n * 101 < 100_000 else 5 for n in range(1000)]
    assert [reply["capacity"] for reply in replies.json] == expected


def test_a_bad_reload_keeps_the_old_file(start):
    daemon = start(config=policies(default=(7, 1)))
    assert "policies.default: capacity" in daemon.reload(policies(default=(-1, 1)))
    assert daemon.call("peek", user="u")["capacity"] == 7
    assert daemon.counted("reload_failures") == 1


def test_a_reload_says_what_needs_a_restart(start):
    daemon = start(config={"workers": 1})
    daemon.reload({"workers": 2})
    assert [line for line in daemon.log if "restart" in line] == [
        "ratelimitd: warning: the change to workers needs a restart"
    ]


@pytest.mark.concurrent
@pytest.mark.any_store
def test_reloads_under_load_lose_no_request_and_forgive_no_token(start):
    daemon = start("--workers", 3, config=policies(default=(10**9, 0)))
    with daemon.lines() as lines:
        with in_background(lambda: lines.ask_all([{"user": "u"}] * 50)) as batches:
            for n in range(10):
                wait_until(lambda: len(batches) > n)
                assert "reloaded" in daemon.reload(policies(default=(10**9 + n % 2, 0)))
    assert all(reply["allowed"] for batch in batches for reply in batch)
    assert daemon.call("peek", user="u")["count"] == 50 * len(batches)


def test_a_taken_port_is_reported(daemon):
    result = run("--listen", daemon.listeners[0])
    assert result.returncode == 1 and "Address already in use" in result.stderr
