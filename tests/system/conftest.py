import itertools
import uuid
from contextlib import ExitStack, closing

import pytest
from harness import BINARY, PATIENCE, Daemon, free_port, is_sanitized, policies, write_config
from redis_fronts import CAPACITY
from redis_servers import RedisCluster, RedisServer
from relay import Relay


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("any_store"):
        metafunc.parametrize("store", ["memory", "redis", "cluster"], indirect=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("release_only") and is_sanitized():
        pytest.skip("a sanitizer would distort this test, or add nothing to it")


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with closing(RedisServer(tmp_path_factory.mktemp("redis"))) as server:
        yield server


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    with closing(RedisCluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        yield cluster


@pytest.fixture
def store(request):
    """The settings that choose the store under test: none for memory."""
    kind = getattr(request, "param", "memory")
    if kind == "memory":
        return {}
    server = request.getfixturevalue(f"shared_{kind}")
    address = (server if kind == "redis" else server.nodes[0]).address
    return {"store": {"redis": [address], "prefix": f"{uuid.uuid4()}:", "timeout": PATIENCE}}


@pytest.fixture
def start(tmp_path, store):
    """start(*flags, config=None, wrapper=(), **popen_options) gives a ready daemon on its own port.

    A daemon that the test has not stopped must stop cleanly afterwards, which is also when a
    sanitizer reports leaks.
    """
    daemons = []
    numbers = itertools.count()

    def start_daemon(*flags, config=None, wrapper=(), **options):
        command = [*wrapper, BINARY, *map(str, flags)]
        if "--listen" not in flags and not (isinstance(config, dict) and "listen" in config):
            command += ["--listen", "127.0.0.1:0"]
        path = None
        if config is not None or store:
            path = tmp_path / f"ratelimitd-{next(numbers)}.json"
            write_config(path, {} if config is None else config, store)
            command += ["--config", path]
        daemon = Daemon(command, path, store, **options)
        daemons.append(daemon)
        daemon.wait_until_ready()
        if store:
            daemon.wait_for_store()
        return daemon

    yield start_daemon
    running = [daemon for daemon in daemons if not daemon.was_stopped]
    failed = [daemon for daemon in running if daemon.stop() != 0]
    assert not failed, "\n".join(failed[0].log)


@pytest.fixture
def daemon(start):
    """A daemon with the default policy: capacity 5, refill 1."""
    return start()


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:
        yield lambda *options, **more: stack.enter_context(
            closing(RedisServer(tmp_path / f"redis-{free_port()}", *options, **more))
        )


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def cluster(tmp_path):
    with closing(RedisCluster(tmp_path / "cluster")) as made:
        yield made


@pytest.fixture
def front(start):
    """front(*addresses, limit, ready, policy, env, **store) gives a daemon in front of Redis."""

    def start_front(*addresses, limit=(CAPACITY, 0), ready=True, policy=None, env=None, **settings):
        config = policies(default=limit, org=(CAPACITY, 0))
        config["policies"] |= policy or {}
        store = ({"redis": addresses} if addresses else {}) | {"timeout": PATIENCE} | settings
        daemon = start(config=config | {"store": store}, env=env)
        if ready:
            daemon.wait_for_store()
        return daemon

    return start_front


@pytest.fixture
def relay():
    """relay(server, **options) gives the address of a Relay to it."""
    with ExitStack() as stack:
        yield lambda server, **options: stack.enter_context(
            closing(Relay(server.port, **options))
        ).address
