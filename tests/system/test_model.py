"""Seeded random requests, compared with the model in exact fractions."""

import random
from dataclasses import asdict
from decimal import Decimal

import model
import pytest
from model import Limit, Model

USERS = ["a", "b", "{c}", "Zoë %7B"]
POLICIES = ["p", "q", "shadow"]
MICRO = Decimal("0.000001")


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.is_extreme = seed % 3 == 0
        self.time = Decimal(100)
        self.own_limits = [self.limit(), self.limit()]

    def amount(self):
        extremes = [10**9, 10**15, 10**15 - 1, self.random.randint(1, 10**15)]
        return self.pick([0] + [1, 2, 3, 7, 20] * 3 + extremes * 3 * self.is_extreme)

    def fraction(self):
        return self.random.randint(1, 3 * 10**6) * MICRO

    def limit(self):
        refill = self.pick([0, Decimal("0.5"), MICRO, self.fraction(), 1, self.amount()])
        period = self.pick([1, 1, 3, Decimal("0.001"), 1 + self.fraction(), 366 * 86400])
        limit = Limit(self.amount(), Decimal(refill), Decimal(period))
        return limit if limit.fits else self.limit()

    def timestamp(self):
        jump = 10**6 if self.is_extreme else 5
        self.time += self.pick([0, 0, 0, MICRO, self.fraction(), Decimal("0.25"), jump])
        return self.time - self.pick([0] * 20 + [MICRO, 2, 60, 61, 99])

    def bucket(self):
        spaces = [{"policy": name} for name in POLICIES] + list(map(asdict, self.own_limits))
        return {"user": self.pick(USERS)} | self.pick(spaces)

    def check(self):
        return self.bucket() | {"tokens": self.amount()}

    def resize(self):
        limit = asdict(self.limit())
        limit.pop(self.pick(["refill", "period", "neither"]), None)
        return {"op": "resize", "user": self.pick(USERS), "policy": self.pick(POLICIES)} | limit

    def request(self):
        weighted = [
            (40, self.check),
            (10, lambda: self.check() | {"max_wait": self.pick([0, self.fraction(), 86400])}),
            (15, lambda: {"all": [self.check() for _ in range(self.pick([1, 2, 3, 16]))]}),
            (8, lambda: self.check() | {"op": "add"}),
            (8, lambda: self.bucket() | {"op": "peek"}),
            (8, lambda: self.bucket() | {"op": "refund", "tokens": self.amount()}),
            (4, lambda: self.bucket() | {"op": "charge", "tokens": self.amount()}),
            (2, self.resize),
            (4, lambda: self.bucket() | {"op": "remove"}),
            (0.3, lambda: {"op": "prune", "policy": self.pick(POLICIES)}),
            (0.3, lambda: {"op": "prune"}),
        ]
        weights, makers = zip(*weighted)
        if self.random.random() < 0.003:
            return {"op": "reset", "policy": self.pick(POLICIES)}
        return self.random.choices(makers, weights)[0]() | {"timestamp": self.timestamp()}

    def configure(self, exact):
        exact.limits = {name: self.limit() for name in POLICIES}
        exact.overrides = {("p", "b"): self.limit()}
        exact.shadows = {"shadow"}
        policies = {name: asdict(limit) for name, limit in exact.limits.items()}
        policies["p"]["overrides"] = {"b": asdict(exact.overrides["p", "b"])}
        policies["shadow"]["shadow"] = True
        return {"policies": policies}


@pytest.mark.any_store
@pytest.mark.parametrize("seed", range(6))
def test_every_operation_matches_the_model_across_reloads(start, seed):
    generator, exact = Generator(seed), Model()
    daemon = start(config=generator.configure(exact))
    with daemon.lines() as lines:
        for _ in range(6):
            requests = [generator.request() for _ in range(250)]
            for request, reply in zip(requests, lines.ask_all(requests, in_flight=1 + seed * 9)):
                if "error" in reply:
                    reply = {"error": reply["error"]["code"]}
                assert reply == exact.ask(request), f"seed {seed}: {request}"
            assert "reloaded" in daemon.reload(generator.configure(exact))


def test_replay_matches_the_model(daemon):
    for seed in range(60):
        generator = Generator(seed)
        limit, events = generator.limit(), []
        for _ in range(generator.pick([0, 1, 31, 32, 33, 300])):
            generator.timestamp()
            events.append([generator.pick(USERS + [""]), generator.time, generator.amount()])
        reply = daemon.call("replay", events=events, **asdict(limit))
        assert reply == {"results": model.replay(limit, events)}, f"seed {seed}"


@pytest.mark.parametrize(
    "largest, refill", [(6, 1), (10**9, 10**9), (10**9, 1), (10**9, 0)]
)
def test_a_replay_of_100000_events_matches_whole_arithmetic(daemon, largest, refill):
    draw = random.Random(largest + refill).randint
    times = sorted(draw(0, largest * 10 if largest < 10 else largest) for _ in range(100_000))
    events = [[f"u{draw(1, 5000)}", time, draw(1, largest)] for time in times]
    expected, buckets = [], {}
    for user, time, tokens in events:
        level, since = buckets.get(user, (largest, time))
        level = min(level + (time - since) * refill, largest)
        expected.append(level >= tokens)
        buckets[user] = (level - tokens * expected[-1], time)
    assert (
        daemon.call("replay", capacity=largest, refill=refill, events=events)["results"] == expected
    )
