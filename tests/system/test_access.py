"""Tokens, TLS, and keeping web pages out."""

import socket
import ssl
import struct
from contextlib import closing, suppress

import pytest
from harness import PATIENCE, Lines, make_certificate, read_to_end, wait_until
from redis_servers import RedisServer

CLIENT, ADMIN = "client-secret", "admin-secret"
ADMIN_REQUESTS = {
    "resize": {"user": "u", "capacity": 9},
    "remove": {"user": "u"},
    "reset": {"policy": "default"},
    "prune": {},
    "explain": {"user": "u"},
    "top": {},
}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def guarded(start, tmp_path):
    (tmp_path / "client").write_text(f"\ufeff{CLIENT}\r\n")
    (tmp_path / "admin").write_text(ADMIN)
    daemon = start(config={"auth": {"client_token_file": "client", "admin_token_file": "admin"}})
    yield daemon
    assert "secret" not in "".join(daemon.log)


def test_each_role_gets_only_its_operations(guarded):
    callers = [{}, bearer("client-secre"), bearer(CLIENT), bearer(ADMIN)]

    def statuses(operation, body):
        return [guarded.post(operation, body, headers).status for headers in callers]

    assert statuses("check", {"user": "u"}) == [401, 401, 200, 200]
    assert statuses("replay", {"policy": "default", "events": []}) == [401, 401, 200, 200]
    for operation, body in ADMIN_REQUESTS.items():
        assert statuses(operation, body) == [401, 401, 403, 200], operation
    assert [guarded.get("/metrics", headers).status for headers in callers] == [401, 401, 200, 200]
    assert [guarded.get(path).status for path in ("/healthz", "/", "/status.js")] == [200] * 3


def test_lines_authenticate_first(guarded):
    with guarded.lines() as lines:
        assert lines.ask({"user": "u"})["error"]["code"] == "unauthorized"
        assert lines.ask({"op": "auth", "token": "no"})["error"]["code"] == "unauthorized"
        replies = lines.ask_all([{"op": "auth", "token": CLIENT}, {"user": "u"}, {"op": "prune"}])
    assert replies[0] == {"role": "client"} and replies[1]["remaining"] == 4
    assert replies[2]["error"]["code"] == "forbidden"


def test_the_redis_protocol_authenticates_first(guarded):
    throttle = b"CL.THROTTLE k 1 1 1\r\n"
    replies = guarded.exchange(throttle + b"AUTH no\r\nAUTH client-secret\r\n" + throttle)
    words = [line.split()[0] for line in replies.splitlines()]
    assert words[:4] == [b"-NOAUTH", b"-WRONGPASS", b"+OK", b"*5"]


def test_a_reload_revokes_a_token_on_open_connections(guarded, tmp_path):
    with guarded.lines() as lines:
        lines.ask({"op": "auth", "token": CLIENT})
        (tmp_path / "client").write_text("next-secret")
        guarded.reload()
        assert lines.ask({"user": "u"})["error"]["code"] == "unauthorized"
    assert guarded.post("check", {"user": "u"}, bearer("next-secret")).status == 200


@pytest.mark.parametrize(
    "opening",
    [
        b"{",
        b"*2\r\n$4\r\nAUTH\r\n$99999\r\n",
        b"POST /v1/check HTTP/1.1\r\nHost: localhost\r\nX: ",
        b"POST /v1/replay HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999\r\n\r\n",
        b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nfffff\r\n",
    ],
)
def test_a_stranger_cannot_make_it_hold_much(guarded, opening):
    with guarded.connect() as connection:
        connection.sendall(opening + b"x" * 9000)
        assert b"token" in read_to_end(connection).replace(b"AUTH", b"token")


def test_a_web_page_can_neither_read_nor_change_buckets(daemon):
    for headers in ({"Origin": "https://a.example"}, {"Origin": "null"}, {"Host": "a.example"}):
        assert daemon.post("check", {"user": "u"}, headers).status == 403
        assert daemon.get("/v1/peek?user=u", headers).status == 403
    smuggled = b"POST /%s HTTP/1.1\r\nHost: localhost\r\nOrigin: null\r\n"
    smuggled += b'Content-Length: 14\r\n\r\n\n{"user":"u"}\n'
    for path in (b"", b"x" * 9000, b"x" * 40_000):
        assert b"allowed" not in daemon.exchange(smuggled % path)
    assert daemon.post("peek", {"user": "u"}, {"Origin": daemon.url}).json["known"] is False


def tls_address(daemon):
    return "127.0.0.1", int(daemon.listeners[0].rpartition(":")[2])


def tls_lines(daemon, certificate):
    context = ssl.create_default_context(cafile=certificate)
    plain = socket.create_connection(tls_address(daemon), timeout=PATIENCE)
    return Lines(context.wrap_socket(plain, server_hostname="localhost"))


def test_tls_serves_and_reloads_its_certificate(start, tmp_path):
    files = make_certificate(tmp_path)
    daemon = start(config={"listen": ["tls:127.0.0.1:0", "127.0.0.1:0"], "tls": files})
    with tls_lines(daemon, files["certificate_file"]) as before:
        for _ in range(5):
            assert len(before.ask([{"user": "x" * 900}] * 1000)) == 1000
        make_certificate(tmp_path)
        with pytest.raises(ssl.SSLCertVerificationError):
            tls_lines(daemon, files["certificate_file"])
        daemon.reload()
        with tls_lines(daemon, files["certificate_file"]) as after:
            assert after.ask({"user": "u"})["allowed"] and before.ask({"user": "u"})["allowed"]
    assert daemon.counted("tls_failures") == 1


@pytest.mark.parametrize(
    "request_bytes, opening",
    [
        (b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", b"HTTP/1.1 400"),
        (b'{"user":"u"}\n', b'{"error"'),
        (b"CL.THROTTLE k 1 1 1\r\n", b"-ERR"),
    ],
)
def test_a_caller_in_the_clear_is_told_that_the_port_has_tls(
    start, tmp_path, request_bytes, opening
):
    config = {"listen": ["tls:127.0.0.1:0", "127.0.0.1:0"], "tls": make_certificate(tmp_path)}
    daemon = start(config=config)
    with socket.create_connection(tls_address(daemon)) as connection:
        connection.sendall(request_bytes)
        reply = read_to_end(connection)
    assert reply.startswith(opening) and b"this port speaks TLS" in reply
    assert daemon.metrics()["ratelimitd_buckets"] == 0


def test_one_callers_tls_failure_is_not_blamed_on_another(start, tmp_path):
    """The first resets while it waits for Redis; the second's record comes in two pieces."""
    files = make_certificate(tmp_path)
    context = ssl.create_default_context(cafile=files["certificate_file"])
    with closing(RedisServer(tmp_path / "redis")) as server:
        config = {"listen": ["tls:127.0.0.1:0", "127.0.0.1:0"], "tls": files, "workers": 1}
        daemon = start(config=config | {"store": {"redis": server.address, "timeout": PATIENCE}})
        daemon.wait_for_store()
        with tls_lines(daemon, files["certificate_file"]) as first:
            incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
            second = context.wrap_bio(incoming, outgoing, server_hostname="localhost")
            with socket.create_connection(tls_address(daemon), PATIENCE) as connection:

                def pump(step):
                    while True:
                        with suppress(ssl.SSLWantReadError):
                            return step()
                        connection.sendall(outgoing.read())
                        incoming.write(connection.recv(65536) or pytest.fail("it was dropped"))

                pump(second.do_handshake)
                connection.sendall(outgoing.read())
                server.freeze()
                first.send({"user": "u"})
                wait_until(lambda: daemon.counted("store_commits"))
                first.socket.setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                )
                first.close()
                daemon.get("/healthz")

                second.write(b"PING\r\n")
                record = outgoing.read()
                connection.sendall(record[:9])
                daemon.get("/healthz")
                connection.sendall(record[9:])
                assert pump(second.read) == b"+PONG\r\n"
        server.thaw()
