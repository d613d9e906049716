"""The rule in exact fractions, written from docs/api.md. Times are seconds."""

from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from math import ceil, floor

MICRO = Fraction(1, 10**6)
MAX_DEBT = 10**15
THOUSAND_YEARS = 86400 * 365250
TOLERANCE = 60


class Refused(Exception):
    """Carries the error's code."""


@dataclass(frozen=True)
class Limit:
    capacity: int
    refill: Decimal
    period: Decimal = Decimal(1)

    @property
    def rate(self):
        return Fraction(self.refill) / Fraction(self.period)

    @property
    def grain(self):
        """What a level is rounded down to on moving to this limit."""
        return Fraction(1, (self.rate * MICRO).denominator if self.refill else 10**18)

    @property
    def fits(self):
        return max((self.rate * MICRO).as_integer_ratio()) < 2**63


@dataclass
class Bucket:
    limit: Limit
    level: Fraction
    time: Fraction
    is_resized: bool = False
    set_aside: Fraction = Fraction(0)

    def gain(self, tokens):
        overflow = max(self.level + tokens - self.limit.capacity, 0)
        self.level += tokens - overflow
        self.set_aside = max(self.set_aside - overflow, 0)

    def advance(self, time):
        self.gain(max(time - self.time, 0) * self.limit.rate)
        self.time = max(self.time, time)

    def move_to(self, limit):
        level = floor(self.level / limit.grain) * limit.grain
        aside = ceil(self.set_aside / limit.grain) * limit.grain
        spent, debt = self.limit.capacity - max(level, 0), max(-level, 0)
        brought_back = min(max(limit.capacity - self.limit.capacity, 0), aside)
        cut = max(spent - limit.capacity, 0)
        self.level = limit.capacity - (spent + brought_back - cut) - debt
        self.set_aside = aside - brought_back + cut
        self.limit = limit

    def wait_for(self, tokens, time):
        if self.level >= tokens:
            return 0
        if not self.limit.refill or tokens > self.limit.capacity:
            return None
        wait = ceil((tokens - self.level) / self.limit.rate / MICRO) * MICRO + self.time - time
        return wait if wait <= THOUSAND_YEARS else None

    def state(self, time):
        capacity, whole = self.limit.capacity, floor(self.level)
        state = {"capacity": capacity, "remaining": max(whole, 0)}
        state["reset_after"] = self.wait_for(capacity, time)
        return state | ({"debt": -whole} if whole < 0 else {})

    def meter(self, time):
        return self.state(time) | {"count": self.limit.capacity - max(floor(self.level), 0)}


def replay(limit, events):
    buckets = {}
    results = []
    for user, time, tokens in events:
        time = Fraction(time)
        bucket = buckets.setdefault(user, Bucket(limit, Fraction(limit.capacity), time))
        bucket.advance(time)
        results.append(bucket.level >= tokens and limit.capacity > 0)
        bucket.level -= tokens * results[-1]
    return results


class Model:
    """Answers requests that carry a timestamp."""

    def __init__(self):
        self.limits = {}
        self.overrides = {}
        self.shadows = set()
        self.buckets = {}

    def ask(self, request):
        try:
            answer = getattr(self, request.get("op", "check"))
            return answer(request, Fraction(request.get("timestamp", 0)))
        except Refused as refusal:
            return {"error": refusal.args[0]}

    def key(self, request):
        if "policy" in request:
            return request["policy"], request["user"]
        return Limit(request["capacity"], request["refill"], request["period"]), request["user"]

    def limit(self, key):
        bucket = self.buckets.get(key)
        if bucket and bucket.is_resized:
            return bucket.limit
        return self.overrides.get(key) or self.limits.get(key[0], key[0])

    def fetch(self, key, time, moves=True):
        """A copy of the bucket, brought up to the time."""
        limit = self.limit(key)
        bucket = replace(self.buckets.get(key) or Bucket(limit, Fraction(limit.capacity), time))
        if bucket.time - time > TOLERANCE:
            raise Refused("timestamp_out_of_order")
        bucket.advance(time)
        if moves and bucket.limit != limit:
            bucket.move_to(limit)
        return bucket

    def touch(self, request, time):
        key = self.key(request)
        self.buckets[key] = self.fetch(key, time)
        return self.buckets[key]

    def judge(self, bucket, tokens, time, max_wait):
        """How long until the check would be allowed, and how long its caller must then sleep."""
        wait = bucket.wait_for(tokens, time)
        if wait is None or bucket.limit.capacity == 0:
            return None, None
        return max(wait - max_wait, bucket.wait_for(tokens - MAX_DEBT, time), 0), wait

    def check(self, request, time):
        items = request.get("all", [request])
        keys = [self.key(item) for item in items]
        buckets = {key: self.fetch(key, time) for key in keys}
        self.buckets |= buckets
        demands = dict.fromkeys(keys, 0)
        results = []
        for item, key in zip(items, keys):
            demand = demands[key] + item["tokens"]
            retry, wait = self.judge(buckets[key], demand, time, Fraction(item.get("max_wait", 0)))
            result = {"allowed": retry == 0, "retry_after": retry}
            if retry != 0 and key[0] in self.shadows:
                result, wait = {"allowed": True, "retry_after": 0, "would_deny": True}, 0
            else:
                demands[key] = demand
            if "max_wait" in item and result["allowed"]:
                result["wait"] = wait
            results.append(result)

        allowed = all(result["allowed"] for result in results)
        for key, demand in demands.items():
            buckets[key].level -= demand * allowed
        results = [result | buckets[key].state(time) for result, key in zip(results, keys)]
        if "all" not in request:
            return results[0]
        results = [
            result | {"policy": item.get("policy", "(own)")} for result, item in zip(results, items)
        ]
        retries = [result["retry_after"] for result in results]
        reply = {"allowed": allowed, "retry_after": None if None in retries else max(retries)}
        if allowed and any("would_deny" in result for result in results):
            reply["would_deny"] = True
        return reply | {"results": results}

    def add(self, request, time):
        bucket = self.touch(request, time)
        added = max(min(request["tokens"], floor(bucket.level)), 0)
        bucket.level -= added
        return {"added": added} | bucket.meter(time)

    def peek(self, request, time):
        bucket = self.fetch(self.key(request), time)
        rate = {"refill": bucket.limit.refill, "period": bucket.limit.period}
        return bucket.meter(time) | rate | {"known": self.key(request) in self.buckets}

    def refund(self, request, time):
        bucket = self.touch(request, time)
        refunded = min(
            request["tokens"], ceil(bucket.limit.capacity - bucket.level + bucket.set_aside)
        )
        bucket.gain(refunded)
        return bucket.state(time) | {"refunded": refunded}

    def charge(self, request, time):
        bucket = self.touch(request, time)
        bucket.level = max(bucket.level - request["tokens"], -MAX_DEBT)
        return bucket.state(time)

    def resize(self, request, time):
        key = self.key(request)
        bucket = self.fetch(key, time, moves=False)
        given = {
            name: request[name] for name in ("capacity", "refill", "period") if name in request
        }
        limit = replace(self.limit(key), **given)
        if not limit.fits:
            raise Refused("invalid_request")
        bucket.move_to(limit)
        bucket.is_resized = True
        self.buckets[key] = bucket
        return bucket.meter(time)

    def remove(self, request, _):
        return {"removed": int(self.buckets.pop(self.key(request), None) is not None)}

    def forget(self, is_doomed):
        doomed = [key for key, bucket in self.buckets.items() if is_doomed(key[0], bucket)]
        for key in doomed:
            del self.buckets[key]
        return {"removed": len(doomed)}

    def reset(self, request, _):
        return self.forget(lambda space, _: space == request["policy"])

    def prune(self, request, time):
        def is_doomed(space, bucket):
            level = bucket.level - bucket.set_aside + (time - bucket.time) * bucket.limit.rate
            is_full = time >= bucket.time and level >= bucket.limit.capacity
            return request.get("policy", space) == space and is_full and not bucket.is_resized

        return self.forget(is_doomed)
