"""Metrics, the most denied users, and the description of the API."""

import json
import re
import subprocess

import jsonschema
from harness import ROOT, policies

GATED = {"gates": {"site": {"limits": [{"key": "address"}]}}}


def test_decisions_are_counted_by_policy_and_outcome(start):
    config = policies(default=(2, 0), trial=(1, 0))
    config["policies"]["trial"]["shadow"] = True
    daemon = start(config=config)
    for policy in ("default", "trial"):
        daemon.post("check", [{"user": "private-name", "policy": policy}] * 5)
    daemon.post("check", {})
    daemon.reload()
    metrics = daemon.metrics()
    decisions = 'ratelimitd_decisions_total{policy="%s",outcome="%s"}'
    assert [
        [metrics[decisions % (policy, outcome)] for outcome in ("allowed", "denied", "would_deny")]
        for policy in ("default", "trial")
    ] == [[2, 3, 0], [1, 0, 4]]
    assert metrics['ratelimitd_errors_total{code="invalid_request"}'] == 1
    assert metrics["ratelimitd_buckets"] == 2
    assert "private-name" not in "".join([*metrics, *daemon.log])


def test_promtool_accepts_the_metrics_and_the_alerts(start, tmp_path):
    daemon = start("--state-dir", tmp_path / "state")
    text = daemon.get("/metrics").body
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
    alerts = ROOT / "config/alerts.yml"
    subprocess.run(["promtool", "check", "rules", alerts], check=True)
    for path in (alerts, ROOT / "docs/monitoring.md"):
        named = set(re.findall(r"ratelimitd_\w+", path.read_text()))
        assert named and all(name.encode() in text for name in named), path


def test_top_finds_the_heavy_hitters_in_a_crowd(start):
    daemon = start("--capacity", 1, "--refill", 0)
    for crowd in range(5):
        users = ['<b>"heavy"'] * 200 + ["light"] * 100 + [f"{crowd}-{n}" for n in range(700)]
        daemon.post("check", [{"user": user, "tokens": 2} for user in users])
    leaders = daemon.get("/v1/top").json["users"]
    assert leaders[:2] == [{"user": '<b>"heavy"', "denied": 1000}, {"user": "light", "denied": 500}]


class Description:
    def __init__(self, daemon):
        self.document = daemon.get("/openapi.json").json

    def follow(self, node):
        if "$ref" not in node:
            return node
        _, section, kind, name = node["$ref"].split("/")
        return self.document[section][kind][name]

    def validate(self, value, content):
        jsonschema.validate(value, content["schema"] | {"components": self.document["components"]})

    def hold_against(self, operation, reply):
        responses = operation["responses"]
        response = self.follow(responses.get(str(reply.status), responses["default"]))
        sent = {name for name in reply.headers if name.startswith(("RateLimit", "Retry"))}
        assert sent <= set(response.get("headers", {}))
        if reply.body:
            kind = reply.headers["Content-Type"].split(";")[0]
            content = next(
                value for key, value in response["content"].items() if key.startswith(kind)
            )
            if kind == "application/json":
                self.validate(json.loads(reply.body), content)


def test_openapi_describes_every_route_and_its_real_replies(start):
    daemon = start(config=GATED)
    description = Description(daemon)
    paths = description.document["paths"]
    routes = daemon.get("/nowhere").error["message"].partition("the routes are ")[2].split(", ")
    assert set(paths) == {route.replace("NAME", "{name}") for route in routes} - {
        "/status.js",
        "/status.css",
    }

    alice = {"user": "alice"}
    more = [[alice, {}], {"all": [alice]}, alice | {"max_wait": "1m"}, alice | {"tokens": 6}]
    for path, methods in paths.items():
        if operation := methods.get("post"):
            content = operation["requestBody"]["content"]["application/json"]
            description.validate(content["example"], content)
            assert daemon.request("POST", path, content["example"]).status == 200
            for body in [content["example"], {"unknown": 1}, *more * (path == "/v1/check")]:
                description.hold_against(operation, daemon.request("POST", path, body))
        if operation := methods.get("get"):
            query = "?user=alice" if path in ("/v1/peek", "/v1/explain") else ""
            for _ in range(6):
                reply = daemon.get(
                    path.format(name="site") + query, {"X-Forwarded-For": "192.0.2.1"}
                )
                assert reply.status in (200, 429)
                description.hold_against(operation, reply)


KINDS = {
    "bucket": {"capacity": 5, "refill": 0, "plans": {"pro": {"capacity": 9}}},
    "quota": {
        "capacity": 5,
        "resets": "month",
        "time_zone": "Europe/Berlin",
        "plans": {"pro": {"capacity": 9}},
        "overrides": {"acme": "pro"},
    },
    "window": {"capacity": 5, "window": "1h", "block": ["1m", "1h"]},
    "lease": {"capacity": 5, "lease": "1h"},
    "group": {"all": ["bucket", "quota", "window", {"policy": "lease", "tokens": 1}]},
}


def test_openapi_describes_the_requests_and_replies_of_every_kind(start):
    daemon = start(config={"policies": KINDS})
    description = Description(daemon)
    seen = set()

    def ask(name, body):
        operation = description.document["paths"][f"/v1/{name}"]["post"]
        description.validate(body, operation["requestBody"]["content"]["application/json"])
        reply = daemon.post(name, body)
        description.hold_against(operation, reply)
        seen.update(re.findall(r'"(\w+)"', reply.body.decode()))
        return reply.status

    # An operation, what it says of each bucket, what it says of the whole call, and its status.
    story = [
        ("check", {"tokens": 2}, {"id": "a", "ttl": "1h"}, 200),
        ("check", {"tokens": 2}, {"id": "a"}, 200),
        ("settle", {"tokens": 1}, {"id": "a"}, 200),
        ("settle", {}, {"id": "a"}, 200),
        ("check", {"tokens": 2}, {"id": "a"}, 409),
        *[("charge", {"tokens": 9}, {"id": "b"}, 200)] * 2,
        ("check", {"tokens": 6}, {"id": "c"}, 429),
        ("peek", {}, {}, 200),
        ("peek", {"plan": "unheard-of"}, {}, 400),
        *[("refund", {}, {"id": "d"}, 200)] * 2,
        ("resize", {"capacity": 0}, {"for": "1h"}, 200),
        ("restore", {}, {}, 200),
        ("remove", {}, {}, 200),
    ]
    for policy in KINDS:
        for name, item, whole, status in story:
            status = 400 if policy == "lease" and name in ("charge", "refund") else status
            alone, listed = ({"user": f"{policy}-{n}", "policy": policy} | item for n in (1, 2))
            assert ask(name, alone | whole) == status, (policy, name)
            assert ask(name, {"all": [listed]} | whole) == status, (policy, name)
            assert ask("explain", {"user": alone["user"]}) == 200

    for user, terms in [("ann", {"plan": "pro"}), ("bob", {"reset_day": 9}), ("acme", {})]:
        for name in ("add", "check"):
            assert ask(name, {"user": user, "policy": "quota"} | terms) == 200
        assert ask("explain", {"user": user}) == 200
    assert ask("policies", {}) == 200
    members = "used resets_at previous blocked repeated held refunded debt plan request plans all"
    assert seen >= {*members.split(), "unknown_plan", "id_reused"}
