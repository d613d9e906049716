"""Gates, asked directly the way proxies ask."""

import hashlib

import pytest
from harness import policies

pytestmark = pytest.mark.any_store
VISITOR = {"X-Forwarded-For": "192.0.2.1"}


@pytest.fixture
def gated(start):
    def start_gated(*keys, **settings):
        gates = {"site": {"limits": [{"key": key} for key in keys]}}
        return start(config=policies(default=(2, 0)) | {"gates": gates} | settings)

    return start_gated


def paid(daemon, user):
    return daemon.call("peek", user=user)["count"]


def test_the_address_is_the_rightmost_stranger(gated):
    daemon = gated("address", trusted_proxies=["10.0.0.0/8"])
    for user, headers in {
        "ip:198.51.100.7": ["192.0.2.9, 198.51.100.7", "junk, 198.51.100.7, 10.1.2.3"],
        "ip:2001:db8:0:1::/64": ["2001:db8:0:1::1", "[2001:db8:0:1::2]:443"],
        "ip:192.0.2.1": ["192.0.2.1:5000", "::ffff:192.0.2.1"],
        "ip:10.0.0.1": ["192.0.2.9, junk, 10.0.0.1", "10.0.0.1, 10.0.0.2"],
    }.items():
        for header in headers:
            assert daemon.get("/v1/gate/site", {"X-Forwarded-For": header}).status == 200
        assert paid(daemon, user) == 2


def test_each_kind_of_key_names_its_user(gated):
    daemon = gated("header:X-Team", "credential:Authorization", "global", "header:X-Absent")
    daemon.get("/v1/gate/site", VISITOR | {"x-team": "red", "Authorization": "Bearer s"})
    digest = hashlib.sha256(b"Bearer s").hexdigest()[:32]
    users = ["id:red", f"key:{digest}", "global", "ip:192.0.2.1"]
    assert [paid(daemon, user) for user in users] == [1] * 4


def test_a_missing_header_does_not_charge_the_address_twice(gated):
    daemon = gated("address", "header:X-Team")
    assert [daemon.get("/v1/gate/site", VISITOR).status for _ in range(3)] == [200, 200, 429]


def test_a_gate_is_found_by_its_whole_name(start):
    names = ["a", "ab", "abc", "b", "B", "a-"]
    gates = {
        name: {"limits": [{"key": "global"}], "deny_status": 400 + 50 + n}
        for n, name in enumerate(names)
    }
    daemon = start(config=policies(default=(1, 0)) | {"gates": gates})
    daemon.allows("global")
    statuses = [daemon.get(f"/v1/gate/{name}", VISITOR).status for name in names + ["abcd", ""]]
    assert statuses == [*range(450, 456), 404, 404]


def test_nothing_that_a_visitor_sends_is_a_way_round(gated):
    daemon = gated("address", "header:X-Team")
    tricks = [
        b"POST /v1/gate/site/../../reset?policy=default HTTP/1.1\r\n"
        b"Host: localhost\r\nOrigin: https://a.example",
        b"DELETE /v1/gate/site/%2e%2e/caf\xc3\xa9?\xff HTTP/1.1\r\n"
        b"Host: localhost\r\nAuthorization: Bearer x",
        b"PATCH /v1/gate/site/ HTTP/1.1\r\nHost: a.example\r\nCookie: " + b"x" * 20480,
        b"OPTIONS /v1/gate/site?x HTTP/1.1\r\nHost: localhost\r\nX-Team: \xff\xfe",
        b"PROPFIND /v1/gate/site/healthz HTTP/1.1\r\nHost: localhost\r\nX-Team: " + b"x" * 2000,
    ]
    for number, trick in enumerate(tricks):
        request = trick + b"\r\nX-Forwarded-For: 192.0.2.%d\r\n\r\n" % number
        assert (
            daemon.get(
                "/v1/gate/site", {"X-Forwarded-For": f"192.0.2.{number}", "X-Team": number}
            ).status
            == 200
        )
        first, second = (daemon.exchange(request)[9:12] for _ in range(2))
        assert first in (b"200", b"429") and second == b"429", trick


def test_envoys_shape_gets_exactly_200_and_then_the_denial(gated):
    daemon = gated("address")
    replies = [daemon.request("PUT", "/v1/gate/site/a/b?c", "body", VISITOR) for _ in range(3)]
    assert [reply.status for reply in replies] == [200, 200, 429]
    assert replies[2].headers["RateLimit"] == '"default";r=0'


def test_a_call_without_an_address_is_an_error(gated):
    reply = gated("global").get("/v1/gate/site")
    assert reply.status == 400 and "X-Forwarded-For" in reply.error["message"]


def test_only_gate_callers_may_call(gated):
    daemon = gated("address", gate_callers=["192.0.2.0/24"])
    assert daemon.get("/v1/gate/site", VISITOR).status == 403


def test_a_denied_visitor_cannot_make_buckets_by_inventing_keys(gated):
    daemon = gated("address", "header:Key")
    statuses = [daemon.get("/v1/gate/site", VISITOR | {"Key": n}).status for n in range(50)]
    assert statuses == [200] * 2 + [429] * 48
    assert daemon.call("reset", policy="default") == {"removed": 3}
