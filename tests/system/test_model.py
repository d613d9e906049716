"""Seeded random requests, compared with the model in exact fractions."""

import random
from dataclasses import asdict, replace
from decimal import Decimal

import model
import pytest
from model import Model, Policy, stated
from model_kinds import LeaseLimit, Limit, QuotaLimit, WindowLimit

USERS = ["a", "b", "{c}", "Zoë %7B"]
POLICIES = ["p", "q", "shadow"]
GROUPS = {"group": [("p", None), ("q", 1)], "trio": [(name, None) for name in POLICIES]}
ZONES = ["UTC", "Asia/Kathmandu", "America/Sao_Paulo", "Australia/Lord_Howe"]
MICRO = Decimal("0.000001")


class Generator:
    """Of limits of the given kinds, and of requests."""

    def __init__(self, seed, kinds):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.kinds = kinds
        self.is_extreme = seed % 3 == 0
        self.time = Decimal(1_200_000_000)
        self.own_limits = [self.bucket_limit(), self.bucket_limit()]
        self.policies = {}
        self.with_ids = []

    def sometimes(self, chance, **fields):
        return fields if self.random.random() < chance else {}

    def amount(self):
        extremes = [10**9, 10**15, 10**15 - 1, self.random.randint(1, 10**15)]
        return self.pick([0] + [1, 2, 3, 7, 20] * 3 + extremes * 3 * self.is_extreme)

    def fraction(self):
        return self.random.randint(1, 3 * 10**6) * MICRO

    def duration(self):
        return self.pick([Decimal(1), Decimal(10), 5 + self.fraction(), Decimal(60), Decimal(900)])

    def timestamp(self):
        jump = 10**5 if self.is_extreme and self.random.random() < 0.3 else 3
        self.time += self.pick([0, 0, 0, MICRO, self.fraction(), Decimal("0.25"), jump])
        return self.time - self.pick([0] * 40 + [MICRO, 2, 60, 61, 99])

    def bucket_limit(self):
        refill = self.pick([0, Decimal("0.5"), MICRO, self.fraction(), 1, self.amount()])
        period = self.pick([1, 1, 3, Decimal("0.001"), 1 + self.fraction(), 366 * 86400])
        limit = Limit(self.amount(), Decimal(refill), Decimal(period))
        return limit if limit.fits else self.bucket_limit()

    def limit(self, kind):
        if kind is Limit:
            return self.bucket_limit()
        if kind is not QuotaLimit:
            return kind(self.amount(), self.duration())
        resets = self.pick(["second", "minute", "minute", "hour", "day", "week", "month", "year"])
        day = self.pick([1, 15, 31]) if resets == "month" else None
        return QuotaLimit(self.amount(), resets, self.pick(ZONES), day)

    def members(self, limit):
        """Some of those in which one user's limit may differ from it."""
        other = self.limit(type(limit))
        members = {"capacity": other.capacity}
        if isinstance(limit, Limit):
            members |= {
                name: getattr(other, name) for name in self.pick([[], ["refill"], ["period"]])
            }
        elif getattr(limit, "reset_day", None):
            members["reset_day"] = self.random.randint(1, 31)
        return members if replace(limit, **members).fits else self.members(limit)

    def configure(self, exact):
        config = {}
        for name in POLICIES:
            kind = self.pick(
                self.kinds + [type(p.limit) for n, p in self.policies.items() if n == name] * 4
            )
            limit = self.limit(kind)
            override = stated(self.bucket_limit()) if kind is Limit else self.members(limit)
            self.policies[name] = Policy(
                limit,
                plans={plan: self.members(limit) for plan in ["pro"] + ["team"] * (name == "p")},
                overrides={"b": override} if name == "p" else {},
                block=self.pick([[], [], [2], [1, 5, 20]]),
                shadow=name == "shadow",
            )
            settings = {key: value for key, value in vars(self.policies[name]).items() if value}
            config[name] = stated(settings.pop("limit")) | settings
        for name, members in GROUPS.items():
            config[name] = {
                "all": [p if n is None else {"policy": p, "tokens": n} for p, n in members]
            }
        exact.policies, exact.groups = self.policies, GROUPS
        return {"policies": config}

    def bucket(self):
        user, name = self.pick(USERS), self.pick(POLICIES * 3 + [*GROUPS, None])
        if name is None:
            return {"user": user} | asdict(self.pick(self.own_limits))
        fields = {"user": user, "policy": name}
        fields |= self.sometimes(0.15, plan=self.pick(["pro", "pro", "team"]))
        if name in POLICIES:
            fields |= self.sometimes(0.05, **self.members(self.policies[name].limit))
        return fields

    def cost(self):
        return self.bucket() | {"tokens": self.pick([1, 1, self.amount()])}

    def several(self, item):
        return {"all": [item() for _ in range(self.pick([1, 2, 2, 3, 9]))]}

    def with_id(self, request):
        ids = self.sometimes(0.7, id=f"{{{self.random.randrange(200)}}}")
        request |= ids and ids | self.sometimes(0.3, ttl=self.duration())
        self.with_ids = self.with_ids[-12:] + [request] * bool(ids)
        return request

    def retry(self):
        return self.pick(self.with_ids or [self.cost()])

    def settle(self):
        """Of a recent call, or of one that was lost on its way."""

        def priced(item):
            item = {
                name: value for name, value in item.items() if name not in ("tokens", "max_wait")
            }
            return item | self.sometimes(0.8, tokens=self.pick([0, 0, 1, self.amount()]))

        call = {"id": "lost"} | self.pick([self.retry()] * 9 + [self.cost()]) | {"op": "settle"}
        return call | {"all": list(map(priced, call["all"]))} if "all" in call else priced(call)

    def resize(self):
        name = self.pick(POLICIES + ["group"])
        members = self.members(self.policies[name].limit) if name in POLICIES else {"capacity": 0}
        members.pop("reset_day", None)
        fields = {"op": "resize", "user": self.pick(USERS), "policy": name} | members
        return fields | self.sometimes(0.8, **{"for": self.duration()})

    def request(self):
        def one_or_all(item):
            return item() if self.random.random() < 0.8 else self.several(item)

        def waiting():
            return self.cost() | {"max_wait": self.pick([0, self.fraction(), 86400])}

        weighted = [
            (45, lambda: self.with_id(one_or_all(self.cost))),
            (8, lambda: self.with_id(waiting())),
            (10, self.retry),
            (15, self.settle),
            (4, lambda: self.cost() | {"op": "add"}),
            (6, lambda: one_or_all(self.bucket) | {"op": "peek"}),
            (6, lambda: self.with_id(one_or_all(self.cost) | {"op": "refund"})),
            (3, lambda: self.with_id(one_or_all(self.cost) | {"op": "charge"})),
            (2, self.resize),
            (1, lambda: one_or_all(self.bucket) | {"op": "restore"}),
            (3, lambda: one_or_all(self.bucket) | {"op": "remove"}),
            (0.3, lambda: {"op": "prune", "policy": self.pick(POLICIES)}),
            (0.3, lambda: {"op": "prune"}),
        ]
        weights, makers = zip(*weighted)
        if self.random.random() < 0.003:
            return {"op": "reset", "policy": self.pick(POLICIES)}
        return self.random.choices(makers, weights)[0]() | {"timestamp": self.timestamp()}


ALL_KINDS = [Limit, QuotaLimit, WindowLimit, LeaseLimit]
MIXES = [[Limit]] * 3 + [[QuotaLimit], [WindowLimit], [LeaseLimit]] + [ALL_KINDS] * 4


@pytest.mark.any_store
@pytest.mark.parametrize("seed", range(len(MIXES)))
def test_every_operation_matches_the_model_across_reloads_and_restarts(
    start, store, tmp_path, seed
):
    generator, exact = Generator(seed, MIXES[seed % len(MIXES)]), Model()
    flags = [] if store else ["--state-dir", tmp_path / "state"]
    daemon = start(*flags, config=generator.configure(exact))
    for part in range(5):
        requests = [generator.request() for _ in range(300)]
        with daemon.lines() as lines:
            replies = lines.ask_all(requests, in_flight=1 + seed % 10 * 9)
        for request, reply in zip(requests, replies):
            if "error" in reply:
                reply = {"error": reply["error"]["code"]}
            assert reply == exact.ask(request), f"seed {seed}: {request}"
        if part % 2:
            assert daemon.stop() == 0
            daemon = start(*flags, config=generator.configure(exact))
        else:
            assert "reloaded" in daemon.reload(generator.configure(exact))


def test_replay_matches_the_model(start):
    generators = [Generator(seed, ALL_KINDS) for seed in range(90)]
    limits = [generator.limit(generator.pick(ALL_KINDS[:3])) for generator in generators]
    daemon = start(config={"policies": {f"p{n}": stated(limit) for n, limit in enumerate(limits)}})
    for seed, (generator, limit) in enumerate(zip(generators, limits)):
        events = []
        for _ in range(generator.pick([0, 1, 31, 32, 33, 300])):
            generator.timestamp()
            events.append([generator.pick(USERS + [""]), generator.time, generator.amount()])
        terms = asdict(limit) if isinstance(limit, Limit) else {"policy": f"p{seed}"}
        reply = daemon.call("replay", events=events, **terms)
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
