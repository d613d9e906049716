"""The daemon's answers to requests that carry a timestamp, written from the manual."""

from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from fractions import Fraction
from math import inf

from model_kinds import MAX_DEBT, LeaseLimit, Limit, QuotaLimit, Window, WindowLimit

DAY = 86400
THOUSAND_YEARS = DAY * 365250
TOLERANCE = 60
USUAL_TTL = 600
MEMBERS = ("capacity", "refill", "period", "reset_day")


class Refused(Exception):
    """Carries the error's code."""


def require(condition, code="invalid_request"):
    if not condition:
        raise Refused(code)


def stated(limit):
    return {name: value for name, value in asdict(limit).items() if value is not None}


def takes_members(limit, members):
    return all(hasattr(limit, name) for name in members) and replace(limit, **members).fits


def replay(limit, events):
    buckets = {}
    results = []
    for user, time, tokens in events:
        bucket = buckets.setdefault(user, limit.start(Fraction(time)))
        bucket.advance(Fraction(time))
        bucket.begin()
        results.append(bucket.wait_for(tokens) == 0 and limit.capacity > 0)
        bucket.take(tokens * results[-1])
    return results


@dataclass
class Policy:
    limit: object
    plans: dict = field(default_factory=dict)  # these two hold the members that they state
    overrides: dict = field(default_factory=dict)
    block: list = field(default_factory=list)
    shadow: bool = False


@dataclass
class Record:
    """A bucket of any kind, with all that decides its limit."""

    bucket: object
    plan: str | None = None
    terms: dict = field(default_factory=dict)
    resizes: list = field(default_factory=list)  # (end, members), the one in force last
    block_end: Fraction = -inf
    blocks: int = 0
    era: int | None = None  # ids of another era know nothing of its takes

    @property
    def is_blocked(self):
        return self.block_end > self.bucket.time

    def has_kind_of(self, limit):
        return isinstance(self.bucket.limit, type(limit))

    def limit_under(self, policy, user, has_new_terms=False):
        limit = replace(policy.limit, **policy.plans.get(self.plan, {}))
        is_same_kind = self.has_kind_of(limit)
        layers = [self.terms, dict(policy.overrides.get(user, {}))] + [m for _, m in self.resizes]
        for members in layers:
            is_current = (
                is_same_kind or members is layers[1] or (members is self.terms and has_new_terms)
            )
            if not (is_current and takes_members(limit, members)):
                for name in set(members) - {"capacity"}:
                    del members[name]
            limit = replace(limit, **members)
        return limit

    def move_to(self, limit):
        if not self.has_kind_of(limit):
            spent = min(self.bucket.spent, MAX_DEBT)
            self.bucket = replace(limit, capacity=max(limit.capacity, spent)).start(
                self.bucket.time
            )
            self.bucket.begin()
            self.bucket.take(spent)
            self.era = None
        if limit != self.bucket.limit:
            self.bucket.move_to(limit)

    def advance(self, time, policy, user):
        while self.resizes and self.resizes[-1][0] <= time:
            self.bucket.advance(self.resizes.pop()[0])
            self.move_to(self.limit_under(policy, user))
        self.bucket.advance(time)
        if time >= self.block_end + DAY:
            self.block_end, self.blocks = -inf, 0

    def has_expired_at(self, time):
        after = self.bucket.expires_after
        if after is None or time < self.bucket.time:
            return False
        end = self.bucket.time + after
        if self.resizes and set(self.resizes[-1][1]) != {"capacity"} and end > self.resizes[-1][0]:
            return False
        return time >= max([end, self.block_end + DAY] + [until for until, _ in self.resizes])


@dataclass
class Id:
    use: str
    tokens: int = 0
    moved: int = 0
    ttl: Fraction = USUAL_TTL
    time: Fraction = 0
    lasts: Fraction = 0
    age: Fraction = 0
    wait: Fraction = 0
    era: int | None = None
    receipt: object = None


@dataclass
class Step:
    """One bucket's part in a request."""

    key: tuple
    policy: Policy
    tokens: int | None
    plan: str | None = None
    terms: dict = field(default_factory=dict)
    chooses: bool = False
    record: Record = None
    lag: Fraction = 0
    is_repeated: bool = False
    moved: int = 0
    reply: dict = field(default_factory=dict)

    def from_now(self, duration):
        if not duration:
            return duration
        return duration + self.lag if duration + self.lag <= THOUSAND_YEARS else None

    def state(self):
        bucket = self.record.bucket
        state = {"capacity": bucket.limit.capacity} | bucket.describe()
        state["reset_after"] = self.from_now(state["reset_after"])
        return state | ({"blocked": True} if self.record.is_blocked else {})

    def meter(self):
        state = self.state()
        return state | {"count": state["capacity"] - state["remaining"]}

    @property
    def is_lease(self):
        return isinstance(self.policy.limit, LeaseLimit)


def longest(*waits):
    return None if None in waits else max(waits)


class Model:
    def __init__(self):
        self.policies = {}
        self.groups = {}  # lists of (policy, fixed tokens or None)
        self.records = {}
        self.ids = {}
        self.eras = 0

    def ask(self, request):
        operation = request.get("op", "check")
        try:
            if operation in ("reset", "prune"):
                return getattr(self, operation)(request)
            return Transaction(self, operation, request).answer()
        except Refused as refusal:
            return {"error": refusal.args[0]}

    def forget(self, is_doomed):
        doomed = [key for key, record in self.records.items() if is_doomed(key[0], record)]
        for key in doomed:
            del self.records[key]
        return {"removed": len(doomed)}

    def reset(self, request):
        return self.forget(lambda policy, _: policy == request["policy"])

    def prune(self, request):
        time = Fraction(request["timestamp"])
        return self.forget(
            lambda policy, record: request.get("policy", policy) == policy
            and record.has_expired_at(time)
        )


class Transaction:
    """Works on copies, and stores them only if nothing is refused."""

    def __init__(self, model, operation, request):
        self.model, self.operation, self.request = model, operation, request
        self.time = Fraction(request["timestamp"])
        self.records, self.ids, self.untouched = {}, {}, set()
        items = request.get("all", [request])
        self.is_all = "all" in request or request.get("policy") in model.groups
        require(sum(len(model.groups.get(item.get("policy"), [0])) for item in items) <= 16)
        self.steps = [step for item in items for step in self.steps_of(item)]

    def steps_of(self, item):
        operation, user = self.operation, item["user"]
        tokens = item.get("tokens", None if operation == "settle" else 1)
        terms = {name: item[name] for name in MEMBERS if name in item}
        if "policy" not in item:
            return [Step((Limit(**terms), user), Policy(Limit(**terms)), tokens)]

        group = self.model.groups.get(item["policy"])
        require(not group or (operation != "add" and "max_wait" not in item))
        steps = []
        for name, fixed in group or [(item["policy"], None)]:
            policy = self.model.policies[name]
            step = Step((name, user), policy, tokens if fixed is None or tokens is None else fixed)
            if fixed is not None and operation in ("charge", "refund"):
                step.tokens = 0
            elif step.is_lease:
                require(operation not in ("add", "charge", "refund"))
                require(operation != "check" or "id" in self.request)
            require("max_wait" not in item or type(policy.limit) in (Limit, WindowLimit))
            step.plan = item.get("plan") if item.get("plan") in policy.plans else None
            step.chooses = "plan" in item or (bool(terms) and operation != "resize")
            limit = replace(policy.limit, **policy.plans.get(step.plan, {}))
            require(operation == "resize" or takes_members(limit, terms))
            step.terms = dict(terms)
            steps.append(step)
        require("plan" not in item or any(step.plan for step in steps), "unknown_plan")
        return steps

    def answer(self):
        if self.operation == "remove":
            return self.remove()
        for step in self.steps:
            self.prepare(step)
        shares = {step.key: [s for s in self.steps if s.key == step.key] for step in self.steps}
        for steps in shares.values() if "id" in self.request else []:
            self.recall(steps)

        summary = getattr(self, self.operation)(shares) or {}
        is_success = summary.get("allowed", True)
        for steps in shares.values() if "id" in self.request and is_success else []:
            self.remember(steps)
        if self.operation != "peek":
            self.model.records |= {k: r for k, r in self.records.items() if k not in self.untouched}

        for step in self.steps:
            is_metered = self.operation in ("add", "peek", "resize", "restore")
            step.reply |= step.meter() if is_metered else step.state()
            if step.is_repeated and step.reply.get("allowed", True):
                step.reply["repeated"] = True
        if is_success and all(step.is_repeated for step in self.steps):
            summary["repeated"] = True
        return self.reply(summary)

    def reply(self, summary):
        if not self.is_all:
            return self.steps[0].reply
        names = [step.key[0] if isinstance(step.key[0], str) else "(own)" for step in self.steps]
        return summary | {"results": [s.reply | {"policy": n} for s, n in zip(self.steps, names)]}

    def prepare(self, step):
        if step.key not in self.records:
            fresh = Record(step.policy.limit.start(self.time))
            self.records[step.key] = deepcopy(self.model.records.get(step.key, fresh))
        record = step.record = self.records[step.key]
        step.lag = max(record.bucket.time - self.time, 0)
        require(step.lag <= TOLERANCE, "timestamp_out_of_order")
        record.advance(self.time + step.lag, step.policy, step.key[1])

        if step.chooses or self.operation in ("check", "add"):
            record.plan, record.terms = step.plan, {} if self.operation == "resize" else step.terms
        if self.operation == "resize":
            self.lay_resize(step)
        if self.operation == "restore":
            record.resizes, record.block_end = [], min(record.block_end, record.bucket.time)
        record.move_to(record.limit_under(step.policy, step.key[1], step.chooses))
        record.bucket.begin()

    def lay_resize(self, step):
        record, members = step.record, step.terms
        limit = record.limit_under(step.policy, step.key[1])
        if not record.has_kind_of(limit):
            record.move_to(limit)
        require(takes_members(limit, members))
        end = record.bucket.time + Fraction(self.request["for"]) if "for" in self.request else inf
        displaced = record.resizes[-1][1] if record.resizes else {}
        if isinstance(limit, Limit) and (end == inf or len(members | displaced) > 1):
            members = stated(replace(limit, **members))
        record.resizes = [resize for resize in record.resizes if resize[0] > end] + [(end, members)]
        require(len(record.resizes) <= 4)

    # Ids.

    def is_out(self, step, known):
        return known.moved > 0 and known.era is not None and known.era == step.record.era

    def is_held(self, step, known):
        return self.is_out(step, known) and known.receipt in step.record.bucket.takes

    def recall(self, steps):
        step, now = steps[0], steps[0].record.bucket.time
        known = deepcopy(self.model.ids.get((*step.key, self.request["id"])))
        if not known or now - known.time >= known.lasts:
            return
        known.age += max(now - known.time, 0)
        self.ids[step.key] = known
        if self.operation == "settle":
            is_repeated = known.use in ("settle", "late settle")
            require(is_repeated or known.use == "check", "id_reused")
        else:
            require(known.use == self.operation, "id_reused")
            require(known.tokens == sum(each.tokens for each in steps), "id_reused")
            is_repeated = not step.is_lease or known.tokens == 0 or self.is_held(step, known)
        for each in steps:
            each.is_repeated = is_repeated
        if is_repeated:
            self.untouched.add(step.key)

    def remember(self, steps):
        step, record = steps[0], steps[0].record
        known = self.ids.setdefault(step.key, Id(self.operation))
        if self.operation != "settle" and not step.is_repeated:
            known.tokens, known.moved = sum(s.tokens for s in steps), sum(s.moved for s in steps)
        is_renewal = step.is_repeated and step.is_lease and self.operation == "check"
        if is_renewal and known.moved:
            record.bucket.release(known.receipt, known.age, known.moved)
            record.bucket.take(known.moved)
            self.untouched.discard(step.key)
        if self.operation == "check" and known.moved and (is_renewal or not step.is_repeated):
            self.model.eras += 1
            known.era = record.era = record.era or self.model.eras
            known.age, known.wait = 0, max(step.reply.get("wait", 0) - step.lag, 0)
            known.receipt = record.bucket.take(0, known.wait)
        known.ttl = Fraction(self.request.get("ttl", known.ttl))
        known.lasts = max(known.ttl, Fraction(step.policy.limit.lease) if step.is_lease else 0)
        known.time = record.bucket.time
        self.model.ids[*step.key, self.request["id"]] = known

    # Checks.

    def ask_limit(self, step, tokens):
        """How long until the check would be allowed, and how long its caller must then sleep."""
        bucket, max_wait = step.record.bucket, Fraction(self.request.get("max_wait", 0))
        wait = step.from_now(bucket.wait_for(tokens)) if bucket.limit.capacity else None
        if wait is None or not max_wait:
            return wait, 0
        return longest(wait - max_wait, step.from_now(bucket.wait_for(tokens - MAX_DEBT))), wait

    def retry_across_resizes(self, step, tokens):
        step, passed = replace(step, record=deepcopy(step.record)), 0
        record = step.record
        is_ban = record.bucket.limit.capacity == 0
        while True:
            is_over = is_ban and record.bucket.limit.capacity > 0
            retry = 0 if is_over else self.ask_limit(step, tokens)[0]
            end = record.resizes[-1][0] if record.resizes else inf
            left = end - record.bucket.time + step.lag
            if end == inf or (retry is not None and retry < left):
                return None if retry is None else passed + retry
            passed, step.lag = passed + left, 0
            record.advance(end, step.policy, step.key[1])
            record.bucket.begin()

    def judge(self, step, tokens):
        record, known = step.record, self.ids.get(step.key)
        if step.is_repeated and not step.is_lease:
            wait = step.from_now(max(known.wait - known.age, 0))
            return {"allowed": True, "retry_after": 0, "wait": wait} | (
                {"would_deny": True} if known.moved < known.tokens else {}
            )
        is_renewal = step.is_repeated and record.bucket.limit.capacity > 0
        retry, wait = (0, 0) if is_renewal else self.ask_limit(step, tokens)
        if retry != 0 and record.resizes:
            retry = self.retry_across_resizes(step, tokens)
        if record.is_blocked:
            retry = longest(retry, record.block_end - self.time)
        if retry != 0 and step.policy.shadow:
            return {"allowed": True, "retry_after": 0, "wait": 0, "would_deny": True}
        return {"allowed": retry == 0, "retry_after": retry, "wait": wait}

    def block(self, step):
        record, durations = step.record, step.policy.block
        if not record.is_blocked:
            duration = durations[min(record.blocks, len(durations) - 1)]
            record.block_end = record.bucket.time + Fraction(duration)
            record.blocks += 1
            self.untouched.discard(step.key)
        step.reply["retry_after"] = longest(step.reply["retry_after"], record.block_end - self.time)

    def check(self, shares):
        for steps in shares.values():
            demand = 0
            for step in steps:
                step.reply = self.judge(step, demand + step.tokens)
                demand += step.tokens * ("would_deny" not in step.reply)
                if "max_wait" not in self.request or not step.reply["allowed"]:
                    del step.reply["wait"]

        allowed = all(step.reply["allowed"] for step in self.steps)
        for step in self.steps:
            if not step.reply["allowed"] and step.policy.block and step.tokens:
                self.block(step)
            if allowed and "would_deny" not in step.reply and not step.is_repeated:
                step.moved = step.tokens
                step.record.bucket.take(step.tokens, max(step.reply.get("wait", 0) - step.lag, 0))
        summary = {"allowed": allowed}
        summary["retry_after"] = longest(*(step.reply["retry_after"] for step in self.steps))
        if allowed and any("would_deny" in step.reply for step in self.steps):
            summary["would_deny"] = True
        return summary

    # The other operations.

    def add(self, _):
        (step,) = self.steps
        added = 0 if step.record.is_blocked else min(step.tokens, step.state()["remaining"])
        step.record.bucket.take(added)
        step.reply = {"added": added}

    def peek(self, _):
        for step in self.steps:
            bucket = step.record.bucket
            step.reply = stated(bucket.limit) | {"known": step.key in self.model.records}
            if isinstance(bucket.limit, QuotaLimit):
                step.reply["previous"] = bucket.previous

    def refund(self, shares):
        for step in self.steps:
            if step.is_repeated:
                step.moved = self.ids[step.key].moved * (step is shares[step.key][0])
            else:
                step.moved = step.record.bucket.refund(step.tokens)
                if step.moved and isinstance(step.record.bucket, Window):
                    step.record.era = None
            step.reply = {"refunded": step.moved}

    def charge(self, _):
        for step in self.steps:
            step.moved = 0 if step.is_repeated else step.tokens
            step.record.bucket.take(step.moved)

    def settle_once(self, steps, known):
        """Returns whether it was held."""
        step, bucket = steps[0], steps[0].record.bucket
        costs = [each.tokens for each in steps]
        was_checked = known.use == "check"
        if step.is_lease:
            is_held = self.is_held(step, known)
            if is_held:
                bucket.release(known.receipt, known.age, known.moved)
            return was_checked and (is_held or known.moved == 0)
        if None not in costs and known.moved == known.tokens:
            bucket.take(max(sum(costs) - known.moved, 0))
            if self.is_out(step, known):
                bucket.release(known.receipt, known.age, max(known.moved - sum(costs), 0))
        return was_checked

    def settle(self, shares):
        for key, steps in shares.items():
            known = self.ids.setdefault(key, Id("unknown"))
            if not steps[0].is_repeated:
                known.use = "settle" if self.settle_once(steps, known) else "late settle"
            for step in steps:
                step.reply = {"held": known.use == "settle"}
        return {"held": all(step.reply["held"] for step in self.steps)}

    def resize(self, _):
        pass

    def restore(self, _):
        pass

    def remove(self):
        for step in self.steps:
            step.reply = {"removed": int(self.model.records.pop(step.key, None) is not None)}
        return self.reply({"removed": sum(step.reply["removed"] for step in self.steps)})
