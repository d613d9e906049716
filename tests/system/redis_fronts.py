"""What the tests ask of daemons in front of Redis."""

from harness import in_parallel

KEY = b"ratelimitd:{u}:default"
CAPACITY = 10_000


def outcomes(daemon, requests, in_flight=25):
    with daemon.lines() as lines:
        replies = lines.ask_all(requests, in_flight)
    return [reply["error"]["code"] if "error" in reply else reply["allowed"] for reply in replies]


def race(daemons, requests):
    lists = in_parallel(lambda n: outcomes(daemons[n % len(daemons)], requests), 2 * len(daemons))
    return [outcome for each in lists for outcome in each]


def spent(daemon, user="u", **fields):
    return daemon.call("peek", user=user, **fields)["count"]


def assert_unavailable(daemon, words):
    reply = daemon.post("check", {"user": "u"})
    assert (reply.status, reply.error["code"]) == (503, "store_unavailable")
    assert words in reply.error["message"]


def user_on(cluster, node):
    slots = ((n, node.cluster("KEYSLOT", f"{{u{n}}}")) for n in range(1000))
    return next(f"u{n}" for n, slot in slots if cluster.owner(slot) is node)
