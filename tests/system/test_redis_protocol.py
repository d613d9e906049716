"""CL.THROTTLE from stock Redis clients."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import redis
from cache import install_once, run_installer

NODE = Path(__file__).with_name("node")


def throttle(client, *words):
    return client.execute_command("CL.THROTTLE", *words)


@pytest.fixture
def client(daemon):
    with redis.Redis(*daemon.address, client_name="test") as connected:
        yield connected


@pytest.mark.any_store
@pytest.mark.parametrize("transaction", [False, True])
def test_the_replies_are_those_of_redis_cell(client, transaction):
    pipeline = client.pipeline(transaction)
    for quantity in (4, 0, 1, 2, 1):
        throttle(pipeline, "k", 2, 1, 4, quantity)
    assert pipeline.execute() == [
        [1, 3, 3, -1, 0],
        [0, 3, 3, -1, 0],
        [0, 3, 2, -1, 4],
        [0, 3, 0, -1, 12],
        [1, 3, 0, 4, 12],
    ]


@pytest.mark.any_store
def test_alternating_two_limits_on_one_key_makes_no_tokens(client):
    granted = 0
    for _ in range(20):
        granted += 99 * (1 - throttle(client, "k", 99, 1, 86400, 99)[0])
        granted += 5 * (1 - throttle(client, "k", 0, 1, 86400, 5)[0])
    assert granted == 99


def test_a_negative_quantity_is_a_refund_and_unlink_is_del(client):
    throttle(client, "k", 4, 1, 3600, 3)
    assert throttle(client, "k", 4, 1, 3600, -1)[:4] == [0, 5, 3, -1]
    assert throttle(client, "k", 4, 1, 3600, -9)[2] == 5
    assert client.unlink("k", "absent") == 1


@pytest.mark.any_store
def test_the_key_alone_names_a_bucket_in_a_space_of_its_own(client, daemon):
    daemon.allows("k", tokens=5, timestamp=0)
    for key in ("k", b"\x00\xff{}\r\n"):
        assert throttle(client, key, 4, 1, 1000, 2)[2] == 3
        assert throttle(client, key, 9, 1, 1000)[2] == 7
    assert client.delete("k", "absent", b"\x00\xff{}\r\n") == 2
    assert throttle(client, "k", 4, 1, 1000)[2] == 4
    assert not daemon.allows("k", timestamp=0)


def test_bad_commands_get_a_clear_error(client):
    for words, cause in [
        (["GET", "k"], "unknown command 'GET'"),
        (["SELECT", 1], "only database 0"),
        (["CL.THROTTLE", "k", 1, 1], "wrong number"),
        (["CL.THROTTLE", "k", -1, 1, 1], "max_burst"),
        (["CL.THROTTLE", "k", 1, 0, 1], "count"),
        (["CL.THROTTLE", "k", 1, 1, 0], "period"),
        (["CL.THROTTLE", "k", 1, 1, 2**63], "period"),
        (["CL.THROTTLE", "k", 1, 1, 1, "x"], "quantity"),
        (["a\r\n+OK"], r"unknown command"),
    ]:
        with pytest.raises(redis.ResponseError, match=cause):
            client.execute_command(*words)
    assert client.ping() and client.info()["role"] == "master"


@pytest.mark.parametrize("protocol", ["-2", "-3"])
def test_redis_cli(daemon, protocol):
    command = ["redis-cli", protocol, "-p", str(daemon.port), *"cl.throttle k 2 1 4".split()]
    assert subprocess.check_output(command).split() == b"0 3 2 -1 4".split()


def test_redis_benchmark(daemon):
    options = f"-p {daemon.port} -n 2048 -c 4 -P 16 -q CL.THROTTLE k 99 1 100000"
    subprocess.run(["redis-benchmark", *options.split()], check=True, capture_output=True)
    allowed = 'ratelimitd_decisions_total{policy="(throttle)",outcome="allowed"}'
    assert daemon.metrics()[allowed] == 100


def node_modules():
    def install(directory):
        if not shutil.which("npm"):
            pytest.skip("the Node clients come from npm, which is not installed")
        shutil.copytree(NODE, directory)
        run_installer("the Node clients", ["npm", "ci", "--ignore-scripts", "--prefix", directory])

    version = hashlib.sha256((NODE / "package-lock.json").read_bytes()).hexdigest()[:8]
    return install_once(f"node-{version}", install) / "node_modules"


@pytest.mark.release_only
@pytest.mark.parametrize("library", ["ioredis", "redis"])
def test_node_clients(start, tmp_path, library):
    (tmp_path / "token").write_text("secret")
    daemon = start("--client-token-file", tmp_path / "token")
    command = ["node", NODE / "throttle.js", library, str(daemon.port), "secret"]
    output = subprocess.check_output(command, env=os.environ | {"NODE_PATH": str(node_modules())})
    assert json.loads(output) == [[0, 0, 1], 1]
