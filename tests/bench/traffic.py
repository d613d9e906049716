"""The requests that the load generator sends. Eight '#' stand for a user's number, as
many '~' for the same again, and twelve '@' for a number that is unique to the request."""

import hashlib
import json
from dataclasses import dataclass

from .lab import HERE

USER = "user:########"
# So deep that nothing is denied, and so slow to refill that no bucket is forgotten during a run.
CAPACITY = 100_000_000
LIMIT = {"capacity": CAPACITY, "refill": 1, "period": "1m"}
CLIENT_TOKEN = "benchmark-client-0123456789abcdef"
ADMIN_TOKEN = "benchmark-admin-0123456789abcdef"
LUA_BUCKET = (HERE / "bucket.lua").read_text()
LUA_WINDOW = (HERE / "window.lua").read_text()

# What Python's requests library sends behind a tracing service mesh.
CLIENT_HEADERS = (
    "User-Agent: python-requests/2.31.0",
    "Accept-Encoding: gzip, deflate, br",
    "Accept: */*",
    "Connection: keep-alive",
    "Content-Type: application/json",
    "Traceparent: 00-7d1f3a9c52e84b60a1c4f08e3b6d9257-3c9e51b7a04f82d6-01",
    "X-Request-Id: 5e0c7a42-91bd-4f36-8a27-c3d94b1e60f8",
)
BROWSER_HEADERS = (
    "User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko)"
    " Chrome/126.0.0.0 Safari/537.36",
    "Accept: text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8",
    "Accept-Encoding: gzip, deflate, br, zstd",
    "Accept-Language: en-GB,en;q=0.9",
    "Cookie: session=4f9b2c7e8a1d43f6b05e9c3a7d28f164; theme=dark; consent=necessary",
    "Referer: https://www.example.com/",
    'Sec-Ch-Ua: "Chromium";v="126", "Not/A)Brand";v="8"',
    "Sec-Ch-Ua-Mobile: ?0",
    'Sec-Ch-Ua-Platform: "Linux"',
    "Sec-Fetch-Dest: document",
    "Sec-Fetch-Mode: navigate",
    "Sec-Fetch-Site: same-origin",
    "Upgrade-Insecure-Requests: 1",
)


@dataclass(frozen=True)
class Request:
    protocol: str
    text: str
    denial: str = '"allowed":false'
    decisions: int = 1
    greeting: str = ""


def encode(value: object, indent: int | None = None, escape: bool = False) -> str:
    separators = (",", ": " if indent else ":")
    return json.dumps(value, indent=indent, separators=separators, ensure_ascii=escape)


def http_head(method: str, path: str, *headers: str) -> str:
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: localhost", *headers, "", ""])


def post(body: str, *headers: str, operation: str = "check", decisions: int = 1) -> Request:
    head = http_head("POST", f"/v1/{operation}", *headers, f"Content-Length: {len(body.encode())}")
    return Request("http", head + body, decisions=decisions)


def line(body: str, greeting: str = "") -> Request:
    return Request("lines", body + "\n", greeting=greeting)


def resp(*words: object) -> str:
    strings = (f"${len(str(word).encode())}\r\n{word}\r\n" for word in words)
    return f"*{len(words)}\r\n{''.join(strings)}"


def check(user: str = USER, indent: int | None = None, escape: bool = False) -> str:
    return encode({"user": user}, indent, escape)


def long_name(size: int) -> str:
    return USER.rjust(size, "x")


HTTP_CHECK = post(check())
HTTP_ARRAY = post(encode([{"user": USER}] * 100), decisions=100)
LINE_CHECK = line(check())
NGINX_CHECK = Request("http", http_head("GET", f"/check?user={USER}"))
GATE_CHECK = Request(
    "http",
    http_head("GET", "/v1/gate/site", *BROWSER_HEADERS, "X-Forwarded-For: 1##.1##.1##.1##"),
)
THROTTLE = Request("resp", resp("CL.THROTTLE", USER, CAPACITY - 1, 1, 60), denial="*5\r\n:1\r\n")
INCREX = Request(
    "resp",
    resp("INCREX", USER, "BYINT", 1, "UBOUND", 1_000_000, "EX", 600, "ENX"),
    denial="\r\n:0\r\n",
)
LUA_CHECK = Request(
    "resp",
    resp("EVALSHA", hashlib.sha1(LUA_BUCKET.encode()).hexdigest(), 1, USER, CAPACITY, 1),
    denial="*2\r\n:1\r\n",
)
WINDOW_S = 60
LUA_WINDOW_CHECK = Request(
    "resp",
    resp(
        "EVALSHA",
        hashlib.sha1(LUA_WINDOW.encode()).hexdigest(),
        1,
        USER,
        CAPACITY,
        WINDOW_S * 10**6,
        "@" * 12,
    ),
    denial="*2\r\n:1\r\n",
)
