"""HTTP as clients really speak it."""

import re
import socket
import subprocess
import time
from email.utils import parsedate_to_datetime

import pytest
from harness import PATIENCE, encode, read_to_end

BODY = b'{"user":"u"}'


def post(body=BODY, headers=b"", path=b"/v1/check", version=b"1.1"):
    head = b"POST %s HTTP/%s\r\nHost: localhost\r\n%s" % (path, version, headers)
    return head + b"Content-Length: %d\r\n\r\n" % len(body) + body


def statuses(replies):
    return [int(status) for status in re.findall(rb"^HTTP/1.1 (\d+)", replies, re.MULTILINE)]


def test_pipelined_replies_keep_their_order_around_slow_work(start):
    daemon = start("--capacity", 2, "--refill", 0)
    replay = encode({"capacity": 1, "refill": 0, "events": [["u", 0, 1]] * 5000})
    reset = post(b'{"policy":"default"}', path=b"/v1/reset")
    replies = daemon.exchange(
        post() * 2 + post(replay, path=b"/v1/replay") + post() + reset + post()
    )
    assert statuses(replies) == [200, 200, 200, 429, 200, 200]
    firsts = re.findall(rb'^\{"(\w+)"', replies, re.MULTILINE)
    assert firsts == [b"allowed", b"allowed", b"results", b"allowed", b"removed", b"allowed"]


@pytest.mark.parametrize(
    "request_bytes, count",
    [
        (post(version=b"1.0"), 1),
        (post(headers=b"Connection: keep-alive\r\n", version=b"1.0"), 2),
        (post(headers=b"Connection: close\r\n"), 1),
        (post(headers=b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\n"), 2),
        (post(path=b"http://localhost/v1/check"), 2),
        (post() + b"\r\n", 2),
        (
            b"POST /v1/check HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
            b'5;note\r\n{"use\r\n7\r\nr":"u"}\r\n0\r\nTrailer: x\r\n\r\n',
            2,
        ),
    ],
)
def test_the_connection_stays_open_when_it_should(daemon, request_bytes, count):
    assert statuses(daemon.exchange(request_bytes * 2)) == [200] * count


def test_expect_100_continue_is_answered_before_the_body(daemon):
    with daemon.connect() as connection:
        connection.sendall(post(headers=b"Expect: 100-continue\r\n")[: -len(BODY)])
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(BODY)
        assert statuses(connection.recv(1000)) == [200]


def test_head_has_no_body(daemon):
    reply = daemon.exchange(b"HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert reply.endswith(b"Content-Length: 12\r\n\r\n")


@pytest.mark.parametrize(
    "request_bytes",
    [
        post(headers=b"X-Folded: a\r\n b\r\n"),
        post(headers=b"Content-Length: 3\r\n"),
        post(headers=b"Transfer-Encoding: chunked\r\n"),
        post(headers=b"Host: localhost\r\n"),
        post()[:-1],
        post().replace(b"Host: localhost\r\n", b""),
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    ],
)
def test_malformed_http_gets_one_json_error(daemon, request_bytes):
    reply = daemon.exchange(request_bytes)
    assert statuses(reply) == [400] and b'"invalid_request"' in reply
    assert not daemon.call("peek", user="u")["known"]


UPGRADE = b"POST /v1/check HTTP/1.1\r\nHost:\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n"


@pytest.mark.parametrize(
    "request_bytes, cause",
    [
        (post().replace(b"\r\n", b"\n"), b"CRLF"),
        (post().replace(b"localhost\r\n", b"localhost\n"), b"CRLF"),
        (b"GET /healthz HTTP/1.1\r\n\r\n", b"Host"),
        (UPGRADE + b"Transfer-Encoding: identity\r\n\r\n" + post(), b"chunked"),
        (UPGRADE + b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n" + post(), b"chunked"),
        (b"POST /v1/check HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", b"chunked"),
        (b"\x16\x03\x01\x02\x00\x01", b"TLS"),
    ],
)
def test_bad_framing_is_named_and_nothing_behind_it_is_read(daemon, request_bytes, cause):
    reply = daemon.exchange(request_bytes)
    assert statuses(reply) == [400] and cause in reply.split(b"\r\n\r\n")[1]
    assert not daemon.call("peek", user="u")["known"]


def test_a_chunked_body_behind_an_upgrade_is_a_body(daemon):
    chunks = b"Transfer-Encoding: chunked\r\n\r\nc\r\n" + BODY + b"\r\n0\r\n\r\n"
    assert statuses(daemon.exchange(UPGRADE + chunks + post())) == [200, 200]


def test_every_reply_has_the_date(daemon):
    for reply in (daemon.post("check", BODY), daemon.get("/absent"), daemon.get("/")):
        assert (
            abs(parsedate_to_datetime(reply.headers["Date"]).timestamp() - time.time()) < PATIENCE
        )


def test_a_wrong_path_or_method_is_told_the_right_one(daemon):
    missing, wrong = daemon.get("/check"), daemon.get("/v1/check")
    assert missing.status == 404 and "/v1/check" in missing.error["message"]
    assert (wrong.status, wrong.headers["Allow"]) == (405, "POST")


def test_curl_over_ipv4_ipv6_and_a_unix_socket(start, tmp_path):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    listen = ["127.0.0.1:0", "[::1]:0", "unix:socket"]
    daemon = start("--refill", 0, config={"listen": listen}, cwd=tmp_path)
    targets = [[f"http://{name}/v1/check"] for name in daemon.listeners[:2]]
    targets.append(["--unix-socket", "socket", "http://any/v1/check"])
    for remaining, target in zip((4, 3, 2), targets):
        command = ["curl", "-s", "--noproxy", "*", "-d", BODY, *target]
        assert b'"remaining":%d' % remaining in subprocess.check_output(command, cwd=tmp_path)
    daemon.stop()
    assert not (tmp_path / "socket").exists()


def test_a_request_begun_before_sigterm_is_answered(daemon):
    with daemon.connect() as connection:
        connection.sendall(post() + post()[:-5])
        assert statuses(connection.recv(1000)) == [200]
        daemon.process.terminate()
        daemon.wait_for_log("stopping")
        connection.sendall(post()[-5:])
        assert statuses(read_to_end(connection)) == [200]
    assert daemon.process.wait(PATIENCE) == 0
