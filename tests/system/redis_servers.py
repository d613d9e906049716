"""Real Redis servers on loopback, alone, as a Cluster or as Sentinels."""

import signal
import subprocess

import redis
from harness import PATIENCE, free_port, wait_until

SLOTS = 16384


class RedisServer:
    def __init__(self, directory, *options, program="redis-server", password=None):
        directory.mkdir(exist_ok=True)
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.command = [program, "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        self.command += ["--dir", directory, "--logfile", "log", *options]
        if password:
            self.command += ["--requirepass", password]
        self.client = redis.Redis(
            "127.0.0.1", self.port, password=password, socket_timeout=PATIENCE
        )
        self.start()

    def launch(self):
        self.process = subprocess.Popen(list(map(str, self.command)))

    def start(self):
        self.launch()
        wait_until(self._answers, "Redis")

    def _answers(self):
        assert self.process.poll() is None, "Redis has ended"
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def cluster(self, *words):
        """As one word, redis-py would try to parse the reply."""
        return self.client.execute_command("CLUSTER", *words)

    def close(self):
        self.client.close()
        self.kill()


class Sentinel(RedisServer):
    """Watches `primary` under the name "main". redis-sentinel is this program by another name."""

    def __init__(self, directory, primary, quorum):
        directory.mkdir()
        self.file = directory / "sentinel.conf"
        self.file.write_text(
            f"sentinel monitor main 127.0.0.1 {primary.port} {quorum}\n"
            "sentinel down-after-milliseconds main 500\n"
            "sentinel failover-timeout main 2000\n"
        )
        super().__init__(directory)

    def launch(self):
        command = [self.command[0], self.file, "--sentinel", *self.command[1:]]
        self.process = subprocess.Popen(list(map(str, command)))


class RedisCluster:
    def __init__(self, directory, size=3, options=list):
        """`options()` gives each node's further options."""
        self.directory = directory
        self.options = options
        self.nodes = []
        directory.mkdir(exist_ok=True)
        for index in range(size):
            node = self.add_node()
            node.cluster("ADDSLOTSRANGE", SLOTS * index // size, SLOTS * (index + 1) // size - 1)
        self.primaries = list(self.nodes)
        wait_until(self.is_whole, "the cluster to form")

    def add_node(self):
        bus = free_port()
        options = ["--cluster-enabled", "yes", "--cluster-port", bus]
        options += ["--cluster-node-timeout", 1500, "--repl-diskless-sync-delay", 0]
        node = RedisServer(self.directory / str(len(self.nodes)), *options, *self.options())
        node.id = node.cluster("MYID")
        node.cluster("SET-CONFIG-EPOCH", len(self.nodes) + 1)
        for other in self.nodes:
            other.cluster("MEET", "127.0.0.1", node.port, bus)
        self.nodes.append(node)
        return node

    def is_whole(self):
        return all("ok" in str(node.cluster("INFO")).split("slots")[0] for node in self.nodes)

    def owner(self, slot):
        ranges = self.nodes[0].cluster("SLOTS")
        port = next(primary[1] for first, last, primary, *_ in ranges if first <= slot <= last)
        return next(node for node in self.nodes if node.port == port)

    def move_slot(self, slot, source, target, midway=lambda: None):
        target.cluster("SETSLOT", slot, "IMPORTING", source.id)
        source.cluster("SETSLOT", slot, "MIGRATING", target.id)
        midway()
        while keys := source.cluster("GETKEYSINSLOT", slot, 100):
            source.client.migrate("127.0.0.1", target.port, keys, 0, 5000)
        midway()
        others = [node for node in self.primaries if node not in (target, source)]
        for node in [target, source, *others]:
            node.cluster("SETSLOT", slot, "NODE", target.id)

    def close(self):
        for node in self.nodes:
            node.close()
