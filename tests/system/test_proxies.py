"""The shipped examples in the real proxies. Only their ports and paths are changed."""

import hashlib
import http.client
import os
import re
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conda import conda_program
from harness import PATIENCE, ROOT, Reply, free_port, wait_until

EXAMPLES = ROOT / "config/proxies"
PROXIES = ["nginx", "caddy", "traefik"]
NGINX_FRAME = """daemon off; master_process off; pid pid; error_log stderr; events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    include nginx.conf;
}"""
REDIRECT = "    location = /old { try_files /absent /new; }\n"

pytestmark = pytest.mark.release_only


class Backend(BaseHTTPRequestHandler):
    def do_GET(self):
        upload = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = hashlib.sha256(upload).digest() if upload else b"backend"
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


def command_for(proxy):
    if proxy == "nginx":
        return [
            shutil.which("nginx") or "/usr/sbin/nginx",
            "-p",
            ".",
            "-e",
            "stderr",
            "-c",
            "frame",
        ]
    if proxy == "caddy":
        return ["caddy", "run", "--config", "Caddyfile"]
    return [conda_program("traefik", "traefik"), "--configFile", "traefik.yml"]


class Site:
    def __init__(self, daemon, port):
        self.daemon, self.port = daemon, port

    def visit(self, path="/", body=None, headers=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE)) as connection:
            connection.request("POST" if body else "GET", path, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def is_up(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0 and self.visit().status == 200


@pytest.fixture
def site(start, tmp_path):
    """site(proxy, capacity, fails_open) gives a running site whose visitor has a full bucket."""
    stack = ExitStack()
    backend = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Backend))
    threading.Thread(target=backend.serve_forever, args=[0.02], daemon=True).start()
    stack.callback(backend.shutdown)

    def start_site(proxy, capacity=2, fails_open=False):
        command = command_for(proxy)
        config = (EXAMPLES / "ratelimitd.json").read_text()
        daemon = start(config=config.replace('100, "refill": 10', f'{capacity}, "refill": 0.01'))
        ports = {8080: free_port(), 8430: free_port(), 8429: daemon.port, 3000: backend.server_port}
        for path in EXAMPLES.iterdir():
            text = re.sub(
                r"\b(8080|8429|8430|3000)\b", lambda m: str(ports[int(m[0])]), path.read_text()
            )
            if fails_open:
                text = re.sub(r".*#closed\n", "", text).replace("#open ", "")
            text = text.replace("/etc/traefik", str(tmp_path))
            text = text.replace("    location / {", REDIRECT + "    location / {")
            (tmp_path / path.name).write_text(text)
        (tmp_path / "frame").write_text(NGINX_FRAME)

        homes = dict.fromkeys(["HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"], str(tmp_path))
        process = subprocess.Popen(command, cwd=tmp_path, env=os.environ | homes)
        stack.enter_context(process)
        stack.callback(process.kill)
        made = Site(daemon, ports[8080])
        wait_until(
            lambda: made.is_up() and daemon.call("reset", policy="visitor")["removed"], proxy
        )
        return made

    with stack:
        yield start_site


@pytest.mark.parametrize("proxy", PROXIES)
def test_a_visitor_gets_the_backend_until_the_limit(site, proxy):
    running = site(proxy, capacity=4)
    opened = running.daemon.counted("connections_opened")
    upload = os.urandom(300_000)
    assert running.visit("/../reset?policy=visitor").status in (200, 400)
    assert running.visit("/upload", upload).body == hashlib.sha256(upload).digest()
    assert running.visit(headers={"Origin": "null", "Authorization": "x"}).body == b"backend"
    forged = [running.visit(headers={"X-Forwarded-For": f"192.0.2.{n}"}) for n in range(20)]
    assert [reply.status for reply in forged[2:]] == [429] * 18
    assert 0 < int(forged[-1].headers["Retry-After"]) <= 100
    assert forged[-1].headers["RateLimit"].startswith('"visitor";r=0;t=')
    assert running.daemon.counted("connections_opened") - opened < 4


def test_an_internal_redirect_in_nginx_is_charged_once(site):
    running = site("nginx", capacity=1)
    first, second = running.visit("/old"), running.visit("/old")
    assert (first.status, second.status) == (200, 429) and "Retry-After" in second.headers


@pytest.mark.parametrize("proxy", PROXIES)
def test_without_the_daemon_it_fails_closed(site, proxy):
    running = site(proxy)
    running.daemon.stop()
    assert running.visit().status == (502 if proxy == "caddy" else 500)


@pytest.mark.parametrize("proxy", PROXIES)
def test_it_can_be_made_to_fail_open(site, proxy):
    running = site(proxy, fails_open=True)
    assert [running.visit().status for _ in range(3)] == [200, 200, 429]
    running.daemon.stop()
    wait_until(lambda: running.visit().body == b"backend")
