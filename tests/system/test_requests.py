"""What a request may look like, and what a bad one is told."""

import json

import pytest
from harness import policies, run

BAD = [
    ("check", "", "user is missing"),
    ("check", '{"user":"u","token":2}', 'unknown field "token"'),
    ("check", '{"User":"u"}', 'unknown field "User"'),
    ("check", '{"user":"u","user":"v"}', 'repeated field "user"'),
    ("check", '{"user":""}', "user must be 1 to"),
    ("check", '{"user":"%s"}' % ("x" * 1025), "not 1025"),
    ("check", '{"user":1.5}', "user must be"),
    ("check", '{"user":9007199254740992}', "2^53"),
    ("check", r'{"user":"u\u0000v"}', "NUL"),
    ("check", r'{"user":"u\uZZZZ"}', "escape"),
    ("check", r'{"user":"u\ud800"}', "surrogate"),
    ("check", b'{"user":"u\xff"}', "UTF-8"),
    ("check", '{"user":"u"}'.encode("utf-16"), "UTF-16"),
    ("check", '{"user":"u\tv"}', "control character"),
    ("check", '{"user":"u"} x', "column 14"),
    ("check", '{"user":"u",}', "line 1"),
    ("check", "{'user':'u'}", "double quotes"),
    ("check", "user=u", "line 1, column 1"),
    ("check", '{"user":"u","tokens":01}', "malformed number"),
    ("check", '{"user":"u","tokens":-1}', "tokens must be"),
    ("check", '{"user":"u","tokens":"1"}', "write 1 without quotes"),
    ("check", '{"user":"u","capacity":"5","refill":1}', "write 5 without quotes"),
    ("check", '{"user":"u","capacity":5,"refill":"0.5"}', "write 0.5 without quotes"),
    ("check", '{"user":"u","timestamp":"7"}', "write 7 without quotes"),
    ("check", '{"user":"u","capacity":5,"refill":1,"period":"30m1h"}', "period must be"),
    ("check", '{"user":"u","capacity":5,"refill":1,"period":"1h30"}', "period must be"),
    ("check", '{"user":"u" "tokens":1}', "column 13: a comma or } was expected"),
    ("check", '[{"user":"u"},{"all":[1 2]}]', "a comma or ] was expected"),
    ("check", '{"user":"u","tokens":1.0000000000000001}', "tokens must be"),
    ("check", '{"user":"u","tokens":1000000000000001}', "tokens must be"),
    ("check", '{"user":"u","tokens":1e999}', "tokens must be"),
    ("check", '{"user":"u","timestamp":-1}', "timestamp must be"),
    ("check", '{"user":"u","capacity":5}', "refill is missing"),
    ("check", '{"user":"u","capacity":5,"refill":0.0000001}', "6 decimals"),
    ("check", '{"user":"u","capacity":5,"refill":1,"period":"60"}', 'a unit, as in "60s"'),
    ("check", '{"user":"u","capacity":5,"refill":1,"period":"367d"}', "period must be"),
    ("check", '{"user":"u","capacity":5,"refill":0.000001,"period":"366d"}', "63 bits"),
    ("check", '{"all":[]}', "1 to 16"),
    ("check", json.dumps({"all": [{"user": "u"}] * 17}), "1 to 16"),
    ("check", '{"all":[{"user":"u"},{"user":""}]}', "all[1]: user"),
    ("check", '{"all":[{"user":"u"}],"max_wait":1}', "max_wait"),
    ("check", '{"user":[[[[[[[[1]]]]]]]]}', "nesting"),
    ("peek", '{"user":"u","tokens":1}', 'unknown field "tokens"'),
    ("resize", '{"user":"u"}', "capacity is missing"),
    ("reset", "{}", "policy is missing"),
    ("replay", '{"capacity":5,"refill":1}', "events must be"),
    ("replay", '{"events":[],"capacity":5,"refill":1,"tags":[]}', 'unknown field "tags"'),
    ("replay", '{"capacity":5,"events":[],"refill":1,"tags":[]}', 'unknown field "tags"'),
    ("replay", '{"capacity":5,"refill":1,"events":[],"tags":[]}', 'unknown field "tags"'),
    ("replay", "{}".encode("utf-16"), "UTF-16"),
    ("replay", '{"capacity":5,"refill":1,"events":[],"period":[1]}', "period must be"),
    ("replay", '{"events":[]}', "capacity is missing"),
    ("replay", '{"capacity":5,"refill":1,"events":[["u",0,1],["u"]]}', "events[1]"),
    ("replay", '{"capacity":5,"refill":1,"events":[["u",0,1],]}', "events[1]"),
    ("replay", '{"capacity":5,"refill":1,"events":[["u",0,-1]]}', "events[0]: tokens"),
    ("replay", '{"capacity":5,"refill":1,"events":[["u",1e13,1]]}', "9e12"),
    ("replay", '{"policy":"default","events":[["u",1700000000000,1]]}', "seconds"),
]


def test_bad_input_is_told_its_cause_and_changes_nothing(daemon):
    for operation, body, cause in BAD:
        reply = daemon.post(operation, body)
        assert (reply.status, reply.error["code"]) == (400, "invalid_request"), body
        assert cause in reply.error["message"], body
        assert reply.body.endswith(b"\n")
    assert daemon.call("policies")["policies"]["default"]["buckets"] == 0


@pytest.mark.parametrize(
    "body",
    [
        '\ufeff{\r\n\t"user": "u",\r\n\t"tokens": 2\r\n}\r\n',
        '{"tokens":2.0,"user":"\\u0075","policy":null,"timestamp":null}',
        '{"user":"u","tokens":0.2e1,"op":"check"}',
    ],
)
def test_other_spellings_mean_the_same(start, body):
    daemon = start("--refill", 0)
    assert daemon.post("check", body).status == 200
    assert daemon.get("/v1/peek?user=u").json["remaining"] == 3


@pytest.mark.parametrize(
    "period, seconds", [("1h30m", 5400), ("1d05h", 104400), ("1m0.5s", 60.5), ("1s250ms", 1.25)]
)
def test_a_duration_may_have_several_units(daemon, period, seconds):
    assert daemon.call("peek", user="u", capacity=1, refill=1, period=period)["period"] == seconds


def test_a_query_is_decoded(daemon):
    daemon.allows("Zoë & co", timestamp=0)
    assert daemon.get("/v1/peek?user=Zo%C3%AB+%26+co&timestamp=0").json["remaining"] == 4
    assert "hex digits" in daemon.get("/v1/peek?user=%zz").error["message"]
    assert "in the query" in daemon.request("GET", "/v1/peek?user=u", {}).error["message"]


def test_a_file_with_policies_has_no_default(start):
    daemon = start(config=policies(login=(5, 1)))
    for body in ({"user": "u"}, {"user": "u", "policy": "Login"}):
        reply = daemon.post("check", body)
        assert (reply.status, reply.error["code"]) == (400, "unknown_policy")


def test_each_item_of_an_array_stands_alone(daemon):
    items = [
        {"user": "u", "tokens": 5, "timestamp": 0},
        {"usr": "u"},
        7,
        {"user": "u", "timestamp": 0},
    ]
    reply = daemon.post("check", items)
    assert reply.status == 200
    assert [item.get("allowed", "error") for item in reply.json] == [True, "error", "error", False]
    assert daemon.post("check", []).json == []
    assert daemon.post("check", [{"user": "v"}] * 1001).status == 413
    assert not daemon.call("peek", user="v")["known"]


def test_a_bad_line_does_not_end_the_connection(daemon):
    replies = daemon.exchange(b'{"user":\n\r\n{"op":"nope"}\n{"user":"u"}\r\n{"user":"u"}')
    first, second, *checks = map(json.loads, replies.splitlines())
    assert (first["error"]["code"], second["error"]["code"]) == ("invalid_request", "not_found")
    assert [check["allowed"] for check in checks] == [True, True]


def test_a_replay_has_buckets_of_its_own(daemon):
    daemon.allows("u", tokens=5, timestamp=0)
    body = '{"events":[["u",0,5],["u",0]],"policy":"default"}'
    assert daemon.post("replay", body).json == {"results": [True, False]}
    assert daemon.call("peek", user="u", timestamp=1)["remaining"] == 1


def test_a_replay_takes_any_unit_and_refuses_going_back(daemon):
    limit = {"capacity": 1, "refill": 0.001}
    events = [["u", 8 * 10**12 + offset, 1] for offset in (0, 999, 1000)]
    assert daemon.call("replay", events=events, **limit) == {"results": [True, False, True]}
    reply = daemon.post("replay", limit | {"events": [["u", 5, 1], ["v", 0, 1], ["u", 4, 1]]})
    assert reply.status == 409 and "events[2]" in reply.error["message"]


def test_a_replay_file_reads_the_same_from_any_editor(tmp_path):
    clean = json.dumps(
        {"capacity": 1, "refill": 0, "events": [["Zoë", 0, 1]] * 2}, indent="\t", ensure_ascii=False
    )
    path = tmp_path / "événements.json"
    for text in (clean, "\ufeff" + clean.replace("\n", "\r\n") + "\r\n"):
        path.write_bytes(text.encode())
        assert run("replay", path).stdout == '{"results":[true,false]}\n'
    path.write_text(clean[:-9])
    result = run("replay", path)
    assert (result.returncode, result.stdout) == (1, "")
    assert str(path) in result.stderr and "line" in result.stderr
